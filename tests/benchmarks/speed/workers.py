"""One engine in a process of its own, which is stopped while another is being timed."""

import multiprocessing
import os
import re
import signal
import statistics
import sys
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import engines
import samples
from samples import Array, Feed, Runner

#: Milliseconds or mebibytes by name, and outputs to compare between engines.
Sample = tuple[dict[str, float], list[Array]]

_ROUND_SECONDS = 0.1


def resident_mib(field: str) -> float:
    found = re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())
    assert found
    return int(found[1]) / 1024


def _milliseconds_since(start: float) -> float:
    return (time.perf_counter() - start) * 1e3


class Engine:
    """What a worker can be asked to do."""

    run: Runner

    def __init__(self, name: str, build: Path) -> None:
        self.loader = engines.loader(name, build)

    def load(self, file: Path, threads: int, fixed: Feed | None = None) -> None:
        shapes = {name: array.shape for name, array in (fixed or {}).items()}
        self.run = self.loader(file, threads, shapes or None)

    def latency(self, feed: Feed) -> Sample:
        """The median of a short round, after a run that warms the caches."""
        outputs = [output.copy() for output in self.run(feed)]
        times: list[float] = []
        while sum(times) < _ROUND_SECONDS * 1e3:
            start = time.perf_counter()
            self.run(feed)
            times.append(_milliseconds_since(start))
        return {"ms": statistics.median(times)}, outputs

    def every_latency(self, feed: Feed, seconds: float) -> list[float]:
        """Of runs back to back for this long, after one that warms the caches."""
        self.run(feed)
        times: list[float] = []
        end = time.perf_counter() + seconds
        while (start := time.perf_counter()) < end:
            self.run(feed)
            times.append(_milliseconds_since(start))
        return times

    def first_result(self, file: Path, threads: int, feed: Feed) -> Sample:
        Path("/proc/self/clear_refs").write_text("5")  # resets the peak
        before, start = resident_mib("VmRSS"), time.perf_counter()
        self.load(file, threads)
        outputs = self.run(feed)
        elapsed = _milliseconds_since(start)
        return {"ms": elapsed, "MiB": resident_mib("VmHWM") - before}, outputs

    def first_result_if_able(self, file: Path, threads: int, feed: Feed) -> Sample | None:
        try:
            return self.first_result(file, threads, feed)
        except RuntimeError as error:
            print(f"{file.parent.name}: {str(error).strip().splitlines()[-1]}", file=sys.stderr)
            return None

    def each_once(self, feeds: list[Feed]) -> Sample:
        start = time.perf_counter()
        for feed in feeds:
            outputs = self.run(feed)
        return {"ms": _milliseconds_since(start)}, outputs

    def decode(self, file: Path, threads: int, tokens: int) -> Sample:
        loading = time.perf_counter()
        self.load(file, threads)
        start = time.perf_counter()
        *_, (_, outputs) = samples.decode(self.run, tokens)
        return {
            "ms": _milliseconds_since(start),
            "with load": _milliseconds_since(loading),
        }, outputs


def _serve(connection: Connection, name: str, build: Path) -> None:
    engine = Engine(name, build)
    while True:
        job, arguments = connection.recv()
        connection.send(job(engine, *arguments))


class Worker:
    """A context manager."""

    def __init__(self, name: str, build: Path) -> None:
        context = multiprocessing.get_context("spawn")
        self.name = name
        self.connection, theirs = context.Pipe()
        self.process = context.Process(target=_serve, args=(theirs, name, build))
        self.process.start()
        theirs.close()
        self.call(_nothing)

    def call(self, job: Callable[..., Any], *arguments: Any) -> Any:
        """Runs a method of Engine. Idle threads spin, so the process is stopped between calls."""
        self.start(job, *arguments)
        return self.finish()

    def start(self, job: Callable[..., Any], *arguments: Any) -> None:
        """The first half of a call, so that several processes can work at once."""
        assert self.process.pid is not None
        os.kill(self.process.pid, signal.SIGCONT)
        try:
            self.connection.send((job, arguments))
        except ConnectionError:
            raise SystemExit(f"{self.name} failed") from None

    def finish(self) -> Any:
        assert self.process.pid is not None
        try:
            result = self.connection.recv()
        except (EOFError, ConnectionError):
            raise SystemExit(f"{self.name} failed") from None
        os.kill(self.process.pid, signal.SIGSTOP)
        return result

    def __enter__(self) -> "Worker":
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.join()


def _nothing(_: Engine) -> None:
    """Returns once the engine has been imported."""
