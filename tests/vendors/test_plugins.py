"""What both vendors' plugins promise, and the SDK's example of a wrapper with them."""

import re
import resource
import time
from pathlib import Path

import numpy as np
import onnx
import pytest
import tools
from tools import BUILD, PLUGINS, ROOT, floats, listed, model_of, tenon, tenon_json, write_case

VENDORS = ["openvino", "onnxruntime"]
both = pytest.mark.parametrize("backend", VENDORS)


def attention_feed(batch: int, length: int) -> tools.Feed:
    return {"x": floats(batch, length, 32), "mask": floats(batch, 1, 1, length)}


@pytest.mark.parametrize(
    ("backend", "isolation"),
    [
        *((backend, mode) for backend in VENDORS for mode in ("none", "process")),
        ("wrapper", "none"),
    ],
)
def test_whole_networks_run_at_any_shape(backend: str, isolation: str, tmp_path: Path) -> None:
    images = [(1, 9, 9), (2, 9, 9), (2, 12, 12), (1, 9, 14), (1, 9, 9)]
    texts = [(1, 5), (1, 7), (3, 7), (2, 2), (1, 1), (1, 5)]
    feeds = [{"x": floats(n, 8, h, w)} for n, h, w in images]
    write_case(tmp_path / "images", tools.convolutional(), feeds)
    write_case(tmp_path / "texts", tools.attentive(), [attention_feed(*size) for size in texts])
    config = {
        "plugin_dirs": [str(BUILD / "fixtures/wrapper")],
        "use": [backend],
        "fallback": False,
        "backends": {backend: {"isolation": isolation}},
    }
    file = tools.write_json(tmp_path / "deploy.json", config)
    assert tenon_json("verify", tmp_path, "--config", file)["passed"] == 2


@both
def test_a_network_is_one_region(backend: str, tmp_path: Path) -> None:
    onnx.save(tools.convolutional(), tmp_path / "m.onnx")
    shown = tenon("explain", tmp_path / "m.onnx", "--shape=x=1x8x9x9", "--prefer", backend).stdout
    assert "in 1 region" in shown
    assert f"Region 0 on {backend}" in shown


@both
def test_shapes_that_depend_on_data_come_back(backend: str, tmp_path: Path) -> None:
    model = model_of("g (float[6] x) => (int64[1, k] y) { a = Relu (x) y = NonZero (a) }")
    write_case(tmp_path, model, [{"x": floats(6)}, {"x": -floats(6)}, {"x": -abs(floats(6))}])
    assert tenon_json("verify", tmp_path, "--use", backend, "--no-fallback")["passed"] == 1


@both
def test_a_free_axis_is_split_unevenly(backend: str, tmp_path: Path) -> None:
    model = model_of(
        "g (float[2, n] x) => (float[2, i] a, float[2, j] b, float[2, k] c)"
        "{ a, b, c = Split <axis = -1, num_outputs = 3> (x) }"
    )
    write_case(tmp_path, model, [{"x": floats(2, n)} for n in (6, 9, 7, 11)])
    assert tenon_json("verify", tmp_path, "--use", backend, "--no-fallback")["passed"] == 1


@both
@pytest.mark.parametrize(("op", "gates"), [("RNN", 1), ("GRU", 3), ("LSTM", 4)])
def test_a_recurrent_layer_tells_its_batch_from_its_time(
    backend: str, op: str, gates: int, tmp_path: Path
) -> None:
    model = model_of(
        f"g (float[3, 2, 5] x) => (float[3, 1, 2, 4] y) {{ y = {op} <hidden_size = 4> (x, w, r) }}",
        w=floats(1, 4 * gates, 5),
        r=floats(1, 4 * gates, 4),
    )
    write_case(tmp_path, model, [{"x": floats(3, 2, 5)}])
    assert tenon_json("verify", tmp_path, "--use", backend, "--no-fallback")["passed"] == 1


def test_openvino_leaves_a_bias_that_it_would_cut(tmp_path: Path) -> None:
    text = "g (float[1, 4, 2, 2] x) => (float[1, 4, 2, 2] y) { y = LRN <size = 3, bias = 1.5> (x) }"
    write_case(tmp_path, model_of(text), [{"x": floats(1, 4, 2, 2)}])
    assert tenon_json("verify", tmp_path, "--use=openvino")["passed"] == 1


CEILING = "kernel_shape = [{0}, {0}], strides = [2, 2], pads = [1, 1, 1, 1], ceil_mode = 1"


