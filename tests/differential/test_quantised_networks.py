"""Small networks, quantised by ONNX Runtime's own tools, on each of onednn's instruction sets."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import pytest
from by_command import assert_same, onnxruntime, tenon
from onnx import numpy_helper
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType

ISAS = ["baseline", "avx2", "avx2_vnni", "avx512", "auto"]
#: A graph of odd sizes, and the shapes of its weights.
NETWORKS = {
    "residual": (
        """(float[2, 3, 21, 17] x) => (float[2, 19, 5, 4] y) {
        a = Conv<pads = [1, 1, 1, 1], strides = [2, 2]>(x, first, bias)
        b = Relu(a)
        c = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(b)
        d = Conv<pads = [1, 1, 1, 1], group = 19>(c, depthwise)
        e = Conv(d, pointwise)
        y = Add(c, e)}""",
        {
            "first": (19, 3, 3, 3),
            "bias": (19,),
            "depthwise": (19, 1, 3, 3),
            "pointwise": (19, 19, 1, 1),
        },
    ),
    "gated": (
        """(float[1, 12, 41] x) => (float[1, 30, 41] y) {
        a = Conv<pads = [4, 4], dilations = [2], group = 3>(x, grouped)
        b = Sigmoid(a)
        c = Mul(a, b)
        y = Concat<axis = 1>(x, c)}""",
        {"grouped": (18, 4, 5)},
    ),
    "dense": (
        """(float[3, 7, 67] x) => (float[3, 7, 5] y) {
        a = MatMul(x, wide)
        b = Add(a, bias)
        y = MatMul(b, narrow)}""",
        {"wide": (67, 35), "bias": (35,), "narrow": (35, 5)},
    ),
    "lstm": (
        """(float[9, 5, 11] x) => (float[9, 2, 5, 37] y) {
        y = LSTM<direction = "bidirectional", hidden_size = 37>(x, w, r, b)}""",
        {"w": (2, 148, 11), "r": (2, 148, 37), "b": (2, 296)},
    ),
}


def write_network(name: str, file: Path) -> dict[str, np.ndarray]:
    """Returns its input."""
    text, shapes = NETWORKS[name]
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 17]> network {text}')
    rng = np.random.default_rng(1)
    for key, shape in shapes.items():
        weights = rng.normal(0.02, 0.2, shape).astype(np.float32)
        model.graph.initializer.append(numpy_helper.from_array(weights, key))
    onnx.save(model, file)
    dims = [dim.dim_value for dim in model.graph.input[0].type.tensor_type.shape.dim]
    return {"x": rng.standard_normal(dims, np.float32)}


def run_on(file: Path, feed: dict[str, np.ndarray], *flags: str) -> np.ndarray:
    np.savez(file.with_suffix(".npz"), **feed)
    tenon("run", file, "--input", file.with_suffix(".npz"), "--output-dir", file.parent, *flags)
    return np.asarray(np.load(file.parent / "output_0.npy"))


def on_each_isa(file: Path, feed: dict[str, np.ndarray]) -> list[np.ndarray]:
    return [run_on(file, feed, "--use", "onednn", "--set", f"onednn.isa={isa}") for isa in ISAS]


def as_spelled(file: Path, feed: dict[str, np.ndarray]) -> Any:
    """ONNX Runtime's answer, with no fusion and no saturation."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(file, options).run(None, feed)[0]


def assert_within_a_step(actual: np.ndarray, expected: np.ndarray) -> None:
    """A value that lies at a step may round either way, so a few results may differ."""
    errors = np.abs(actual - expected) / np.ptp(expected)
    assert errors.max() < 3 / 255 and np.mean(errors > 1e-5) < 0.02


@pytest.mark.parametrize("name", ["residual", "gated", "dense"])
@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize(
    ("form", "values", "weights"),
    [
        (QuantFormat.QDQ, QuantType.QUInt8, QuantType.QInt8),
        (QuantFormat.QDQ, QuantType.QInt8, QuantType.QInt8),
        (QuantFormat.QOperator, QuantType.QUInt8, QuantType.QUInt8),
    ],
)
def test_static_quantisation(name, per_channel, form, values, weights, tmp_path):
    feed = write_network(name, tmp_path / "float.onnx")

    class Calibration(quantization.CalibrationDataReader):
        feeds = iter([feed])

        def get_next(self):
            return next(self.feeds, None)

    file = tmp_path / "model.onnx"
    options = {"per_channel": per_channel, "activation_type": values, "weight_type": weights}
    quantization.quantize_static(tmp_path / "float.onnx", file, Calibration(), form, **options)
    for actual in on_each_isa(file, feed):
        assert_within_a_step(actual, as_spelled(file, feed))


@pytest.mark.parametrize("name", ["residual", "gated", "dense"])
def test_dynamic_quantisation(name, tmp_path):
    feed, file = write_network(name, tmp_path / "float.onnx"), tmp_path / "model.onnx"
    quantization.quantize_dynamic(tmp_path / "float.onnx", file, weight_type=QuantType.QUInt8)
    for actual in on_each_isa(file, feed):
        assert_within_a_step(actual, as_spelled(file, feed))


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("weights", [QuantType.QInt8, QuantType.QUInt8])
def test_a_quantised_lstm_matches_portable(per_channel, weights, tmp_path):
    """ONNX Runtime rounds the state to 8 bits, and so is no judge of many steps."""
    feed, file = write_network("lstm", tmp_path / "float.onnx"), tmp_path / "model.onnx"
    options = {"per_channel": per_channel, "weight_type": weights}
    quantization.quantize_dynamic(tmp_path / "float.onnx", file, **options)
    report = json.loads(
        tenon("bench", file, "--use", "onednn", "--runs", "1", "--profile", "--json")
    )
    assert "integer_product" in {row["step"] for row in report["profile"]["operators"]}
    for actual in on_each_isa(file, feed):
        assert_same(actual, run_on(file, feed, "--use", "portable"))
