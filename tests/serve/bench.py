"""Measures `tenon serve` beside Triton on ONNX Runtime, with perf_analyzer on loopback."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import CHECKOUT, TENON, Site
from peers import Measurement, measure, triton_serving

sys.path.append(str(CHECKOUT / "tests/models"))
from zoo import cache_dir  # noqa: E402

SHAPES = {
    "resnet18": ["input:1,3,224,224"],
    "minilm": [f"{name}:1,128" for name in ("input_ids", "attention_mask", "token_type_ids")],
}


def median_of(measurements: tuple[Measurement, ...]) -> Measurement:
    return Measurement(*map(statistics.median, zip(*measurements, strict=True)))


def compare(site: Site, name: str, arguments: argparse.Namespace) -> None:
    """Triton gets both ways to use the cores, and its better figure of each kind counts."""
    cores = len(os.sched_getaffinity(0))
    layouts = {
        f"{name}-{count}": (cache_dir() / name / "model.onnx", count) for count in {1, cores}
    }
    flags = [word for shape in SHAPES[name] for word in ("--shape", shape)]
    with triton_serving(site.folder / name, layouts, cores) as port:
        servers = [(site.port, name), *((port, layout) for layout in layouts)]
        for count in arguments.clients:
            rounds = [
                [measure(*server, count, flags, arguments.seconds) for server in servers]
                for _ in range(arguments.rounds)
            ]
            ours, *theirs = map(median_of, zip(*rounds, strict=True))
            most = max(each.throughput for each in theirs)
            p99 = min(each.p99_ms for each in theirs)
            print(
                f"| {name} | {count} | {ours.throughput:.0f} | {most:.0f} | "
                f"{ours.throughput / most:.2f} | {ours.p99_ms:.1f} | {p99:.1f} |",
                flush=True,
            )


def overhead(site: Site, seconds: float) -> None:
    command = [TENON, "bench", site.config["models"]["digits"]["path"], "--json"]
    run_ms = json.loads(subprocess.check_output(command))["median_ms"]
    served = measure(site.port, "digits", 1, ["--shape", "image:1,1,8,8"], seconds)
    print(
        f"digits: a run takes {run_ms:.3f} ms, "
        f"and a request {served.p50_ms:.3f} ms (p99 {served.p99_ms:.3f})"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="*", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--clients", nargs="+", type=int, default=[1, 4, 16])
    parser.add_argument("--seconds", type=float, default=5, help="for each measurement")
    parser.add_argument("--rounds", type=int, default=3, help="in which the servers take turns")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        site = Site(Path(folder))
        site.config = {
            "server": {},
            "models": {"digits": {"path": str(CHECKOUT / "packaging/demo/digits.onnx")}},
        }
        for name in arguments.models:
            site.config["models"][name] = {"path": str(cache_dir() / name / "model.onnx")}
        try:
            site.start()
            overhead(site, min(arguments.seconds, 2))
            print("| Model | Clients | Tenon, /s | Triton, /s | Ratio | Tenon p99 | Triton p99 |")
            print("|---" * 7 + "|")
            for name in arguments.models:
                compare(site, name, arguments)
        finally:
            site.close()


if __name__ == "__main__":
    main()
