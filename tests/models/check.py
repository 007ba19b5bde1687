"""Runs the exported models with `tenon run --config`, and compares them with ONNX Runtime."""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from samples import Array, Feed, decode
from stepwise import CutModel
from zoo import ENTRIES, SAME_ANSWER, Entry, cache_dir, entry_named

DECODED_TOKENS = 20
PRODUCTS = ("Conv", "Gemm", "MatMul")
WHOLLY_ON_ONEDNN = ("resnet18", "minilm")


class Mismatch(Exception):
    pass


@dataclass
class Tenon:
    """The command, bound to one model and to a config that names one backend."""

    command: Path
    model: Path
    backend: str

    def _call(self, job: str, scratch: Path, arguments: list[str]) -> Any:
        config = scratch / "deploy.json"
        config.write_text(json.dumps({"use": [self.backend]}))
        line = [self.command, job, self.model, "--config", config, "--json", *arguments]
        done = subprocess.run(list(map(str, line)), capture_output=True, text=True, check=False)
        if done.returncode != 0:
            raise Mismatch(f"exit status {done.returncode}: {done.stderr.strip()}")
        return json.loads(done.stdout)

    def run(self, feed: Feed) -> list[Array]:
        with tempfile.TemporaryDirectory() as name:
            scratch = Path(name)
            arguments = ["--output-dir", str(scratch / "out")]
            for index, (key, value) in enumerate(feed.items()):
                np.save(scratch / f"{index}.npy", value)
                arguments += ["--input", f"{key}={scratch / f'{index}.npy'}"]
            report = self._call("run", scratch, arguments)
            served = {backend["id"] for backend in report["backends"]}
            if served - {"portable"} != {self.backend} - {"portable"}:
                raise Mismatch(f"it ran on {sorted(served)}")
            return [np.load(scratch / f"out/output_{i}.npy") for i in range(len(report["outputs"]))]

    def explain(self, feed: Feed) -> Any:
        shapes = [f"--shape={key}={'x'.join(map(str, value.shape))}" for key, value in feed.items()]
        with tempfile.TemporaryDirectory() as name:
            return self._call("explain", Path(name), shapes)


def tensors(data_set: Path, kind: str) -> Feed:
    count = len(list(data_set.glob(f"{kind}_*.pb")))
    protos = [onnx.load_tensor(data_set / f"{kind}_{i}.pb") for i in range(count)]
    return {proto.name: onnx.numpy_helper.to_array(proto) for proto in protos}


def worst_error(actual: list[Array], expected: list[Array], tolerance: float) -> float:
    """The largest difference as a share of its output's largest magnitude."""
    if len(actual) != len(expected):
        raise Mismatch(f"there are {len(actual)} outputs, not {len(expected)}")
    worst = 0.0
    for index, (got, want) in enumerate(zip(actual, expected, strict=True)):
        if (got.dtype, got.shape) != (want.dtype, want.shape):
            raise Mismatch(
                f"output {index} is {got.dtype} {got.shape}, not {want.dtype} {want.shape}"
            )
        error = float(np.abs(got.astype(float) - want).max() / np.abs(want).max())
        if not error <= tolerance:  # so that a NaN fails too
            raise Mismatch(f"output {index} is off by {error:.1e}, over {tolerance:.0e}")
        worst = max(worst, error)
    return worst


def check_data_sets(tenon: Tenon, entry: Entry) -> str:
    errors = []
    for data_set in sorted(tenon.model.parent.glob("test_data_set_*")):
        expected = list(tensors(data_set, "output").values())
        feed = tensors(data_set, "input")
        actual = tenon.run(feed)
        if entry.form.endswith("int8") and entry.network == "minilm":
            real = feed["attention_mask"] != 0
            actual, expected = [actual[0][real]], [expected[0][real]]
        errors.append(worst_error(actual, expected, entry.tolerance))
    return f"{max(errors):.1e} over {len(errors)} data set{'s' * (len(errors) != 1)}"


def check_stepwise(tenon: Tenon) -> str:
    worst = 0.0
    with tempfile.TemporaryDirectory() as name:
        on_cut = replace(tenon, model=Path(name) / "cut.onnx")
        cut = CutModel(tenon.model, on_cut.model)
        for data_set in sorted(tenon.model.parent.glob("test_data_set_*")):
            feed, expected = cut.case(tensors(data_set, "input"))
            worst = max(worst, worst_error(on_cut.run(feed), expected, SAME_ANSWER))
    return f"{worst:.1e} between its {len(cut.cuts)} roundings"


def check_decoding(tenon: Tenon, entry: Entry) -> str:
    session = onnxruntime.InferenceSession(tenon.model)
    reference = list(decode(lambda feed: list(session.run(None, feed)), DECODED_TOKENS))
    worst = 0.0
    for step, (feed, actual) in enumerate(decode(tenon.run, DECODED_TOKENS)):
        expected_feed, expected = reference[step]
        if not np.array_equal(feed["input_ids"], expected_feed["input_ids"]):
            raise Mismatch(f"token {step} differs")
        worst = max(worst, worst_error(actual, expected, entry.tolerance))
    return f"{worst:.1e} over {DECODED_TOKENS} decoded tokens"


def check_placement(tenon: Tenon) -> str:
    report = tenon.explain(tensors(tenon.model.parent / "test_data_set_0", "input"))
    products = [node for node in report["nodes"] if node["op"] in PRODUCTS]
    elsewhere = [node["name"] for node in products if node["backend"] != tenon.backend]
    if elsewhere or not products:
        raise Mismatch(f"of {len(products)} products, these run elsewhere: {elsewhere}")
    return f"has all {len(products)} convolutions and matrix products"


def checks(tenon: Tenon, entry: Entry) -> Iterator[Callable[[], str]]:
    yield partial(
        check_decoding if entry.network == "distilgpt2" else check_data_sets, tenon, entry
    )
    if entry.form.endswith(("int8", "qdq")) and entry.network != "lstm":
        yield partial(check_stepwise, tenon)
    if tenon.backend == "onednn" and entry.name in WHOLLY_ON_ONEDNN:
        yield partial(check_placement, tenon)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", type=entry_named, help="default: all of them")
    parser.add_argument("--tenon", type=Path, default=Path("build/bin/tenon"))
    parser.add_argument("--backend", action="append", help="default: onednn, then portable")
    arguments = parser.parse_args()
    onnxruntime.set_default_logger_severity(3)  # a cut model has hundreds of unused weights
    passed = failed = 0
    for entry in arguments.models or ENTRIES.values():
        for backend in arguments.backend or ["onednn", "portable"]:
            tenon = Tenon(arguments.tenon, cache_dir() / entry.name / "model.onnx", backend)
            if not tenon.model.exists():
                sys.exit(f"{tenon.model} is missing; run tests/models/export.py {entry.name}")
            for check in checks(tenon, entry):
                try:
                    verdict = f"ok      {check()}"
                    passed += 1
                except Mismatch as mismatch:
                    verdict = f"FAILED  {mismatch}"
                    failed += 1
                print(f"{entry.name:28} {backend:9} {verdict}", flush=True)
    print(f"{passed} passed, {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
