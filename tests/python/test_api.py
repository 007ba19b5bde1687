import json
import logging
import multiprocessing
import pickle
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tenon
from helpers import DIGITS, IMAGES, LABELS, PACKAGE, RELU, ROWS, add_vendor, model, python, run
from numpy.testing import assert_array_equal


def test_backends_are_listed_with_their_options():
    host = tenon.Host()
    onednn = next(backend for backend in host.backends() if backend.id == "onednn")
    assert (onednn.status, onednn.priority) == ("available", 50)
    assert onednn.manifest.is_relative_to(PACKAGE)
    assert (onednn.options["fpmath"].type, onednn.options["fpmath"].default) == ("string", "strict")
    assert host.available_backends()[-2:] == ["onednn", "portable"]
    assert host.is_available(f"onednn@{onednn.version}")
    assert not host.is_available("onednn@99")


def test_meta_describes_a_method_with_no_host():
    program = tenon.Program(DIGITS)
    assert (program.name, program.method_names) == ("digits", ["forward"])
    assert program.method_meta() == tenon.MethodMeta(
        "forward",
        [tenon.TensorInfo("image", "float32", ["batch", 1, 8, 8])],
        [tenon.TensorInfo("probabilities", "float32", ["batch", 10])],
        [],
    )


def test_options_are_dicts_over_the_config(tmp_path):
    config = tmp_path / "déploy.json"
    options = {"threads": 1, "trap_nan": True}
    config.write_text(json.dumps({"threads": 3, "backends": {"portable": {"options": options}}}))
    host = tenon.Host(config, use=["portable"])
    module = tenon.Module.load(host, RELU, {"portable": {"threads": np.int64(2)}})
    assert (host.threads, module.get_option("portable", "threads")) == (3, 2)
    with pytest.raises(tenon.TenonError, match="NaN"):
        module.run(ROWS * np.nan)
    module.set_option("portable", "trap_nan", False)
    assert np.isnan(module.run(ROWS * np.nan)[0]).all()


def test_compiled_programs_are_selected_and_run_by_method(tmp_path):
    (tmp_path / "relu.onnx").write_bytes(RELU)
    vendor = add_vendor(tmp_path / "vendor", "acme")
    command = [PACKAGE / "bin/tenon", "compile", f"digits={DIGITS}", f"relu={tmp_path}/relu.onnx"]
    files = [tmp_path / "acme.tenon", tmp_path / "cpu.tenon"]
    run(*command, "-o", files[0], "--plugin-dir", vendor, "--use", "acme")
    run(*command, "-o", files[1], "--use", "portable")

    host = tenon.Host()
    choice = tenon.select(host, files)
    ((passed, reason),) = choice.passed_over
    assert (choice.selected, passed) == (files[1], files[0])
    assert "acme" in reason
    meta = tenon.Program(files[0]).method_meta("relu")
    assert meta.uses_backend("acme")
    assert not tenon.all_required_backends_present(meta, host)
    assert tenon.all_required_backends_present(meta, tenon.Host(plugin_dirs=vendor))

    module = tenon.Module(host, choice.selected)
    module.load_method("relu", {"portable": {"threads": 1}})
    module.method("relu").prepare([ROWS.shape])
    assert module.method("relu").get_option("portable", "threads") == 1
    assert_array_equal(module.run(ROWS, method="relu")[0], ROWS.clip(0))
    assert_array_equal(module.run(np.load(IMAGES), method="digits")[0].argmax(1), LABELS)


def test_reload_moves_to_a_newly_installed_version(tmp_path):
    host = tenon.Host(plugin_dirs=[add_vendor(tmp_path, "acme")], use=["acme"])
    module = tenon.Module(host, RELU)
    method = tenon.Program(RELU).load_method(host)
    add_vendor(tmp_path, "acme", "2.0.0")
    host.rescan()
    assert module.reload().changes == ["acme 1.0.0 -> 2.0.0"]
    assert (module.method().backends["acme"], method.backends["acme"]) == ("2.0.0", "1.0.0")
    assert_array_equal(module.run(ROWS), method.run(ROWS))


def test_reload_picks_up_a_changed_model_and_the_counters_go_on(tmp_path):
    file = tmp_path / "model.onnx"
    file.write_bytes(RELU)
    module = tenon.Module(tenon.Host(use=["portable"]), file, canary=True)
    module.run(ROWS)
    file.write_bytes(b"cut")
    with pytest.raises(tenon.InvalidModelError, match="goes on as it was"):
        module.reload()
    assert module.reload(DIGITS).model_changed
    assert module.program.method_meta() == module.meta
    assert_array_equal(module.run(np.load(IMAGES))[0].argmax(1), LABELS)
    (state,), (portable,) = module.backend_states, module.counters.backends
    assert module.backends == {state.id: state.version} and state.nodes
    assert (module.counters.runs, module.method().counters.runs, portable.calls) == (2, 1, 2)
    assert portable.seconds > 0