@pytest.mark.parametrize(
    "nodes",
    [
        f"y = MaxPool <{CEILING.format(2)}> (x)",
        f"y = AveragePool <{CEILING.format(3)}, count_include_pad = 1> (x)",
        f"y = LpPool <{CEILING.format(3)}> (x)",
        "s = Constant <value_float = 1e-4> () a = Mul (x, s) y = LpNormalization (a)",
        "k = Constant <value_ints = [3]> () r = Round (x) v, i = TopK (r, k) y = Cast <to = 1> (i)",
        "z = Sub (x, x) a = Div (x, z) b = IsInf (a) y = Where (b, x, z)",
    ],
)
def test_openvino_leaves_what_it_gets_wrong_at_some_size(nodes: str, tmp_path: Path) -> None:
    model = model_of(f"g (float[1, 2, h, w] x) => (float[1, 2, p, q] y) {{ {nodes} }}")
    write_case(tmp_path, model, [{"x": floats(1, 2, side, side + 4)} for side in (6, 7, 8)])
    assert tenon_json("verify", tmp_path, "--use=openvino")["passed"] == 1


@both
def test_a_node_that_the_runtime_refuses_goes_to_the_next_backend(
    backend: str, tmp_path: Path
) -> None:
    text = "g (float[2] x) => (float[2] y) { a = Relu (x) y = com.microsoft.Nothing (a) }"
    onnx.save(model_of(text), tmp_path / "m.onnx")
    refused = tenon("run", tmp_path / "m.onnx", "--random-inputs", "--use", backend, status=1)
    assert "Nothing_1" in refused.stderr
    assert f"left by {backend}" in refused.stderr
    assert "Relu_0" not in refused.stderr


@both
def test_it_passes_the_plugin_check(backend: str, tmp_path: Path) -> None:
    manifest = PLUGINS / f"{backend}.json"
    report = tenon_json(
        "plugin", "check", manifest, "--samples=2", "--covering=0", "--save-dir", tmp_path
    )
    passed = {check["name"] for check in report["checks"] if check["outcome"] == "passed"}
    assert {"operator Conv", "operator Attention", "pattern onnx", "concurrency"} <= passed


@pytest.mark.parametrize(
    "body",
    [
        "y = com.microsoft.TransposeMatMul <transB = 1> (x, x)",
        """s = Constant <value = float {0.05}> ()  z = Constant <value = uint8 {128}> ()
            q = QuantizeLinear (x, s, z)
            p = com.microsoft.QLinearAveragePool <kernel_shape = [1, 1]> (q, s, z, s, z)
            y = DequantizeLinear (p, s, z)""",
        """i = Cast <to = 7> (x)
            t = ai.onnx.ml.LabelEncoder <classes_strings = ["1", "2"], default_string = "3"> (i)
            y = Cast <to = 1> (t)""",
    ],
)
def test_the_hosts_defaults_stay_out_of_an_operator_that_lacks_them(
    body: str, tmp_path: Path
) -> None:
    model = model_of(f"g (float[1, 2, 3, 3] x) => (float[1, 2, 3, 3] y) {{ {body} }}")
    model.opset_import.add(domain="ai.onnx.ml", version=1)
    write_case(tmp_path, model, [{"x": floats(1, 2, 3, 3)}])
    assert tenon_json("verify", tmp_path, "--use=onnxruntime", "--no-fallback")["passed"] == 1


@both
def test_it_keeps_to_a_budget_of_one_thread(backend: str, tmp_path: Path) -> None:
    onnx.save(tools.convolutional(), tmp_path / "m.onnx")
    flags = ["--shape=x=4x8x128x128", "--use", backend, "--threads=1", "--runs=150"]
    before, began = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic()
    tenon("bench", tmp_path / "m.onnx", *flags)
    wall, after = time.monotonic() - began, resource.getrusage(resource.RUSAGE_CHILDREN)
    # A loaded machine can only lower this.
    assert (after.ru_utime - before.ru_utime) / wall < 1.1


def test_neither_is_opened_for_a_model_that_others_can_run(tmp_path: Path) -> None:
    onnx.save(model_of("g (float[3, 3] x) => (float y) { y = Det (x) }"), tmp_path / "m.onnx")
    done = tenon("run", tmp_path / "m.onnx", "--random-inputs", LD_DEBUG="files")
    assert "ran on portable" in done.stdout
    assert "libtenon_portable" in done.stderr
    assert not re.search("libtenon_(openvino|onnxruntime)", done.stderr)
    order = [row["id"] for row in tenon_json("backends")["backends"]]
    assert order.index("onednn") < order.index("openvino") < order.index("onnxruntime")


def test_the_example_wrapper_is_short() -> None:
    source = ROOT / "plugin_sdk/examples/onnx_wrapper/wrapper.cpp"
    assert len(source.read_text().splitlines()) < 100


