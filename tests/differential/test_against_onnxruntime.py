"""Runs generated nodes on Tenon and on ONNX Runtime, and compares the answers.

TENON_BIN names the `tenon` command. TENON_DIFFERENTIAL_SEED and TENON_DIFFERENTIAL_CASES (for each
operator) widen the search, and TENON_DIFFERENTIAL_USE names other backends than `portable`.
"""

import json
import os
import subprocess
import zlib
from collections import defaultdict
from pathlib import Path

import fusion_nodes  # noqa: F401 (these five register their generators)
import layer_nodes  # noqa: F401
import math_nodes  # noqa: F401
import movement_nodes  # noqa: F401
import numpy as np
import onnx
import onnxruntime
import pytest
import quantised_nodes  # noqa: F401
from draw import GENERATORS, Draw, Node
from onnx import helper, numpy_helper
from onnxruntime.capi import onnxruntime_pybind11_state as peer

SEED = int(os.environ.get("TENON_DIFFERENTIAL_SEED", "1"))
CASES = int(os.environ.get("TENON_DIFFERENTIAL_CASES", "16"))
BACKENDS = os.environ.get("TENON_DIFFERENTIAL_USE", "portable")
# ONNX Runtime lacks kernels for many types and opsets, so some draws have no answer to compare.
ATTEMPTS = 8 * CASES
PEER_REFUSALS = (
    peer.NotImplemented,
    peer.InvalidGraph,
    peer.InvalidArgument,
    peer.Fail,
    peer.RuntimeException,
)


def build_model(d: Draw, node: Node) -> tuple[onnx.ModelProto, dict[str, np.ndarray]]:
    """Some inputs become initialisers, so that folding and constant operands are tried too."""
    given = {f"x{i}": np.asarray(x) for i, x in enumerate(node.inputs) if x is not None}
    names = [f"x{i}" if x is not None else "" for i, x in enumerate(node.inputs)]
    while not names[-1]:
        names.pop()
    feeds = {name: x for name, x in given.items() if d.chance(0.9 if name == "x0" else 0.5)}
    outputs = ["" if i in node.omitted_outputs else f"y{i}" for i in range(node.outputs)]
    domain, _, op = d.op.split("+")[0].rpartition(".")
    graph = helper.make_graph(
        [helper.make_node(op, names, outputs, domain=domain, **node.attributes)],
        d.op,
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in feeds.items()
        ],
        [helper.make_empty_tensor_value_info(name) for name in outputs if name],
        [numpy_helper.from_array(x, name) for name, x in given.items() if name not in feeds],
    )
    opsets = [helper.make_opsetid("", d.opset)]
    if domain:
        opsets.append(helper.make_opsetid(domain, 1))
    return helper.make_model(graph, opset_imports=opsets, ir_version=10), feeds


def peer_answer(model: onnx.ModelProto, feeds: dict[str, np.ndarray]) -> list[np.ndarray] | None:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    try:
        session = onnxruntime.InferenceSession(
            model.SerializeToString(), options, ["CPUExecutionProvider"], enable_fallback=False
        )
        return session.run(None, feeds)
    except PEER_REFUSALS:
        return None


def tolerance(outputs: list[np.ndarray]) -> dict[str, float]:
    """Integers are compared exactly. The absolute part allows for sums that cancel."""
    floats = [x for x in outputs if x.dtype.kind == "f"]
    largest = max((float(np.abs(x[np.isfinite(x)]).max(initial=0)) for x in floats), default=0)
    share = 2e-3 if any(x.dtype == np.float16 for x in floats) else 2e-5
    return {"rtol": share, "atol": share * min(max(largest, 1), 50)}


def write_case(folder: Path, model, feeds, outputs) -> None:
    data = folder / "test_data_set_0"
    data.mkdir(parents=True)
    onnx.save(model, folder / "model.onnx")
    (folder / "data.json").write_text(json.dumps(tolerance(outputs)))
    for kind, arrays in (("input", feeds.values()), ("output", outputs)):
        for i, array in enumerate(arrays):
            onnx.save_tensor(numpy_helper.from_array(array), data / f"{kind}_{i}.pb")


def write_cases(root: Path, op: str) -> None:
    generator, written = GENERATORS[op], 0
    for attempt in range(ATTEMPTS):
        rng = np.random.default_rng([SEED, zlib.crc32(op.encode()), attempt])
        d = Draw(rng, op, int(rng.integers(generator.since, generator.until + 1)))
        model, feeds = build_model(d, generator.make(d))
        if (outputs := peer_answer(model, feeds)) is not None:
            write_case(root / f"{op}-{attempt}-opset{d.opset}", model, feeds, outputs)
            written += 1
        if written == CASES:
            return


@pytest.fixture(scope="module")
def verdicts(request, tmp_path_factory) -> dict[str, list[dict]]:
    """One `tenon verify` over the cases of every selected operator."""
    tenon = os.environ.get("TENON_BIN") or pytest.fail("set TENON_BIN to the tenon command")
    onnxruntime.disable_telemetry_events()
    root = tmp_path_factory.mktemp("cases")
    for item in request.session.items:
        if item.module is request.module:
            write_cases(root, item.callspec.params["op"])
    command = [tenon, "verify", str(root), "--json", "--use", BACKENDS]
    command += ["--set", "portable.fractional_corners=whole"]
    finished = subprocess.run(command, capture_output=True, text=True, check=False)
    assert finished.returncode in (0, 1) and finished.stdout, finished.stderr
    by_operator = defaultdict(list)
    for case in json.loads(finished.stdout)["cases"]:
        by_operator[case["name"].split("-")[0]].append(case)
    return by_operator


@pytest.mark.parametrize("op", sorted(GENERATORS))
def test_generated_nodes_match_onnx_runtime(op, verdicts):
    cases = verdicts[op]
    failures = [f"{c['path']}: {c['reason']}" for c in cases if c["verdict"] != "passed"]
    assert not failures, "\n".join(failures)
    assert len(cases) == CASES, "ONNX Runtime refuses too many of the generated nodes"