@pytest.mark.parametrize(
    ("call", "error", "cause"),
    [
        (lambda: tenon.Program("absent.onnx"), tenon.NotFoundError, "absent.onnx"),
        (lambda: tenon.Program("\udcff.onnx"), tenon.NotFoundError, r"\\xff.onnx"),
        (lambda: tenon.Program(f"{DIGITS}\0"), tenon.InvalidArgumentError, "null"),
        (lambda: tenon.Program(DIGITS.read_bytes()[:999]), tenon.InvalidModelError, "."),
        (lambda: tenon.Host(DIGITS), tenon.InvalidConfigError, "digits.onnx"),
        (lambda: tenon.Host(threads=-1), tenon.InvalidArgumentError, "threads"),
        (lambda: tenon.Module(tenon.Host(use="acme"), RELU), tenon.BackendUnavailableError, "acme"),
        (lambda: tenon.Module(tenon.Host(), RELU).run({}), tenon.InvalidArgumentError, '"x"'),
        (lambda: tenon.Module(tenon.Host(), RELU).method("nope"), tenon.NotFoundError, "nope"),
        (
            lambda: tenon.Module(tenon.Host(), RELU, {"onednn": {"fpmth": "strict"}}),
            tenon.InvalidArgumentError,
            'did you mean "fpmath"',
        ),
        (
            lambda: tenon.Module(tenon.Host(), RELU, {"onednn": {"threads": None}}),
            tenon.InvalidArgumentError,
            "not None",
        ),
        (
            lambda: tenon.Module(tenon.Host(), RELU, {"threads": 2}),
            tenon.InvalidArgumentError,
            "a dict for each backend",
        ),
        (
            lambda: tenon.Module(
                tenon.Host(), model("(float[1] x) => (float[1] y) { y = Nix(x) }")
            ),
            tenon.UnsupportedError,
            "Nix",
        ),
    ],
)
def test_errors_are_typed_and_survive_pickling(call, error, cause):
    with pytest.raises(error, match=cause) as caught:
        call()
    assert isinstance(caught.value, tenon.TenonError)
    assert repr(pickle.loads(pickle.dumps(caught.value))) == repr(caught.value)


def test_warnings_go_to_logging(caplog, capfd):
    tenon.Module(tenon.Host(), RELU, {"onedn": {"threads": 1}})
    (record,) = caplog.records
    assert (record.name, record.levelno) == ("tenon", logging.WARNING)
    assert 'did you mean "onednn"' in record.getMessage()
    assert capfd.readouterr().err == ""


def test_a_run_releases_the_gil():
    module = tenon.Module(tenon.Host(threads=1), DIGITS)
    images = np.zeros((64, 1, 8, 8), np.float32)
    begin = threading.Event()
    seen = []
    watcher = threading.Thread(target=lambda: seen.append(begin.wait()))
    watcher.start()
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # the watcher now runs only if this thread lets go
    try:
        begin.set()
        assert any(module.run(images) and seen for _ in range(5000))
    finally:
        sys.setswitchinterval(interval)
        watcher.join()


def test_threads_share_one_module():
    module, images = tenon.Module(tenon.Host(), DIGITS), np.load(IMAGES)
    counts = [1 + index % 8 for index in range(64)]
    with ThreadPoolExecutor(4) as pool:
        read = pool.map(lambda count: list(module.run(images[:count])[0].argmax(1)), counts)
        assert list(read) == [LABELS[:count] for count in counts]


def test_a_forked_child_runs_the_parents_module():
    module, images = tenon.Module(tenon.Host(threads=2), DIGITS), np.load(IMAGES)
    module.run(images)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: assert_array_equal(module.run(images)[0].argmax(1), LABELS), daemon=True
    )
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_the_interpreter_exits_cleanly_while_a_daemon_thread_runs():
    done = python(f"""
import threading, numpy, tenon
module = tenon.Module(tenon.Host(), {str(DIGITS)!r})
running = threading.Event()
def serve():
    while module.run(numpy.zeros((4, 1, 8, 8), "f")):
        running.set()
threading.Thread(target=serve, daemon=True).start()
running.wait()
""")
    assert done.stderr == ""
