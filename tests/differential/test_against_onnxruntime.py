"""Runs generated nodes on Tenon and on ONNX Runtime, and compares the answers.

TENON_BIN names the `tenon` command. TENON_DIFFERENTIAL_SEED and TENON_DIFFERENTIAL_CASES (for each
operator) widen the search, and TENON_DIFFERENTIAL_USE names other backends than `portable onednn`.
"""

import json
import os
import re
import zlib
from collections import defaultdict
from pathlib import Path

import decoder_nodes  # noqa: F401 (these modules register their generators)
import fusion_nodes  # noqa: F401
import layer_nodes  # noqa: F401
import math_nodes  # noqa: F401
import movement_nodes  # noqa: F401
import numpy as np
import onnx
import onnxruntime
import pytest
import qlinear_nodes  # noqa: F401
import quantised_nodes  # noqa: F401
from cases import BACKENDS, failures_among, verify
from draw import GENERATORS, Draw, Node
from onnx import helper, numpy_helper
from onnxruntime.capi import onnxruntime_pybind11_state as peer

SEED = int(os.environ.get("TENON_DIFFERENTIAL_SEED", "1"))
CASES = int(os.environ.get("TENON_DIFFERENTIAL_CASES", "16"))
# ONNX Runtime lacks kernels for many types and opsets, so some draws have no answer to compare.
ATTEMPTS = 8 * CASES
# ONNX does not say what these make of NaN or infinity, and ONNX Runtime's answer is an accident of
# its kernels. The contract tests hold the other backends to portable's answer for them.
UNSPECIFIED = re.compile(
    "Arg|Attention|DFT|STFT|GRU|LSTM|RNN|Hardmax|LRN|Max.*Pool|ReduceLogSumExp|ReduceMax|ReduceMin"
    "|Resize|Upsample|TopK|Unique|Quantize|Cast"
)
PEER_REFUSALS = (
    peer.NotImplemented,
    peer.InvalidGraph,
    peer.InvalidArgument,
    peer.Fail,
    peer.RuntimeException,
)


def make_awkward(d: Draw, node: Node) -> None:
    """Gives the first input ties, and where ONNX Runtime is a fair judge, NaNs and infinities."""
    x = node.inputs[0]
    if x is None or x.dtype.kind != "f" or x.size == 0 or node.constant_scalars:
        return
    x = np.array(x.round(), x.dtype)
    for special in () if UNSPECIFIED.search(d.op) else (np.inf, -np.inf, np.nan):
        if d.chance(0.7):
            x.flat[d.int(0, x.size - 1)] = special
    node.inputs = [x, *node.inputs[1:]]


def build_model(d: Draw, node: Node) -> tuple[onnx.ModelProto, dict[str, np.ndarray]]:
    """Some inputs become initialisers, so that folding and constant operands are tried too."""
    given = {f"x{i}": np.asarray(x) for i, x in enumerate(node.inputs) if x is not None}
    names = [f"x{i}" if x is not None else "" for i, x in enumerate(node.inputs)]
    while not names[-1]:
        names.pop()
    feeds = {name: x for name, x in given.items() if d.chance(0.9 if name == "x0" else 0.5)}
    feeds = {name: x for name, x in feeds.items() if x.ndim > 0 or not node.constant_scalars}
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


def tolerance(node: Node, outputs: list[np.ndarray]) -> dict[str, float]:
    """Integers are exact, but for `steps`. The absolute part allows for sums that cancel."""
    if node.steps and outputs[0].dtype.kind != "f":
        return {"same_answer": (node.steps + 0.01) / max(np.abs(outputs[0].astype(int)).max(), 1)}
    floats = [x for x in outputs if x.dtype.kind == "f"]
    largest = max((float(np.abs(x[np.isfinite(x)]).max(initial=0)) for x in floats), default=0)
    share = 2e-3 if any(x.dtype == np.float16 for x in floats) else 2e-5
    return {"rtol": share, "atol": share * min(max(largest, 1), 50)}


def write_case(folder: Path, node, model, feeds, outputs) -> None:
    data = folder / "test_data_set_0"
    data.mkdir(parents=True)
    onnx.save(model, folder / "model.onnx")
    (folder / "data.json").write_text(json.dumps(tolerance(node, outputs)))
    for kind, arrays in (("input", feeds.values()), ("output", outputs)):
        for i, array in enumerate(arrays):
            onnx.save_tensor(numpy_helper.from_array(array), data / f"{kind}_{i}.pb")


def write_cases(root: Path, op: str) -> None:
    generator, written = GENERATORS[op], 0
    for attempt in range(ATTEMPTS):
        rng = np.random.default_rng([SEED, zlib.crc32(op.encode()), attempt])
        d = Draw(rng, op, int(rng.integers(generator.since, generator.until + 1)))
        node = generator.make(d)
        if written % 4 == 3:
            make_awkward(d, node)
        model, feeds = build_model(d, node)
        if (outputs := peer_answer(model, feeds)) is not None:
            write_case(root / f"{op}-{attempt}-opset{d.opset}", node, model, feeds, outputs)
            written += 1
        if written == CASES:
            return


@pytest.fixture(scope="module")
def generated_cases(request, tmp_path_factory) -> Path:
    root = tmp_path_factory.mktemp("cases")
    items = [item for item in request.session.items if item.module is request.module]
    for op in {item.callspec.params["op"] for item in items}:
        write_cases(root, op)
    return root


@pytest.fixture(scope="module", params=BACKENDS)
def verdicts(request, generated_cases) -> dict[str, list[dict]]:
    """One `tenon verify` over the cases of every selected operator."""
    by_operator = defaultdict(list)
    setting = "portable.fractional_corners=whole"
    for case in verify(generated_cases, request.param, "--set", setting):
        by_operator[case["name"].split("-")[0]].append(case)
    return by_operator


@pytest.mark.parametrize("op", sorted(GENERATORS))
def test_generated_nodes_match_onnx_runtime(op, verdicts):
    cases = verdicts[op]
    assert not failures_among(cases), failures_among(cases)
    assert len(cases) == CASES, "ONNX Runtime refuses too many of the generated nodes"
