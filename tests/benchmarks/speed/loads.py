"""Latency on CPUs that other work shares, at each engine's default settings."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from samples import Array, Feed
from workers import Engine, Worker

_PERIOD_US = 100_000


@dataclass(frozen=True)
class Load:
    title: str
    busy_loops: int = 0
    processes: int = 1
    #: In CPUs; 0 for none.
    quota: float = 0


LOADS = {
    "idle": Load("idle"),
    "busy": Load("beside two busy loops", busy_loops=2),
    "three": Load("three such processes", processes=3),
    "heavy": Load("three processes and four busy loops", busy_loops=4, processes=3),
    "quota": Load("a quota of one CPU", quota=1),
}


@contextmanager
def two_cpus() -> Iterator[None]:
    """Processes that start meanwhile share two CPUs, so that a load weighs alike on any machine."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(before)[:2])
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


@contextmanager
def _busy_loop() -> Iterator[None]:
    # It ends by itself if this process is killed.
    script = "while kill -0 $PPID; do i=0; while [ $i -lt 99999 ]; do i=$((i + 1)); done; done"
    with subprocess.Popen(["sh", "-c", script]) as loop:
        try:
            yield
        finally:
            loop.kill()


@contextmanager
def _group_with_quota(cpus: float) -> Iterator[Path]:
    """A new control group, of either version. Raises OSError where none may be made."""
    root = Path("/sys/fs/cgroup")
    unified = (root / "cgroup.controllers").exists()
    group = (root if unified else root / "cpu") / f"tenon-bench-{os.getpid()}"
    group.mkdir()
    try:
        quota = round(cpus * _PERIOD_US)
        if unified:
            (group / "cpu.max").write_text(f"{quota} {_PERIOD_US}")
        else:
            (group / "cpu.cfs_period_us").write_text(str(_PERIOD_US))
            (group / "cpu.cfs_quota_us").write_text(str(quota))
        yield group
    finally:
        group.rmdir()


class Crowd:
    """For each engine, as many processes as a load needs. A context manager."""

    def __init__(self, engines: list[str], build: Path, processes: int, quota: float) -> None:
        with ExitStack() as stack:
            group = stack.enter_context(_group_with_quota(quota)) if quota else None
            self.workers = {
                engine: [stack.enter_context(Worker(engine, build)) for _ in range(processes)]
                for engine in engines
            }
            if group:
                for worker in self._all():
                    (group / "cgroup.procs").write_text(str(worker.process.pid))
            self._stack = stack.pop_all()

    def _all(self) -> list[Worker]:
        return [worker for workers in self.workers.values() for worker in workers]

    def load(self, file: Path, feed: Feed) -> list[list[Array]]:
        """Returns each process's outputs."""
        for worker in self._all():
            worker.start(Engine.first_result, file, 0, feed)
        return [worker.finish()[1] for worker in self._all()]

    def times(self, load: Load, feed: Feed, rounds: int, seconds: float) -> dict[str, Array]:
        """The milliseconds of every run, over rounds in which the engines take turns."""
        times: dict[str, list[float]] = {engine: [] for engine in self.workers}
        with ExitStack() as stack:
            for _ in range(load.busy_loops):
                stack.enter_context(_busy_loop())
            for _ in range(rounds):
                for engine, workers in self.workers.items():
                    for worker in workers[: load.processes]:
                        worker.start(Engine.every_latency, feed, seconds)
                    for worker in workers[: load.processes]:
                        times[engine] += worker.finish()
        return {engine: np.array(taken) for engine, taken in times.items()}

    def __enter__(self) -> "Crowd":
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()
