"""What a shape that a model has not met costs: `./build.sh bench-shapes`."""

import argparse
import importlib
import itertools
import statistics
import tempfile
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import bench
import numpy as np
import samples
from samples import Feed
from workers import Engine, Sample, Worker, resident_mib

ENGINES = [bench.TENON, "onnxruntime"]
THREADS = 2

# `trips` times, adds a row of x to the sum. The slice is as PyTorch's scripted loops write it.
LOOP = """<ir_version: 8, opset_import: ["": 17]>
rows (float[n, 64] x, int64 trips) => (float[1, 64] total)
    <int64[1] zero = {0}, int64[1] one = {1}, int64[2] size = {1, 64}, bool yes = {1}>
{
    start = ConstantOfShape(size)
    total = Loop(trips, yes, start) <body = trip (int64 i, bool go, float[1, 64] sum)
                                            => (bool again, float[1, 64] next) {
        begin = Unsqueeze(i, zero)
        end = Add(begin, one)
        row = Slice(x, BEGIN, end, zero)
        ROW
        next = Add(sum, added)
        again = Identity(go)
    }>
}"""

IMAGES = """<ir_version: 8, opset_import: ["": 17]>
images (float[1, 3, h, w] x) => (float[1, 32, 1, 1] y) {
    a = Conv<pads = [1, 1, 1, 1], strides = [2, 2]>(x, w1)
    b = Relu(a)
    c = Conv<pads = [1, 1, 1, 1]>(b, w2)
    d = Relu(c)
    e = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(d)
    f = Conv(e, w3)
    y = GlobalAveragePool(f)
}"""
IMAGE_WEIGHTS = {"w1": (16, 3, 3, 3), "w2": (16, 16, 3, 3), "w3": (32, 16, 1, 1)}


def timed(run: Callable[[], Any]) -> float:
    start = time.perf_counter()
    run()
    return (time.perf_counter() - start) * 1e3


def loop_once(engine: Engine, file: Path, trips: int) -> Sample:
    """A short run first, so that the figures are the loop's own."""
    x = np.random.default_rng(1).random((trips, 64), np.float32)
    engine.load(file, THREADS)
    engine.run({"x": x, "trips": np.array(300)})
    before = resident_mib("VmRSS")
    feed = {"x": x, "trips": np.array(trips)}
    elapsed = timed(lambda: engine.run(feed))
    return {"ms": elapsed, "MiB": resident_mib("VmRSS") - before}, engine.run(feed)


def tokens_twice(engine: Engine, file: Path, tokens: int) -> list[tuple[float, float]]:
    """The time of each token at its new shape, and of the same token again."""
    engine.load(file, THREADS)
    times = []

    def twice(feed: Feed) -> list[samples.Array]:
        times.append((timed(lambda: engine.run(feed)), timed(lambda: engine.run(feed))))
        return [output.copy() for output in engine.run(feed)]

    for _ in samples.decode(twice, tokens, "smollm2"):
        pass
    return times[3:]  # the prompt and the first tokens are placed


def beside_new_shapes(engine: Engine, file: Path, are_new: bool) -> list[float]:
    """One thread's times at a known shape, while another runs lengths that are new or known."""
    engine.load(file, 1)
    known = bench.feed_for("minilm", tokens=8)
    others = [bench.feed_for("minilm", batch, size) for batch in (1, 2) for size in range(1, 25)]
    for feed in [known] if are_new else [known, *others]:
        engine.run(feed)
    other = threading.Thread(target=lambda: [engine.run(feed) for feed in others])
    other.start()
    times = []
    while other.is_alive():
        times.append(timed(lambda: engine.run(known)))
    return times


def over_image_sizes(engine: Engine, file: Path, count: int) -> list[float]:
    """The resident size after each tenth of them. The largest comes first."""
    engine.load(file, THREADS)
    sides = range(16, 17 + int(count**0.5))
    sizes = np.random.default_rng(1).permutation(list(itertools.product(sides, sides)))[:count]
    pixels = np.random.default_rng(2).random(3 * sides[-1] ** 2, np.float32)
    resident = []
    for tenth in np.array_split([(sides[-1], sides[-1]), *sizes], 10):
        for height, width in tenth:
            engine.run({"x": pixels[: 3 * height * width].reshape(1, 3, height, width)})
        resident.append(resident_mib("VmRSS"))
    return resident


