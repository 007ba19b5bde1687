"""Times Tenon beside ONNX Runtime and OpenVINO, and prints the table of docs/performance.md."""

import argparse
import importlib
import importlib.metadata
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[2] / "models"))

import deployed
import numpy as np
import zoo
from loads import LOADS, Crowd, Load, two_cpus
from samples import Array, Feed
from workers import Engine, Sample, Worker

LATENCY_MODELS = ["resnet18", "resnet50", "mobilenetv2", "vit-b16", "minilm"]
LOAD_MODELS = ["resnet50", "minilm"]
SHARED_MODELS = ["digits", "mobilenetv2", "minilm"]
TENON = "onednn"
PEERS = ["onnxruntime", "openvino"]

#: Each engine's figures, a round at a time. Tenon comes first.
Rounds = dict[str, list[dict[str, float]]]


def model_file(name: str) -> Path:
    if name == "digits":
        return Path(__file__).resolve().parents[3] / "packaging" / "demo" / "digits.onnx"
    file = zoo.cache_dir() / name / "model.onnx"
    if not file.exists():
        importlib.import_module("export").ensure(zoo.ENTRIES[name])
    return file


def feed_for(model: str, batch: int = 1, tokens: int = 128) -> Feed:
    generator = np.random.default_rng(1)
    if model == "digits":
        return {"image": generator.random((batch, 1, 8, 8), dtype=np.float32)}
    if model != "minilm":
        return {"input": generator.standard_normal((batch, 3, 224, 224), dtype=np.float32)}
    ids = generator.integers(2000, 20000, (batch, tokens))
    return {
        "input_ids": ids,
        "attention_mask": np.ones_like(ids),
        "token_type_ids": np.zeros_like(ids),
    }


def require_same(engine: str, outputs: list[Array], expected: list[Array]) -> None:
    for actual, wanted in zip(outputs, expected, strict=True):
        error = np.abs(actual - wanted).max() / np.abs(wanted).max()
        if not error <= zoo.SAME_ANSWER:
            raise SystemExit(f"{engine} is {error:.1e} away from {PEERS[0]}")


def alternate(engines: list[str], count: int, measure: Callable[[str], Sample]) -> Rounds:
    """Rounds in which the engines take turns, and each must give ONNX Runtime's answer."""
    rounds: Rounds = {engine: [] for engine in engines}
    for index in range(count):
        turn = index % len(engines)
        taken = {engine: measure(engine) for engine in engines[turn:] + engines[:turn]}
        for engine, (figures, outputs) in taken.items():
            rounds[engine].append(figures)
            require_same(engine, outputs, taken.get(PEERS[0], taken[engine])[1])
    return rounds


def spread(ratios: list[float]) -> str:
    """The median, and the quartiles."""
    low, middle, high = np.quantile(ratios, [0.25, 0.5, 0.75])
    return f"{middle:.2f} ({low:.2f}-{high:.2f})"


