"""The engines that are compared, each with its best float32 settings and no telemetry."""

import ctypes
import importlib
import math
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from samples import Array, Feed, Runner

Shapes = dict[str, tuple[int, ...]]
#: From a file, a thread count (0 for the default), and the input shapes if they will never change.
Loader = Callable[[Path, int, Shapes | None], Runner]

_NUMPY_TYPES = {1: "float32", 6: "int32", 7: "int64", 10: "float16"}
_ONNX_TYPES = {np.dtype(name): code for code, name in _NUMPY_TYPES.items()}
# One type for outputs of any size: ctypes is slow to make a type, and never frees it.
_Memory = ctypes.c_char * (1 << 40)


def onnxruntime_loader() -> Loader:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    ort = importlib.import_module("onnxruntime")
    ort.disable_telemetry_events()
    ort.set_default_logger_severity(3)

    def load(file: Path, threads: int, shapes: Shapes | None) -> Runner:
        options = ort.SessionOptions()
        options.intra_op_num_threads = threads
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL

        def session() -> Any:
            return ort.InferenceSession(str(file), options, ["CPUExecutionProvider"])

        if shapes:
            for given in session().get_inputs():
                for name, size in zip(given.shape, shapes[given.name], strict=True):
                    if isinstance(name, str) and name != "?":
                        options.add_free_dimension_override_by_name(name, size)
        loaded = session()
        return lambda feed: list(loaded.run(None, feed))

    return load


def openvino_loader() -> Loader:
    # Without this package, OpenVINO falls back to a stub that sends nothing.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    openvino = importlib.import_module("openvino")

    def load(file: Path, threads: int, shapes: Shapes | None) -> Runner:
        core = openvino.Core()
        model = core.read_model(file)
        if shapes:
            model.reshape({name: list(shape) for name, shape in shapes.items()})
        settings = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_PRECISION_HINT": "f32",
            "INFERENCE_NUM_THREADS": threads,
        }
        request = core.compile_model(model, "CPU", settings).create_infer_request()
        return lambda feed: list(request.infer(feed, share_inputs=True).to_tuple())

    return load


class _TenonSession:
    """See runner.cpp. Outputs are valid until the end of the next run."""

    def __init__(self, library: ctypes.CDLL, file: Path, backend: str, threads: int) -> None:
        self.library = library
        self.handle = ctypes.c_void_p(library.session_create())
        self._check(library.session_load(self.handle, bytes(file), backend.encode(), threads))

    @staticmethod
    def _check(error: bytes | None) -> None:
        if error is not None:
            raise RuntimeError(error.decode())

    def run(self, feed: Feed) -> list[Array]:
        for name, array in feed.items():
            dtype, data = _ONNX_TYPES[array.dtype], array.ctypes
            rank = ctypes.c_size_t(array.ndim)
            self._check(
                self.library.session_set_input(
                    self.handle, name.encode(), dtype, data.shape, rank, data
                )
            )
        count = ctypes.c_size_t()
        self._check(self.library.session_run(self.handle, ctypes.byref(count)))
        return [self._output(index) for index in range(count.value)]

    def _output(self, index: int) -> Array:
        dims, rank = ctypes.POINTER(ctypes.c_int64)(), ctypes.c_size_t()
        dtype = ctypes.c_int()
        results = (ctypes.byref(result) for result in (dims, rank, dtype))
        data = self.library.session_output(self.handle, ctypes.c_size_t(index), *results)
        shape = dims[: rank.value]
        memory = _Memory.from_address(data)
        return np.frombuffer(memory, _NUMPY_TYPES[dtype.value], math.prod(shape)).reshape(shape)


def tenon_loader(build: Path, backend: str) -> Loader:
    library = ctypes.CDLL(str(build / "lib" / "libtenon_speed_runner.so"))
    library.session_create.restype = ctypes.c_void_p
    library.session_output.restype = ctypes.c_void_p
    for function in (library.session_load, library.session_set_input, library.session_run):
        function.restype = ctypes.c_char_p
    return lambda file, threads, _: _TenonSession(library, file, backend, threads).run


def loader(engine: str, build: Path) -> Loader:
    """Imports the engine, which is not timed. Any other name is that of a backend of Tenon."""
    if engine == "onnxruntime":
        return onnxruntime_loader()
    if engine == "openvino":
        return openvino_loader()
    return tenon_loader(build, engine)
