"""Runs each library's job on ONNX Runtime and on Tenon, compares the results, and times both.

A time is that of the whole process, start-up included: the median of rounds that alternate.
"""

import argparse
import os
import pickle
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from jobs import JOBS

HERE = Path(__file__).parent
LAUNCHERS = {"ONNX Runtime": [], "Tenon": ["-m", "tenon.as_onnxruntime"]}
NO_TELEMETRY = {"ORT_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}


class Failure(Exception):
    pass


def python(*arguments: str | Path, **variables: str) -> None:
    environment = os.environ | NO_TELEMETRY | variables
    done = subprocess.run([sys.executable, *arguments], env=environment, capture_output=True)
    if done.returncode != 0:
        raise Failure(f"exit {done.returncode}\n{done.stderr.decode(errors='replace')[-2000:]}")


def run(name: str, engine: str) -> tuple[Any, float]:
    with tempfile.NamedTemporaryFile() as file:
        began = time.perf_counter()
        python(*LAUNCHERS[engine], HERE / "jobs.py", name, file.name, HF_HUB_OFFLINE="1")
        seconds = time.perf_counter() - began
        result, has_native, has_tenon = pickle.load(file)
    if (has_native, has_tenon) != (engine != "Tenon", engine == "Tenon"):
        raise Failure(f"the run on {engine} loaded ONNX Runtime: {has_native}; Tenon: {has_tenon}")
    return result, seconds


def difference(ours: Any, theirs: Any) -> float:
    """The worst among float arrays, as a share of the largest magnitude. All else must be equal."""
    if isinstance(theirs, list | tuple) and len(ours) == len(theirs):
        return float(np.max([0, *map(difference, ours, theirs)]))
    if isinstance(theirs, np.ndarray) and theirs.dtype.kind == "f" and ours.shape == theirs.shape:
        return float(abs(ours - theirs).max() / (abs(theirs).max() or 1))
    if not np.array_equal(ours, theirs):
        raise Failure(f"Tenon gave {ours!r:.300}, and ONNX Runtime {theirs!r:.300}")
    return 0.0


def report(name: str, rounds: int) -> str:
    python(HERE / "assets.py", *JOBS[name].assets)
    runs = [[run(name, engine) for engine in LAUNCHERS] for _ in range(rounds)]
    worst = np.max([difference(ours[0], theirs[0]) for theirs, ours in runs])
    if not worst <= JOBS[name].tolerance:
        raise Failure(f"the results differ by {worst:.1e}; {JOBS[name].tolerance:.0e} is allowed")
    theirs, ours = (statistics.median(one[1] for one in side) for side in zip(*runs, strict=True))
    return f"{worst:10.1e} {theirs:14.2f} {ours:9.2f} {ours / theirs:6.2f}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="JOB", help=f"of {', '.join(JOBS)}")
    parser.add_argument("--rounds", type=int, default=3, help="runs on each engine (default: 3)")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(JOBS):
        parser.error(f"there is no job {', '.join(sorted(unknown))}")
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    failures = 0
    print(f"{'Job':20} Difference ONNX Runtime s   Tenon s  Ratio", flush=True)
    for name in arguments.names or JOBS:
        try:
            print(f"{name:20} {report(name, arguments.rounds)}", flush=True)
        except Failure as failure:
            failures += 1
            print(f"{name:20} FAILED: {failure}", flush=True)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
