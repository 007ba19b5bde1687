"""What 50 more manifests add to a launch of `tenon run`, with warm verdicts.

Needs a release build with tests: python3 tests/benchmarks/admission/launch_cost.py [BUILD_DIR]
"""

import json
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[3]
MANIFESTS = 50
ROUNDS = 60


def manifest(name: str, version: int = 1, available: bool = True) -> dict[str, Any]:
    def text_option(default: str) -> dict[str, str]:
        return {"type": "string", "stage": "open", "default": default}

    return {
        "manifest_version": 1,
        "id": name,
        "version": f"{version}.0.0",
        "library": "libplugin.so",
        "abi": 1,
        "options": {
            "fault": text_option("" if available else "fail@is_available"),
            "only_op": text_option("none"),
        },
    }


# By the manifest's index. "none" is the launch that the others are compared with.
SCENES: dict[str, Callable[[int], dict[str, Any]] | None] = {
    "none": None,
    "10 ids of 5 versions; 3 serve": lambda i: manifest(f"b{i // 5}", i % 5, available=i < 15),
    "50 ids; none is available": lambda i: manifest(f"b{i}", available=False),
    "50 ids; all are loaded and opened": lambda i: manifest(f"b{i}"),
}


def time_launch(command: list[str], environment: dict[str, str]) -> tuple[float, float]:
    """Wall and CPU milliseconds. On a busy machine only the second means much."""

    def now() -> tuple[float, float]:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.perf_counter(), usage.ru_utime + usage.ru_stime

    before = now()
    subprocess.run(command, env=environment, check=True, stdout=subprocess.DEVNULL)
    after = now()
    return (after[0] - before[0]) * 1000, (after[1] - before[1]) * 1000


def main() -> None:
    build = Path(sys.argv[1] if len(sys.argv) > 1 else ROOT / "build").resolve()
    with tempfile.TemporaryDirectory() as scratch:
        commands = {}
        for number, (name, describe) in enumerate(SCENES.items()):
            folder = Path(scratch, str(number))
            folder.mkdir()
            for index in range(MANIFESTS):
                if describe is not None:
                    plugin = folder / str(index)
                    plugin.mkdir()
                    shutil.copy(build / "fixtures/trial/libtrial.so", plugin / "libplugin.so")
                    (plugin / "plugin.json").write_text(json.dumps(describe(index)))
            commands[name] = [
                str(build / "bin/tenon"),
                "run",
                str(ROOT / "packaging/demo/digits.onnx"),
                "--random-inputs",
                "--threads=1",
                f"--plugin-dir={folder}",
            ]
        environment = {**os.environ, "XDG_CACHE_HOME": str(Path(scratch, "cache"))}
        launches: dict[str, list[tuple[float, float]]] = {name: [] for name in commands}
        for _ in range(1 + ROUNDS):
            for name, command in commands.items():
                launches[name].append(time_launch(command, environment))

    print(f"{'manifests added':36}{'cold ms':>9}{'warm ms':>9}{'added':>9}{'added CPU':>11}")
    for name, (cold, *warm) in launches.items():
        pairs = list(zip(warm, launches["none"][1:], strict=True))
        wall, cpu = (statistics.median(a[i] - b[i] for a, b in pairs) for i in (0, 1))
        typical = statistics.median(launch[0] for launch in warm)
        print(f"{name:36}{cold[0]:9.1f}{typical:9.1f}{wall:9.1f}{cpu:11.1f}")


if __name__ == "__main__":
    main()
