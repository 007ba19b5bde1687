"""The `deployed` section: quantised, half precision, recurrent, audio and OCR models."""

import importlib
import statistics
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import zoo
from samples import Array, Feed
from workers import Engine, Worker

GROUPS = {
    "float32": "magika lstm gru ocr-detector ocr-recogniser deeplabv3 resnext50 yolo unet "
    "densenet121 efficientnet-b0 swin-t whisper-tiny-encoder piper kokoro silero-vad",
    "int8 and float16": "mobilenetv2-qdq mobilenetv2-qoperator resnet50-qdq resnet50-qoperator "
    "efficientnet-b0-qdq yolo-qdq resnet18-int8 lstm-int8 minilm-int8 minilm-published-int8 "
    "minilm-qdq minilm-float16 resnet50-float16",
}
MODELS = " ".join(GROUPS.values()).split()
THREADS = 2


def _stored(file: Path, kind: str) -> Feed:
    onnx = importlib.import_module("onnx")
    files = sorted((file.parent / "test_data_set_0").glob(f"{kind}_*.pb"))
    tensors = map(onnx.load_tensor, files)
    return {tensor.name: onnx.numpy_helper.to_array(tensor).copy() for tensor in tensors}


def _require_right(model: str, file: Path, outputs: list[Array]) -> None:
    """Against the stored outputs, since ONNX Runtime's quickest integers can saturate."""
    for actual, wanted in zip(outputs, _stored(file, "output").values(), strict=True):
        error = np.abs(actual.astype(float) - wanted).max() / np.abs(wanted).max()
        if not error <= zoo.ENTRIES[model].tolerance:
            raise SystemExit(f"Tenon is {error:.1e} away from the stored outputs of {model}")


def _measure(
    model: str, files: dict[str, Path], build: Path, rounds: int
) -> tuple[dict[str, list[float]], dict[str, float]]:
    """Each round's times, and the peak memory. The first two keys must run; others may not."""
    feed = _stored(files[next(iter(files))], "input")
    with ExitStack() as stack:
        workers, memory = {}, {}
        for key, file in files.items():
            worker = stack.enter_context(Worker(key.split()[0], build))
            sample = worker.call(Engine.first_result_if_able, file, THREADS, feed)
            if sample is None:
                if len(workers) < 2:
                    raise SystemExit(f"{key} cannot run {model}")
                continue
            if not workers:
                _require_right(model, file, sample[1])
            workers[key], memory[key] = worker, sample[0]["MiB"]
        times: dict[str, list[float]] = {key: [] for key in workers}
        keys = list(workers)
        for index in range(rounds):
            for key in np.roll(keys, index):
                times[key].append(workers[key].call(Engine.latency, feed)[0]["ms"])
    return times, memory


def print_table(files: dict[str, Path], engines: list[str], build: Path, rounds: int) -> None:
    """`engines` are Tenon, ONNX Runtime and OpenVINO."""
    tenon, *peers = engines
    as_floats = f"{tenon} float32"
    titles = (
        "Model,Tenon,ORT,OpenVINO,Tenon / ORT,Tenon / OpenVINO,Tenon / its float32,Memory / ORT"
    )
    print(f"\n| {' | '.join(titles.split(','))} |\n| --- |{' ---: |' * 7}")
    for group, names in GROUPS.items():
        all_ratios: dict[str, list[float]] = {peer: [] for peer in peers}
        for model in (name for name in names.split() if name in files):
            chosen = dict.fromkeys(engines, files[model])
            if (network := zoo.ENTRIES[model].network) != model:
                chosen[as_floats] = files[model].parents[1] / network / "model.onnx"
            times, memory = _measure(model, chosen, build, rounds)
            ratios = {key: float(np.median(np.divide(times[tenon], times[key]))) for key in times}
            cells = [f"{np.median(times[e]):.3g} ms" if e in times else "fails" for e in engines]
            cells += [f"{ratios[key]:.2f}" if key in ratios else "" for key in (*peers, as_floats)]
            cells.append(f"{memory[tenon] / memory[peers[0]]:.2f}")
            print(f"| {model} | {' | '.join(cells)} |", flush=True)
            for peer in set(peers) & set(ratios):
                all_ratios[peer].append(ratios[peer])
        if all_ratios[peers[0]]:
            means = [
                f"**{statistics.geometric_mean(r):.2f}**" if r else "" for r in all_ratios.values()
            ]
            print(f"| **Geometric mean, {group}** | | | | {' | '.join(means)} | | |", flush=True)
