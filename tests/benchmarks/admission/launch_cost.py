"""What 50 more manifests add to a launch of `tenon run`, with warm verdicts.

Needs a release build with tests: python3 tests/benchmarks/admission/launch_cost.py [BUILD_DIR]
"""

import json
import os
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
        times: dict[str, list[float]] = {name: [] for name in commands}
        for _ in range(1 + ROUNDS):
            for name, command in commands.items():
                start = time.perf_counter()
                subprocess.run(command, env=environment, check=True, stdout=subprocess.DEVNULL)
                times[name].append((time.perf_counter() - start) * 1000)

    print(f"{'manifests added':36}{'cold ms':>9}{'warm ms':>9}{'added ms':>10}")
    for name, (cold, *warm) in times.items():
        added = statistics.median(a - b for a, b in zip(warm, times["none"][1:], strict=True))
        print(f"{name:36}{cold:9.1f}{statistics.median(warm):9.1f}{added:10.1f}")


if __name__ == "__main__":
    main()