@pytest.mark.parametrize(
    ("backend", "options", "cause"),
    [
        ("openvino", {"device": "TPU"}, 'no device "TPU" here, only CPU'),
        ("openvino", {"properties": "NUM_STREAM=2"}, 'no property "NUM_STREAM"; it has .*NUM_STR'),
        ("openvino", {"properties": "NUM_STREAMS=many"}, "number of streams.*many"),
        ("openvino", {"properties": "NUM_STREAMS"}, '"NUM_STREAMS" is not KEY=VALUE'),
        ("openvino", {"properties": "A=1, A=2"}, '"A=2" repeats a key'),
        ("openvino", {"library_dir": "/nowhere"}, "/nowhere has no libopenvino.so"),
        ("onnxruntime", {"library": "/nowhere/lib.so"}, "missing: there is no /nowhere/lib.so"),
        ("onnxruntime", {"library": "libtenon_portable.so"}, "is not ONNX Runtime"),
        ("onnxruntime", {"library": BUILD / "fixtures/old_onnxruntime"}, r"1\.17\.3.*needs 1\.24"),
        ("onnxruntime", {"provider": "Cuba"}, 'no provider "Cuba", only .*CPUExecutionProvider'),
        ("onnxruntime", {"provider_options": "arena=1"}, 'has no option "arena"'),
        ("onnxruntime", {"provider_library": "/nowhere.so"}, "library is missing: /nowhere.so"),
        ("onnxruntime", {"custom_ops_library": "/nowhere.so"}, "/nowhere.so"),
        ("onnxruntime", {"device": 3}, "has no device 3"),
    ],
)
def test_what_is_missing_is_named(backend: str, options: dict[str, object], cause: str) -> None:
    row = listed(backend, **options)
    assert row["status"] == "unavailable"
    assert re.search(cause, row["reason"]), row["reason"]


@both
def test_without_its_runtime_it_is_unavailable(backend: str, tmp_path: Path) -> None:
    (tmp_path / "openvino").mkdir()
    for name in (
        f"{backend}.json",
        f"libtenon_{backend}.so",
        "openvino/libtenon_openvino_backend.so",
    ):
        (tmp_path / name).write_bytes((PLUGINS / name).read_bytes())
    rows = tenon_json("backends", "--plugin-dir", tmp_path)["backends"]
    [row] = [row for row in rows if row["manifest"] == str(tmp_path / f"{backend}.json")]
    assert row["status"] == "unavailable"
    assert f"lib{backend}.so" in row["reason"]


def test_another_release_of_openvino_is_named(tmp_path: Path) -> None:
    (tmp_path / "libopenvino.so.2540").touch()
    assert "libopenvino.so.2540, of another" in listed("openvino", library_dir=tmp_path)["reason"]


def test_openvino_stores_its_blob_and_refuses_another_kind(tmp_path: Path) -> None:
    model, program = tmp_path / "m.onnx", tmp_path / "m.tenon"
    onnx.save(tools.convolutional(), model)
    tenon("compile", model, "--shape=x=1x8x9x9", "--use=openvino", "-o", program)
    never = {"use": ["openvino"], "backends": {"openvino": {"compile": "never"}}}
    config = tools.write_json(tmp_path / "never.json", never)
    feed = {"x": floats(1, 8, 9, 9)}
    np.save(tmp_path / "x.npy", feed["x"])
    run: list[str | Path] = ["run", program, "--input", tmp_path / "x.npy", "--config", config]
    tenon(*run, "--output-dir", tmp_path)
    tools.assert_same(
        [np.load(tmp_path / "output_0.npy")], tools.expected(tools.convolutional(), feed)
    )
    refused = tenon(*run, "--set=openvino.precision=auto", status=1).stderr
    assert "made with precision f32, not precision auto" in refused
    refused = tenon(*run, "--set=openvino.device=HETERO:CPU", status=1).stderr
    assert re.search("made with device CPU .*, not device HETERO:CPU", refused)


def test_openvino_refuses_an_int64_that_it_would_cut(tmp_path: Path) -> None:
    onnx.save(model_of("g (int64[1] x) => (int64[1] y) { y = Add (x, x) }"), tmp_path / "m.onnx")
    np.save(tmp_path / "x.npy", np.array([1 << 40]))
    run = tenon(
        "run", tmp_path / "m.onnx", "--input", tmp_path / "x.npy", "--use=openvino", status=1
    )
    assert f"holds {1 << 40}, and OpenVINO computes int64 in 32 bits" in run.stderr


@pytest.mark.parametrize(
    "setting", ["performance_hint=throughput", "shapes=static", "device=AUTO:CPU"]
)
def test_openvinos_other_modes_give_the_same_answer(setting: str, tmp_path: Path) -> None:
    write_case(tmp_path, tools.convolutional(), [{"x": floats(n, 8, 9, 9)} for n in (1, 2)])
    flags = ["--use=openvino", "--no-fallback", f"--set=openvino.{setting}"]
    assert tenon_json("verify", tmp_path, *flags)["passed"] == 1
