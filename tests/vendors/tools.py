"""Small models, and the built command."""

import json
import os
import shutil
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.parser
import onnxruntime
from numpy.typing import NDArray

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build"
PLUGINS = BUILD / "lib/tenon/plugins"
PROVIDER = BUILD / "lib/libonnxruntime_providers_tenon.so"
Feed = dict[str, NDArray[Any]]


def floats(*shape: int) -> NDArray[np.float32]:
    return np.random.default_rng(list(shape)).standard_normal(shape).astype(np.float32)


def model_of(text: str, opset: int = 21, **weights: NDArray[Any]) -> onnx.ModelProto:
    """From a graph in ONNX's textual syntax."""
    header = f'<ir_version: 10, opset_import: ["": {opset}, "com.microsoft": 1]>'
    model = onnx.parser.parse_model(header + text)
    for index, node in enumerate(model.graph.node):
        node.name = f"{node.op_type}_{index}"
    model.graph.initializer.extend(onnx.numpy_helper.from_array(w, n) for n, w in weights.items())
    return model


def convolutional() -> onnx.ModelProto:
    return model_of(
        """g (float[n, 8, h, w] x) => (float[n, 10] y) {
            a = Conv <pads = [1, 1, 1, 1]> (x, first)
            b = Relu (a)
            c = Conv <strides = [2, 2]> (b, second)
            d = GlobalAveragePool (c)
            e = Flatten (d)
            y = Gemm (e, last)
        }""",
        first=floats(16, 8, 3, 3),
        second=floats(32, 16, 1, 1),
        last=floats(32, 10),
    )


def attentive() -> onnx.ModelProto:
    """As exporters spell a layer, with shapes that are computed."""
    return model_of(
        """g (float[n, t, 32] x, float[n, 1, 1, t] mask) => (float[n, t, 32] y)
        <int64[2] heads = {4, 8}> {
            front = Shape <end = 2> (x)
            split = Concat <axis = 0> (front, heads)
            p = MatMul (x, weight)
            r = Reshape (p, split)
            q = Transpose <perm = [0, 2, 1, 3]> (r)
            k = Transpose <perm = [0, 2, 3, 1]> (r)
            s = MatMul (q, k)
            m = Add (s, mask)
            w = Softmax (m)
            o = MatMul (w, q)
            u = Transpose <perm = [0, 2, 1, 3]> (o)
            whole = Shape (x)
            v = Reshape (u, whole)
            ones = Expand (gain, whole)
            z = Mul (v, ones)
            y = LayerNormalization (z, gain)
        }""",
        weight=floats(32, 32) / 8,
        gain=floats(32),
    )


def with_a_foreign_operator() -> onnx.ModelProto:
    """Only ONNX Runtime knows SampleOp."""
    return model_of(
        """g (float[n, 4] x) => (float[n, 4] y) {
            a = Relu (x)
            b = Neg (a)
            c = com.microsoft.SampleOp (b)
            d = Exp (c)
            y = Add (d, a)
        }"""
    )


def expected(model: onnx.ModelProto, feed: Feed) -> list[Any]:
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), providers=["CPUExecutionProvider"]
    )
    return list(session.run(None, feed))


def assert_same(actual: list[Any], wanted: list[Any]) -> None:
    for got, right in zip(actual, wanted, strict=True):
        assert got.shape == right.shape
        if right.dtype.kind == "f":
            np.testing.assert_allclose(got, right, 0, 1e-4 * np.abs(right).max(initial=0))
        else:
            np.testing.assert_array_equal(got, right)


def write_case(folder: Path, model: onnx.ModelProto, feeds: list[Feed]) -> Path:
    """In ONNX's test layout. `tenon verify` runs its data sets on one method."""
    folder.mkdir(exist_ok=True)
    onnx.save(model, folder / "model.onnx")
    write_json(folder / "data.json", {"same_answer": 1e-4})
    for number, feed in enumerate(feeds):
        data = folder / f"test_data_set_{number}"
        data.mkdir()
        for kind, arrays in (("input", feed.values()), ("output", expected(model, feed))):
            for index, array in enumerate(arrays):
                onnx.save_tensor(onnx.numpy_helper.from_array(array), data / f"{kind}_{index}.pb")
    return folder


def write_json(file: Path, content: object) -> Path:
    file.write_text(json.dumps(content))
    return file


def tenon(
    *arguments: str | Path, status: int = 0, **environment: str
) -> subprocess.CompletedProcess[str]:
    command = [BUILD / "bin/tenon", *arguments]
    done = subprocess.run(
        command, capture_output=True, text=True, check=False, env=os.environ | environment
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done


def tenon_json(*arguments: str | Path, status: int = 0) -> Any:
    return json.loads(tenon(*arguments, "--json", status=status).stdout)


def listed(backend: str, *flags: str | Path, **options: object) -> Any:
    """Its row of `tenon backends`."""
    settings = [f"--set={backend}.{key}={value}" for key, value in options.items()]
    rows = tenon_json("backends", *flags, *settings)["backends"]
    return next(row for row in rows if row["id"] == backend)


def install_mimic(folder: Path, name: str, fault: str, priority: int = 70) -> Path:
    """A plugin that runs Relu and a few others, and misbehaves as told."""
    folder.mkdir(exist_ok=True)
    manifest = json.loads((BUILD / "fixtures/mimic/mimic.json").read_text())
    shutil.copy(BUILD / "fixtures/mimic" / manifest["library"], folder)
    manifest["options"]["fault"]["default"] = fault
    manifest["options"]["level"]["tune"] = [0, 3]
    write_json(folder / f"{name}.json", manifest | {"id": name, "priority": priority})
    return folder
