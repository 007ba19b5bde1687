"""The engines that are compared, each with its best float32 settings and no telemetry."""

import importlib
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from samples import Runner

Shapes = dict[str, tuple[int, ...]]
#: From a file, a thread count (0 for the default), and the input shapes if they will never change.
Loader = Callable[[Path, int, Shapes | None], Runner]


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


def tenon_loader(build: Path, backend: str) -> Loader:
    sys.path.insert(0, str(build / "package"))  # where build.sh installs it
    tenon = importlib.import_module("tenon")
    tenon._host.entry_point_folders()  # once a process, and it grows with the packages installed

    def load(file: Path, threads: int, _: Shapes | None) -> Runner:
        run: Runner = tenon.Module(tenon.Host(use=[backend], threads=threads), file).run
        return run

    return load


def loader(engine: str, build: Path) -> Loader:
    """Imports the engine, which is not timed. Any other name is that of a backend of Tenon."""
    if engine == "onnxruntime":
        return onnxruntime_loader()
    if engine == "openvino":
        return openvino_loader()
    return tenon_loader(build, engine)
