"""A script that uses the Python package broadly. It runs in the folder of this file."""

import json
import logging
import tempfile
from pathlib import Path

import numpy as np
import tenon

CPU = "CPUExecutionProvider"


def x(case: str) -> np.ndarray:
    return np.load(f"models/{case}.x.npy")


def check(case: str, outputs: list[np.ndarray]) -> None:
    y = np.load(f"models/{case}.y.npy")
    np.testing.assert_allclose(outputs, [y], rtol=0, atol=1e-4 * abs(y).max(), strict=True)


def fails(error: type[Exception], call, *arguments, **keywords) -> None:
    try:
        call(*arguments, **keywords)
    except error as raised:
        assert isinstance(raised, tenon.TenonError)
    else:
        raise AssertionError(f"{error.__name__} was not raised")


host = tenon.Host("deploy.json", set=["onednn.threads=2"], threads=2, log_level=logging.ERROR)
portable = next(backend for backend in host.backends() if backend.id == "portable")
assert isinstance(portable, tenon.BackendInfo) and portable.status == "available"
assert (portable.options["trap_nan"].type, portable.options["trap_nan"].stage) == ("bool", "run")
assert host.threads == 2 and host.is_available("onednn@0.1")
assert host.available_backends() == ["onednn", "portable"]

for kind in ("onnx", "tenon"):
    check("image", tenon.Module(host, f"models/convnet.{kind}").run(x("image")))
    encoder = tenon.Module.load(host, Path(f"models/encoder.{kind}"), replan=False)
    for case in ("short", "long", "unplanned"):
        check(case, encoder.run({"x": x(case)}))
assert encoder.meta.inputs == [tenon.TensorInfo("x", "float32", ["batch", "length", 16])]
assert encoder.meta.uses_backend("onednn")
assert tenon.all_required_backends_present(encoder.meta, host)
buffer = np.empty_like(x("long"))
assert encoder.run([x("long")], out=[buffer])[0] is buffer
check("long", [buffer])
encoder.set_option("portable", "trap_nan", True)
assert encoder.get_option("portable", "trap_nan") is True
host.rescan()
encoder.reload()

program = tenon.Program(Path("models/both.tenon").read_bytes())
assert (program.name, program.method_names) == ("both", ["classify", "encode"])
assert program.method_meta("encode").backends == ["portable"]
method = program.load_method(host, "encode", {"portable": {"threads": 1}}, name="both")
assert isinstance(method, tenon.Method) and "portable" in method.backends
method.prepare([(1, 4, 16)])
host.start_trace()
check("short", method.run([x("short").tolist()]))
assert json.loads(host.stop_trace())["traceEvents"]
check("long", tenon.Module(host, program).run(x("long"), method="encode"))
choice = tenon.select(host, ["models/offline.tenon", "models/encoder.tenon"])
assert choice.selected == Path("models/encoder.tenon") and len(choice.passed_over) == 1

fails(tenon.InvalidArgumentError, encoder.run, x("image"))
fails(tenon.NotFoundError, tenon.Program, "absent.onnx")
fails(tenon.InvalidModelError, tenon.Program, b"not a model")
fails(tenon.InvalidConfigError, tenon.Host, "script.py")
fails(tenon.BackendUnavailableError, tenon.Module, host, "models/offline.tenon")

assert CPU in tenon.get_available_providers() and tenon.get_device() == "CPU"
tenon.set_default_logger_severity(3)
with tempfile.TemporaryDirectory() as folder:
    options = tenon.SessionOptions(1, 3, True, f"{folder}/profile")
    options.graph_optimization_level = tenon.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.execution_mode = tenon.ExecutionMode.ORT_SEQUENTIAL
    session = tenon.InferenceSession("models/encoder.onnx", options, [CPU])
    assert session.get_providers() == ["onednn", "portable", CPU]
    assert session.get_inputs() == [tenon.NodeArg("x", "tensor(float)", ["batch", "length", 16])]
    assert session.get_session_options() is options
    check("long", session.run([session.get_outputs()[0].name], {"x": x("long")}))
    assert json.loads(Path(session.end_profiling()).read_text())["traceEvents"]
fails(tenon.InvalidArgumentError, session.run, ["absent"], {"x": x("long")})
fails(tenon.InvalidArgumentError, session.run, None, {"x": x("image")})
fails(tenon.NotFoundError, tenon.InferenceSession, "absent.onnx")

session = tenon.InferenceSession("models/convnet.onnx", providers=[("portable", {"threads": "1"})])
assert session.get_providers() == ["portable", CPU]
assert session.module.get_option("portable", "threads") == 1
options = tenon.SessionOptions(config_file="deploy.json")
check("image", tenon.InferenceSession("models/convnet.tenon", options).run(None, {"x": x("image")}))