def print_row(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def report(title: str, rounds: Rounds, figure: str = "ms") -> list[float]:
    """Prints a row, and returns the median ratio to each peer."""
    series = [[sample[figure] for sample in samples] for samples in rounds.values()]
    unit = "MiB" if figure == "MiB" else "ms"
    ratios = [[a / b for a, b in zip(series[0], peer, strict=True)] for peer in series[1:]]
    medians = [f"{statistics.median(values):.1f} {unit}" for values in series]
    print_row(title, *medians, *map(spread, ratios))
    return [statistics.median(values) for values in ratios]


@dataclass
class Suite:
    """Each of SECTIONS is a method."""

    build: Path
    rounds: int
    models: list[str]
    scratch: Path
    loads: list[str]

    def _chosen(self, models: list[str]) -> Iterator[str]:
        return (model for model in models if not self.models or model in self.models)

    def _steady(self, files: dict[str, Path], threads: int, feed: Feed, count: int) -> Rounds:
        """A key is an engine, and may go on after a space."""
        with ExitStack() as stack:
            workers = {
                key: stack.enter_context(Worker(key.split()[0], self.build)) for key in files
            }
            for key, worker in workers.items():
                worker.call(Engine.load, files[key], threads, feed)
            return alternate(list(files), count, lambda k: workers[k].call(Engine.latency, feed))

    def _fresh(self, measure: Callable[[Worker], Sample]) -> Rounds:
        """Each sample in a new process."""

        def in_new_process(engine: str) -> Sample:
            with Worker(engine, self.build) as worker:
                return measure(worker)

        return alternate([TENON, *PEERS], max(3, self.rounds // 3), in_new_process)

    def _latencies(self, title: str, threads: int, batch: int) -> None:
        ratios = []
        for model in self._chosen(LATENCY_MODELS):
            files = dict.fromkeys([TENON, *PEERS], model_file(model))
            count = self.rounds if batch == 1 else max(3, self.rounds // 3)
            rounds = self._steady(files, threads, feed_for(model, batch), count)
            ratios.append(report(f"{model}, {title}", rounds))
        if ratios:
            means = [f"**{statistics.geometric_mean(c):.2f}**" for c in zip(*ratios, strict=True)]
            print_row(f"**Geometric mean, {title}**", "", "", "", *means)

    def latency(self) -> None:
        self._latencies("batch 1", 2, 1)

    def one_thread(self) -> None:
        self._latencies("1 thread", 1, 1)

    def batch(self) -> None:
        self._latencies("batch 8", 2, 8)

    def deployed(self) -> None:
        """A table of its own."""
        files = {model: model_file(model) for model in self._chosen(deployed.MODELS)}
        for model in files:
            model_file(zoo.ENTRIES[model].network)
        deployed.print_table(files, [TENON, *PEERS], self.build, max(3, self.rounds // 2))

    def _first_result(self, model: str, file_for_tenon: Path) -> Rounds:
        def measure(worker: Worker) -> Sample:
            file = file_for_tenon if worker.name == TENON else model_file(model)
            sample: Sample = worker.call(Engine.first_result, file, 2, feed_for(model))
            return sample

        return self._fresh(measure)

    def load(self) -> None:
        for model in self._chosen(LOAD_MODELS):
            rounds = self._first_result(model, model_file(model))
            report(f"{model}, load to first result", rounds)
            report(f"{model}, peak memory added", rounds, "MiB")

    def compiled(self) -> None:
        for model in self._chosen(LOAD_MODELS):
            program = self.scratch / f"{model}.tenon"
            # Packed weights are for one build of a plugin, and the package has its own.
            tenon = self.build / "package" / "tenon" / "bin" / "tenon"
            command = [str(tenon), "compile", str(model_file(model))]
            command += ["-o", str(program), "--use", TENON, "--threads", "2"]
            for name, array in feed_for(model).items():
                command += ["--shape", f"{name}={'x'.join(map(str, array.shape))}"]
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
            report(f"{model}, load from `.tenon`", self._first_result(model, program))

    def lengths(self) -> None:
        order = np.random.default_rng(1).permutation(200) + 5
        feeds = [feed_for("minilm", tokens=int(length)) for length in order]

        def measure(worker: Worker) -> Sample:
            worker.call(Engine.first_result, model_file("minilm"), 2, feed_for("minilm", tokens=4))
            sample: Sample = worker.call(Engine.each_once, feeds)
            return sample

        report("minilm, 200 new lengths", self._fresh(measure))

    def decode(self) -> None:
        file = model_file("distilgpt2")
        rounds = self._fresh(lambda worker: worker.call(Engine.decode, file, 2, 20))
        report("distilgpt2, first 20 tokens", rounds)
        report("distilgpt2, the same with its load", rounds, "with load")

    def portable(self) -> None:
        for model in self._chosen(["resnet18", "minilm"]):
            files = dict.fromkeys(["portable", *PEERS], model_file(model))
            rounds = self._steady(files, 2, feed_for(model), self.rounds)
            report(f"{model}, `portable` alone", rounds)

    def split(self) -> None:
        """Products, which onednn takes, in turn with Atan, which it leaves to portable."""
        onnx = importlib.import_module("onnx")
        rows, size, layers = 2048, 192, 12
        weights = np.random.default_rng(1).standard_normal((size, size), np.float32) / size**0.5
        files = {}
        for operators in (["MatMul", "Atan"], ["MatMul"], ["Atan"]):
            chain = operators * layers
            nodes = [
                onnx.helper.make_node(op, [f"v{i}"] + ["w"] * (op == "MatMul"), [f"v{i + 1}"])
                for i, op in enumerate(chain)
            ]
            ends = [
                [onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [rows, size])]
                for name in ("v0", f"v{len(chain)}")
            ]
            constants = [onnx.numpy_helper.from_array(weights, "w")]
            file = self.scratch / f"{'-'.join(operators)}.onnx"
            graph = onnx.helper.make_graph(nodes, "chain", *ends, constants)
            opsets = [onnx.helper.make_opsetid("", 17)]
            onnx.save(onnx.helper.make_model(graph, opset_imports=opsets, ir_version=9), file)
            files[f"{TENON} {file.stem}"] = file
        feed = {"v0": np.random.default_rng(2).standard_normal((rows, size), np.float32)}
        rounds = self._steady(files, 2, feed, self.rounds).values()
        ratios = [both["ms"] / (a["ms"] + b["ms"]) for both, a, b in zip(*rounds, strict=True)]
        print(f"\nA split model / the sum of its parts: {spread(ratios)}")

    def _shared_rows(self, crowd: Crowd, loads: list[Load]) -> None:
        for model in self._chosen(SHARED_MODELS):
            feed = feed_for(model)
            outputs = crowd.load(model_file(model), feed)
            require_same(TENON, outputs[0], outputs[-1])
            for load in loads:
                seconds = 0.3 if model == "digits" else 1.0
                ours, theirs = crowd.times(load, feed, max(1, self.rounds // 3), seconds).values()
                cells = [f"{model}, {load.title}"]
                for figure in (_mean, _p99):
                    a, b = figure(ours), figure(theirs)
                    cells += [f"{a:.3g} ms", f"{b:.3g} ms", f"{a / b:.2f}"]
                print_row(*cells)

    def shared(self) -> None:
        """A table of its own, with means and tails: a median hides stalls."""
        print()
        figures = ("Tenon", "ORT", "Tenon / ORT")
        print_row("Load", *(f"{kind}: {name}" for kind in ("Mean", "p99") for name in figures))
        print_row("---", *["---:"] * 6)
        chosen = [LOADS[name] for name in self.loads or LOADS]
        for quota in sorted({load.quota for load in chosen}):
            loads = [load for load in chosen if load.quota == quota]
            processes = max(load.processes for load in loads)
            with two_cpus():
                try:
                    crowd = Crowd([TENON, PEERS[0]], self.build, processes, quota)
                except OSError as error:
                    print(f"\nNot measured: {loads[0].title} needs a control group: {error}")
                    continue
                with crowd:
                    self._shared_rows(crowd, loads)


def _mean(times: Array) -> float:
    return float(times.mean())


def _p99(times: Array) -> float:
    return float(np.quantile(times, 0.99))


SECTIONS = (
    "latency one_thread batch load compiled lengths decode portable split deployed shared".split()
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"default: {' '.join(SECTIONS)}")
    parser.add_argument("--build", type=Path, default=Path("build"), help="Tenon's build folder")
    parser.add_argument("--rounds", type=int, default=15, help="slow rows take a third as many")
    models = [*LATENCY_MODELS, "digits", *deployed.MODELS]
    parser.add_argument("--model", action="append", default=[], choices=models)
    parser.add_argument("--load", action="append", default=[], choices=LOADS, help="for `shared`")
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(SECTIONS):
        parser.error(f"there is no section {unknown.pop()!r}; choose from {', '.join(SECTIONS)}")
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")

    print(", ".join(f"{peer} {importlib.metadata.version(peer)}" for peer in PEERS), end="\n\n")
    print_row("Measure", "Tenon", "ORT", "OpenVINO", "Tenon / ORT", "Tenon / OpenVINO")
    print_row("---", *["---:"] * 5)
    with tempfile.TemporaryDirectory() as scratch:
        build = arguments.build.resolve()
        suite = Suite(build, arguments.rounds, arguments.model, Path(scratch), arguments.load)
        for section in arguments.sections or SECTIONS:
            getattr(suite, section)()


if __name__ == "__main__":
    main()
