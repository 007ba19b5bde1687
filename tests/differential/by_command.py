"""Runs a model through `tenon run`, with values as ONNX Runtime takes and gives them."""

import importlib
import os
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
onnxruntime = importlib.import_module("onnxruntime")
onnxruntime.set_default_logger_severity(4)

TENON = os.environ.get("TENON_BIN", str(Path(__file__).parents[2] / "build/bin/tenon"))


class RefusedError(Exception):
    """The command failed, with this message."""


def tenon(*arguments: str | Path) -> str:
    done = subprocess.run([TENON, *arguments], capture_output=True, text=True, check=False)
    assert done.returncode in (0, 1), done.stderr
    if done.returncode == 1:
        raise RefusedError(done.stderr)
    return done.stdout


def _encoded(value: Any) -> bytes:
    if isinstance(value, dict):
        return bytes(numpy_helper.from_dict(value).SerializeToString())
    if isinstance(value, list):
        return bytes(numpy_helper.from_list(value).SerializeToString())
    return bytes(numpy_helper.from_array(value).SerializeToString())


def _decoded(file: Path, declared: onnx.TypeProto) -> Any:
    if declared.HasField("optional_type"):
        return numpy_helper.to_optional(onnx.OptionalProto.FromString(file.read_bytes()))
    if declared.HasField("sequence_type"):
        return numpy_helper.to_list(onnx.SequenceProto.FromString(file.read_bytes()))
    return numpy_helper.to_array(onnx.load_tensor(file))


def run(
    model: onnx.ModelProto, feed: dict[str, Any], folder: Path, *, compiled: bool = False
) -> list[Any]:
    """With `compiled`, by way of a .tenon file. An input of None is left out."""
    file = folder / "model.onnx"
    onnx.save(model, file)
    if compiled:
        tenon("compile", file, "-o", folder / "model.tenon", "--use", "portable")
        file = folder / "model.tenon"
    flags: list[str | Path] = ["--use", "portable", "--output-format", "pb", "--output-dir", folder]
    for index, (name, value) in enumerate(feed.items()):
        if value is not None:
            (folder / f"input_{index}.pb").write_bytes(_encoded(value))
            flags += ["--input", f"{name}={folder}/input_{index}.pb"]
    tenon("run", file, *flags)
    outputs = enumerate(model.graph.output)
    return [_decoded(folder / f"output_{index}.pb", output.type) for index, output in outputs]


def run_peer(model: onnx.ModelProto, feed: dict[str, Any]) -> list[Any]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return list(onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feed))


def assert_same(actual: Any, expected: Any) -> None:
    """Floats are within 1e-4 of the largest finite magnitude, and all else is equal."""
    if expected is None:
        assert actual is None
    elif isinstance(expected, list):
        assert len(actual) == len(expected)
        for ours, theirs in zip(actual, expected, strict=True):
            assert_same(ours, theirs)
    elif isinstance(expected, dict):
        ours = {key.decode() if isinstance(key, bytes) else key: x for key, x in actual.items()}
        assert ours.keys() == expected.keys()
        assert_same(np.array([ours[key] for key in expected]), np.float32(list(expected.values())))
    else:
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        if expected.dtype.kind == "f":
            largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
            np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-4 * largest)
        else:
            np.testing.assert_array_equal(actual, expected)
