"""Times the vulkan backend beside ncnn's Vulkan path on one device, both in float32 at batch 1.

Each model is a folder in ONNX's test layout with one float32 input, as tests/models exports them.
"""

import argparse
import importlib.metadata
import json
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import ncnn
import numpy as np
import onnx
from numpy.typing import NDArray

Array = NDArray[np.float32]

# Enough to show that ncnn computed the model; its Winograd kernels are less exact than 1e-4.
PEER_TOLERANCE = 1e-3


def read_tensor(file: Path) -> Array:
    return np.array(onnx.numpy_helper.to_array(onnx.load_tensor(file)), dtype=np.float32)


def load_in_ncnn(model: Path, shape: tuple[int, ...], device: int) -> ncnn.Net:
    net = ncnn.Net()
    net.opt.use_vulkan_compute = True
    net.opt.use_fp16_packed = net.opt.use_fp16_storage = net.opt.use_fp16_arithmetic = False
    net.set_vulkan_device(device)
    # The package's own entry point would import torch, which converting ONNX does not need.
    converter = importlib.metadata.distribution("pnnx").locate_file("pnnx/pnnx")
    with tempfile.TemporaryDirectory() as scratch:
        shutil.copy(model, Path(scratch) / "model.onnx")
        dims = ",".join(map(str, shape))
        command = [str(converter), "model.onnx", f"inputshape=[{dims}]", "fp16=0"]
        subprocess.run(command, cwd=scratch, check=True, capture_output=True)
        net.load_param(f"{scratch}/model.ncnn.param")
        net.load_model(f"{scratch}/model.ncnn.bin")
    return net


def time_ncnn(folder: Path, device: int, runs: int) -> float:
    """The median, in milliseconds, after one run that warms up and is checked."""
    image = read_tensor(folder / "test_data_set_0" / "input_0.pb")
    expected = read_tensor(folder / "test_data_set_0" / "output_0.pb")
    net = load_in_ncnn(folder / "model.onnx", image.shape, device)

    def run() -> Array:
        with net.create_extractor() as extractor:
            extractor.input("in0", ncnn.Mat(image[0]))
            return np.array(extractor.extract("out0")[1])

    error = np.abs(run().ravel() - expected.ravel()).max() / np.abs(expected).max()
    if not error < PEER_TOLERANCE:
        raise SystemExit(f"{folder}: ncnn's answer is off by {error:.1e} of the largest value")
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
    args = parser.parse_args()

    if not 0 <= args.device < ncnn.get_gpu_count():
        raise SystemExit(f"ncnn finds no Vulkan device {args.device}")
    device_name = ncnn.get_gpu_info(args.device).device_name()
    print(f"{device_name}, ncnn {ncnn.__version__}, median of {args.runs} runs")
    print(f"{'model':<20}{'tenon ms':>10}{'ncnn ms':>10}{'ratio':>8}")
    for folder in args.models:
        ours = time_tenon(args.tenon, folder, device_name, args.runs)
        theirs = time_ncnn(folder, args.device, args.runs)
        print(f"{folder.name:<20}{ours:>10.1f}{theirs:>10.1f}{ours / theirs:>8.2f}", flush=True)


if __name__ == "__main__":
    main()
