"""A model's latency on an isolated backend, as a ratio to the same backend in process."""

import argparse
import json
import statistics
import subprocess
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--backend", default="onednn")
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=8)
    parser.add_argument("--runs", type=int, default=30)
    arguments = parser.parse_args()

    results: dict[str, list[dict[str, float]]] = {"none": [], "process": []}
    with tempfile.TemporaryDirectory() as scratch:
        config = Path(scratch, "deploy.json")
        for number in range(arguments.rounds):
            # Each goes first in turn, so that drift in the machine's speed favours neither.
            for isolation in sorted(results, reverse=number % 2 == 1):
                section = {arguments.backend: {"isolation": isolation}}
                config.write_text(json.dumps({"use": [arguments.backend], "backends": section}))
                command = [
                    str(arguments.build / "bin/tenon"),
                    "bench",
                    str(arguments.model),
                    f"--config={config}",
                    f"--threads={arguments.threads}",
                    f"--runs={arguments.runs}",
                    "--json",
                ]
                output = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
                results[isolation].append(json.loads(output))

    print(f"{'':10}{'in process':>12}{'isolated':>12}{'ratio':>8}")
    for key in ("median_ms", "min_ms", "load_ms", "first_ms"):
        here, apart = ([result[key] for result in results[mode]] for mode in ("none", "process"))
        ratio = statistics.median(b / a for a, b in zip(here, apart, strict=True))
        print(
            f"{key:10}{statistics.median(here):12.2f}{statistics.median(apart):12.2f}{ratio:8.3f}"
        )


if __name__ == "__main__":
    main()
