"""Times the vulkan backend beside ncnn and ONNX Runtime's WebGPU provider, in float32 at batch 1.

Each model is a folder in ONNX's test layout with one float32 input, as tests/models exports them.
"""

import argparse
import importlib.metadata
import json
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import ncnn
import numpy as np
import onnx
from numpy.typing import NDArray

Array = NDArray[np.float32]
Runner = Callable[[], Array]

# Enough to show that a peer computed the model; Winograd kernels are less exact than 1e-4.
PEER_TOLERANCE = 1e-3


def read_tensor(file: Path) -> Array:
    return np.array(onnx.numpy_helper.to_array(onnx.load_tensor(file)), dtype=np.float32)


def load_in_ncnn(model: Path, image: Array, device: int) -> Runner:
    net = ncnn.Net()
    net.opt.use_vulkan_compute = True
    net.opt.use_fp16_packed = net.opt.use_fp16_storage = net.opt.use_fp16_arithmetic = False
    net.set_vulkan_device(device)
    # The package's own entry point would import torch, which converting ONNX does not need.
    converter = importlib.metadata.distribution("pnnx").locate_file("pnnx/pnnx")
    with tempfile.TemporaryDirectory() as scratch:
        shutil.copy(model, Path(scratch) / "model.onnx")
        dims = ",".join(map(str, image.shape))
        command = [str(converter), "model.onnx", f"inputshape=[{dims}]", "fp16=0"]
        subprocess.run(command, cwd=scratch, check=True, capture_output=True)
        net.load_param(f"{scratch}/model.ncnn.param")
        net.load_model(f"{scratch}/model.ncnn.bin")

    def run() -> Array:
        with net.create_extractor() as extractor:
            extractor.input("in0", ncnn.Mat(image[0]))
            return np.array(extractor.extract("out0")[1])

    return run


def load_in_webgpu(model: Path, image: Array) -> Runner:
    """On the adapter that the provider picks, which is the quickest."""
    os.environ |= {"ORT_DISABLE_TELEMETRY": "1", "ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER": "1"}
    import onnxruntime
    import onnxruntime_ep_webgpu as webgpu

    def devices() -> list[object]:
        return [d for d in onnxruntime.get_ep_devices() if d.ep_name == webgpu.get_ep_name()]

    if not devices():
        onnxruntime.register_execution_provider_library("webgpu", webgpu.get_library_path())
    if not devices():
        raise SystemExit("the WebGPU provider finds no adapter; pass --no-webgpu")
    options = onnxruntime.SessionOptions()
    options.add_provider_for_devices(devices()[:1], {})
    options.add_free_dimension_override_by_name("batch", 1)
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    session = onnxruntime.InferenceSession(model, options)
    return lambda: np.asarray(session.run(None, {session.get_inputs()[0].name: image})[0])


def time_peer(name: str, folder: Path, run: Runner, runs: int) -> float:
    """The median, in milliseconds, after one run that warms up and is checked."""
    expected = read_tensor(folder / "test_data_set_0" / "output_0.pb")
    error = np.abs(run().ravel() - expected.ravel()).max() / np.abs(expected).max()
    if not error < PEER_TOLERANCE:
        raise SystemExit(f"{folder}: {name}'s answer is off by {error:.1e} of the largest value")
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        run()
        times.append(1e3 * (time.perf_counter() - start))
    return statistics.median(times)


def time_tenon(tenon: Path, folder: Path, device_name: str, runs: int) -> float:
    command = [str(tenon), "bench", str(folder / "model.onnx"), "--json", "--runs", str(runs)]
    command += ["--use", "vulkan", "--no-fallback", "--set", "vulkan.allow_software=true"]
    command += ["--set", f"vulkan.device={device_name}"]
    report = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    return float(json.loads(report)["median_ms"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path, help="folders in ONNX's test layout")
    parser.add_argument("--tenon", type=Path, default=Path("build/bin/tenon"))
    parser.add_argument("--device", type=int, default=0, help="ncnn's index of the device")
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--no-webgpu", action="store_true", help="as Mesa 22's lavapipe needs")
    args = parser.parse_args()

    if not 0 <= args.device < ncnn.get_gpu_count():
        raise SystemExit(f"ncnn finds no Vulkan device {args.device}")
    device_name = ncnn.get_gpu_info(args.device).device_name()
    print(f"{device_name}, ncnn {ncnn.__version__}, median of {args.runs} runs")
    print(f"{'model':<20}{'peer':<8}{'tenon ms':>10}{'peer ms':>10}{'ratio':>8}")
    for folder in args.models:
        model = folder / "model.onnx"
        image = read_tensor(folder / "test_data_set_0" / "input_0.pb")
        peers = {"ncnn": load_in_ncnn(model, image, args.device)}
        if not args.no_webgpu:
            peers["WebGPU"] = load_in_webgpu(model, image)
        ours = time_tenon(args.tenon, folder, device_name, args.runs)
        for name, run in peers.items():
            theirs = time_peer(name, folder, run, args.runs)
            row = f"{folder.name:<20}{name:<8}{ours:>10.1f}{theirs:>10.1f}{ours / theirs:>8.2f}"
            print(row, flush=True)


if __name__ == "__main__":
    main()
