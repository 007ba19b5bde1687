"""Times the vendors' plugins beside their runtimes called directly, and the provider beside ONNX
Runtime's CPU provider and beside Tenon called directly. Each figure is the median ratio of runs
that take turns.
"""

import argparse
import functools
import importlib
import os
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

HERE = Path(__file__).resolve().parent
sys.path[:0] = [str(HERE / "speed"), str(HERE.parent / "models")]
engines = importlib.import_module("engines")
BUILD = HERE.parents[1] / "build"

#: Gives the median milliseconds of a burst of runs.
Burst = Callable[[], float]
RUNS = 10
MODELS = ["resnet18", "densenet121", "minilm"]
PAIRS = {
    "onnxruntime": ("tenon onnxruntime", "onnxruntime"),
    "openvino": ("tenon openvino", "openvino"),
    "provider": ("provider", "onnxruntime"),
    "overhead": ("provider", "tenon onednn"),
}


def in_process(run: Callable[[], object]) -> Burst:
    def burst() -> float:
        time.sleep(0.05)  # for the other side's threads to stop spinning
        times = []
        for _ in range(RUNS):
            began = time.perf_counter()
            run()
            times.append(time.perf_counter() - began)
        return statistics.median(times) * 1e3

    return burst


def compare(name: str, ours: Burst, theirs: Burst, rounds: int) -> None:
    pairs = [(ours(), theirs()) for _ in range(rounds + 1)][1:]
    a, b = (statistics.median(side) for side in zip(*pairs, strict=True))
    ratio = statistics.median(x / y for x, y in pairs)
    print(f"  {name:<12}{a:8.2f} ms, directly {b:8.2f} ms: {ratio:.2f}", flush=True)


def measure(file: Path, arguments: argparse.Namespace) -> None:
    threads = arguments.threads
    ort = importlib.import_module("onnxruntime")
    [device] = [each for each in ort.get_ep_devices() if each.ep_name == "TenonExecutionProvider"]

    settings = ort.SessionOptions()
    settings.intra_op_num_threads = 1
    settings.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    settings.add_provider_for_devices([device], {"threads": str(threads)})
    provider = ort.InferenceSession(str(file), settings)
    feed = {}
    for given in provider.get_inputs():
        shape = [
            d if isinstance(d, int) else 128 if axis else 1 for axis, d in enumerate(given.shape)
        ]
        is_float = given.type == "tensor(float)"
        feed[given.name] = np.random.rand(*shape).astype("f") if is_float else np.ones(shape, int)
    other_feed = {
        key: np.concatenate([array] * 2)[:, : 77 if array.ndim == 2 else None]
        for key, array in feed.items()
    }
    shapes = None if arguments.dynamic else {name: array.shape for name, array in feed.items()}

    def burst_of(engine: str) -> Burst:
        if engine == "provider":
            run = functools.partial(provider.run, None)
        elif engine.startswith("tenon "):
            run = engines.tenon_loader(BUILD, engine.split()[1])(file, threads, shapes)
        else:
            run = engines.loader(engine, BUILD)(file, threads, shapes)
        if arguments.dynamic:
            run(feed)
            run(other_feed)
        return in_process(lambda: run(feed))

    print(file.stem if file.stem != "model" else file.parent.name)
    for name in arguments.only or PAIRS:
        compare(name, *map(burst_of, PAIRS[name]), arguments.rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS, help="files, or names")
    parser.add_argument("--only", action="append", choices=PAIRS)
    parser.add_argument("--dynamic", action="store_true", help="neither side has fixed shapes")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=15)
    arguments = parser.parse_args()
    # The Python package does not hold the vendors' plugins.
    os.environ["TENON_PLUGIN_PATH"] = str(BUILD / "lib/tenon/plugins")
    engines.onnxruntime_loader()
    library = BUILD / "lib/libonnxruntime_providers_tenon.so"
    importlib.import_module("onnxruntime").register_execution_provider_library(
        "tenon", str(library)
    )
    for model in arguments.models:
        file = Path(model)
        if not file.exists():
            entry = importlib.import_module("zoo").entry_named(model)
            file = importlib.import_module("export").ensure(entry) / "model.onnx"
        measure(file, arguments)


if __name__ == "__main__":
    main()