@dataclass
class Suite:
    """Each of SECTIONS is a method."""

    build: Path
    rounds: int
    scratch: Path

    def _call(self, engine: str, job: Callable[..., Any], *arguments: Any) -> Any:
        with Worker(engine, self.build) as worker:
            return worker.call(job, *arguments)

    def _written(self, text: str, weights: dict[str, tuple[int, ...]]) -> Path:
        onnx = importlib.import_module("onnx")
        model = onnx.parser.parse_model(text)
        for name, shape in weights.items():
            array = np.random.default_rng(shape).standard_normal(shape, np.float32)
            model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
        onnx.save(model, self.scratch / "model.onnx")
        return self.scratch / "model.onnx"

    def _loop(self, title: str, begin: str, row: str) -> None:
        file = self._written(LOOP.replace("BEGIN", begin).replace("ROW", row), {})
        rounds = bench.alternate(
            ENGINES, self.rounds, lambda engine: self._call(engine, loop_once, file, 5000)
        )
        report(f"Loop of 5,000 trips over `{title}`", rounds)
        grown = [statistics.median(one["MiB"] for one in rounds[engine]) for engine in ENGINES]
        bench.print_row("The memory that it adds", *(f"{mib:.1f} MiB" for mib in grown), "")

    def loop(self) -> None:
        self._loop("x[i:i+1]", "begin", "added = Identity(row)")
        self._loop("x[:i+1]", "zero", "added = ReduceMax<axes = [0]>(row)")

    def lengths(self) -> None:
        file = bench.model_file("minilm")
        feeds = [bench.feed_for("minilm", batch, size) for batch in (1, 2) for size in range(2, 17)]

        def measure(engine: str) -> Sample:
            with Worker(engine, self.build) as worker:
                worker.call(Engine.first_result, file, THREADS, bench.feed_for("minilm", 1, 20))
                sample: Sample = worker.call(Engine.each_once, feeds)
                return sample

        rounds = bench.alternate(ENGINES, self.rounds, measure)
        report("MiniLM, batches 1 and 2, lengths 2 to 16, each once", rounds)

    def decoder(self) -> None:
        file = bench.model_file("smollm2")
        shares, tokens = [], []
        for engine in ENGINES:
            times = self._call(engine, tokens_twice, file, 40)
            shares.append(statistics.median((new - again) / new for new, again in times))
            tokens.append(statistics.median(new for new, _ in times))
        cells = [f"{ms:.1f} ms" for ms in tokens]
        bench.print_row("SmolLM2-135M, a token", *cells, f"{tokens[0] / tokens[1]:.2f}")
        bench.print_row(
            "The share of it that its new shape takes", *(f"{s:.1%}" for s in shares), ""
        )

    def neighbour(self) -> None:
        file = bench.model_file("minilm")
        for title, are_new in (("known", False), ("new", True)):
            times = [self._call(engine, beside_new_shapes, file, are_new) for engine in ENGINES]
            cells = [f"{np.mean(one):.1f} ms, p99 {np.quantile(one, 0.99):.1f}" for one in times]
            bench.print_row(f"MiniLM beside a thread on {title} shapes", *cells, "")

    def images(self) -> None:
        file = self._written(IMAGES, IMAGE_WEIGHTS)
        resident = [self._call(engine, over_image_sizes, file, 20_000) for engine in ENGINES]
        cells = [f"{one[-1] - one[0]:+.1f} MiB" for one in resident]
        bench.print_row("Resident size, from 2,000 to 20,000 image sizes", *cells, "")


def report(title: str, rounds: bench.Rounds) -> None:
    ours, theirs = ([sample["ms"] for sample in rounds[engine]] for engine in ENGINES)
    medians = [f"{statistics.median(times):.1f} ms" for times in (ours, theirs)]
    bench.print_row(
        title, *medians, bench.spread([a / b for a, b in zip(ours, theirs, strict=True)])
    )


SECTIONS = "loop lengths decoder neighbour images".split()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"default: {' '.join(SECTIONS)}")
    parser.add_argument("--build", type=Path, default=Path("build"), help="Tenon's build folder")
    parser.add_argument("--rounds", type=int, default=7)
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(SECTIONS):
        parser.error(f"there is no section {unknown.pop()!r}; choose from {', '.join(SECTIONS)}")
    bench.print_row("Measure", "Tenon", "ORT", "Tenon / ORT")
    bench.print_row("---", *["---:"] * 3)
    with tempfile.TemporaryDirectory() as scratch:
        suite = Suite(arguments.build.resolve(), max(arguments.rounds, 1), Path(scratch))
        for section in arguments.sections or SECTIONS:
            getattr(suite, section)()


if __name__ == "__main__":
    main()
