"""Runs the command with its flags: `commands.py TENON PLUGIN_FOLDER`.

Each report must still have every key of commands.json, with a value of the same type.
"""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

HERE = Path(__file__).parent
COMMANDS = [
    "backends",
    "config check",
    "config show models/encoder.onnx --method forward",
    "inspect models/offline.tenon",
    "inspect models/encoder.onnx",
    "select absent.tenon models/offline.tenon",
    "run models/offline.tenon --input x=models/long.x.npy --output-dir OUT --trace OUT/trace.json",
    "run models/both.tenon --method encode --replan --random-inputs --shape x=1x3x16 --threads 1",
    "run models/convnet.onnx --input models/image.x.npy --output-dir OUT --output-format pb",
    "bench models/convnet.tenon --runs 2 --warmup 1 --prefer onednn",
    "explain models/encoder.onnx --name other --html OUT/page.html",
    "compare models/convnet.onnx --use onednn --set onednn.threads=1",
    "compile models/encoder.onnx -o OUT/new.tenon --shape x=1x4x16 --use portable --no-fallback",
]
VULKAN_OPTIONS = "allow_software deadline_ms device memory_limit_mb precision validation"


def keys(value: object, path: str = "") -> Iterator[str]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from keys(inner, f"{path}.{key}")
    elif isinstance(value, list):
        for inner in value:
            yield from keys(inner, f"{path}[]")
    elif value is not None:
        yield f"{path}: {'number' if type(value) in (int, float) else type(value).__name__}"


def report(command: str) -> list[str]:
    common = ["--config", "deploy.json", "--plugin-dir", sys.argv[2], "--json"]
    with tempfile.TemporaryDirectory() as out:
        words = [sys.argv[1], *(word.replace("OUT", out) for word in command.split()), *common]
        done = subprocess.run(words, cwd=HERE, stdout=subprocess.PIPE, check=True)
    # vulkan may be left out of a build, and a node's reasons and parts are up to the backends.
    varying = [".vulkan", ".declined.", ".parts[]"]
    varying += [f".options.{key}." for key in VULKAN_OPTIONS.split()]
    found = set(keys(json.loads(done.stdout)))
    return sorted(key for key in found if not any(part in key for part in varying))


if __name__ == "__main__":
    recorded = json.loads((HERE / "commands.json").read_text())
    lost = {command: set(recorded[command]) - set(report(command)) for command in COMMANDS}
    sys.exit("\n".join(f"{command}: lost {gone}" for command, gone in lost.items() if gone) or 0)
