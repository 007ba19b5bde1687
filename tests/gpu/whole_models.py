"""Checks and profiles whole models on the vulkan backend, with Python's own library alone.

It takes the models of kinds.py that have been exported, and says which have not.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import kinds
import zoo

#: The most nodes that a region on the CPU may have, before or after the device's.
SMALL_REGION = 16
VALIDATION = "--set=vulkan.validation=true"


class Mismatch(Exception):
    pass


@dataclass
class Model:
    tenon: Path
    entry: zoo.Entry
    flags: list[str]

    @property
    def folder(self) -> Path:
        return zoo.cache_dir() / self.entry.name

    def call(self, *arguments: object, backend: str = "vulkan") -> Any:
        line = [self.tenon, *arguments, "--json", f"--use={backend}", *self.flags]
        done = subprocess.run(list(map(str, line)), capture_output=True, text=True, check=False)
        # These warnings mean that the device did not do all that `explain` gives it.
        if not done.stdout or "without this backend" in done.stderr or "layer rep" in done.stderr:
            raise Mismatch(f"exit status {done.returncode}: {done.stderr.strip()}")
        return json.loads(done.stdout)

    def call_on_inputs(self, job: str, *arguments: object, backend: str = "vulkan") -> Any:
        files = sorted(self.folder.glob("test_data_set_0/input_*.pb"))
        inputs = [f"--input={tensor_name(file)}={file}" for file in files]
        return self.call(job, self.folder / "model.onnx", *inputs, *arguments, backend=backend)


def tensor_name(file: Path) -> str:
    """Of a TensorProto that export.py wrote: numbers, then the name as field 8."""
    data = file.read_bytes()
    at = 0
    while data[at] != 8 << 3 | 2:
        at += 1
        while data[at] >= 0x80:
            at += 1
        at += 1
    return data[at + 2 : at + 2 + data[at + 1]].decode()


def check_regions(model: Model) -> str:
    report = model.call_on_inputs("explain")
    backends = [region["backend"] for region in report["regions"]]
    on_cpu = [
        sum(node["region"] == index for node in report["nodes"])
        for index, backend in enumerate(backends)
        if backend != "vulkan"
    ]
    if backends.count("vulkan") != 1 or len(on_cpu) > 2 or max(on_cpu, default=0) > SMALL_REGION:
        left = {node["op"] for node in report["nodes"] if node["backend"] not in (None, "vulkan")}
        raise Mismatch(f"{len(backends)} regions; the CPU has {', '.join(sorted(left))}")
    return f"one region, and {sum(on_cpu)} nodes on the CPU"


def check_answer(model: Model) -> str:
    # Where a rounding that goes the other way spreads, each node is given the reference's inputs.
    if model.entry.tolerance != zoo.SAME_ANSWER:
        report = model.call_on_inputs("compare", VALIDATION)
        if wrong := [each for each in report["divergences"] if each["alone"]]:
            raise Mismatch(f"{len(wrong)} matches depart; {wrong[0]['node']}: {wrong[0]['detail']}")
        return f"each of {report['matches']} matches agrees with portable"
    with tempfile.TemporaryDirectory() as case:
        for name in ("model.onnx", "test_data_set_0"):
            Path(case, name).symlink_to(model.folder / name)
        (result,) = model.call("verify", case, "--same-answer", VALIDATION)["cases"]
    if result["verdict"] != "passed":
        raise Mismatch(result["reason"])
    return "the same answer as ONNX Runtime"


def measure(model: Model, reports: Path) -> str:
    ours = model.call_on_inputs("bench", "--profile")
    (reports / f"{model.entry.name}.json").write_text(json.dumps(ours, indent=1))
    ratio = ours["median_ms"] / model.call_on_inputs("bench", backend="onednn")["median_ms"]
    return f"{ours['median_ms']:.1f} ms, {ratio:.2f} of onednn's time"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help="default: all that have been exported")
    parser.add_argument("--tenon", type=Path, default=Path("build/bin/tenon"))
    parser.add_argument("--set", action="append", default=[], metavar="ID.KEY=VALUE")
    parser.add_argument("--only", action="append", choices=["regions", "answer", "time"])
    parser.add_argument("--reports", type=Path, default=Path("build/gpu"), help="for the profiles")
    arguments = parser.parse_args()
    if unknown := set(arguments.models) - set(kinds.ENTRIES):
        parser.error(f"there is no {', '.join(unknown)}; there are {', '.join(kinds.ENTRIES)}")
    arguments.reports.mkdir(parents=True, exist_ok=True)
    checks = {
        "regions": check_regions,
        "answer": check_answer,
        "time": lambda model: measure(model, arguments.reports),
    }
    failed = 0
    for name in arguments.models or kinds.ENTRIES:
        model = Model(arguments.tenon, kinds.ENTRIES[name], [f"--set={s}" for s in arguments.set])
        if not model.folder.exists():
            print(f"{name:30} absent  `./build.sh gpu-models` exports it")
            failed += bool(arguments.models)
            continue
        for kind in arguments.only or checks:
            try:
                verdict = f"ok      {checks[kind](model)}"
            except Mismatch as mismatch:
                verdict = f"FAILED  {mismatch}"
                failed += 1
            print(f"{name:30} {verdict}", flush=True)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
