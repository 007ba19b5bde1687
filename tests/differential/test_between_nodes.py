"""Runs ONNX's operator tests again, with nodes before every input and after every output.

In ONNX's own cases each tensor is at the model's border, so they cannot show a fault in how a
backend holds the values inside a region. TENON_ONNX_TESTS names their folder.
"""

import os
from pathlib import Path

import onnx
import pytest
from cases import BACKENDS, failures_among, verify
from onnx import TensorProto, helper

PASSING = Path(__file__).parents[1] / "plugins/portable/conformance/passing.txt"
# No operator moves elements that are smaller than a byte.
PACKED = {getattr(TensorProto, name) for name in ("INT4", "UINT4", "FLOAT4E2M1", "INT2", "UINT2")}


def copying_nodes(
    value: onnx.ValueInfoProto, source: str, target: str, opset: int
) -> list[onnx.NodeProto]:
    """Nodes that no rewrite removes. A backend with strided views gets every second element."""
    tensor = value.type.tensor_type
    wide, pair, axes, index = (f"{target}/{name}" for name in ("wide", "pair", "axes", "index"))
    if tensor.elem_type in PACKED:
        return [
            helper.make_node("Cast", [source], [wide], to=TensorProto.FLOAT),
            helper.make_node("Cast", [wide], [target], to=tensor.elem_type),
        ]
    last = len(tensor.shape.dim)

    def constant(name: str, shape: list[int], number: int) -> onnx.NodeProto:
        numbers = helper.make_tensor(name, TensorProto.INT64, shape, [number])
        return helper.make_node("Constant", [], [name], value=numbers)

    return [
        constant(axes, [1], last),
        constant(index, [], 1),
        helper.make_node("Unsqueeze", [source, axes], [wide])
        if opset >= 13
        else helper.make_node("Unsqueeze", [source], [wide], axes=[last]),
        helper.make_node("Concat", [wide, wide], [pair], axis=last),
        helper.make_node("Gather", [pair, index], [target], axis=last),
    ]


def surround(model: onnx.ModelProto) -> None:
    if not any(each.domain in ("", "ai.onnx") for each in model.opset_import):
        model.opset_import.append(helper.make_opsetid("", 21))
    imported = next(each for each in model.opset_import if each.domain in ("", "ai.onnx"))
    # Not is still at its first version, where the copying nodes are older than Tenon reads.
    opset = imported.version = 7 if imported.version == 1 else imported.version
    graph, before, after = model.graph, [], []
    for value in graph.input:
        if value.type.tensor_type.HasField("shape"):
            inner, value.name = value.name, f"{value.name}/given"
            before += copying_nodes(value, value.name, inner, opset)
    for value in graph.output:
        if value.type.tensor_type.HasField("shape"):
            inner, value.name = value.name, f"{value.name}/read"
            after += copying_nodes(value, inner, value.name, opset)
    nodes = [*before, *graph.node, *after]
    graph.ClearField("node")
    graph.node.extend(nodes)


@pytest.fixture(scope="module")
def surrounded_cases(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = os.environ.get("TENON_ONNX_TESTS")
    if not folder:
        assert os.environ.get("CI") != "true", "TENON_ONNX_TESTS is not set"
        pytest.skip("TENON_ONNX_TESTS is not set")
    names = {line for line in PASSING.read_text().splitlines() if not line.startswith("#")}
    root = tmp_path_factory.mktemp("surrounded")
    for file in Path(folder).resolve().rglob("model.onnx"):
        if file.parent.name not in names:
            continue
        model = onnx.load(file)
        surround(model)
        case = root / file.parent.name
        case.mkdir()
        onnx.save(model, case / "model.onnx")
        for data in file.parent.iterdir():
            if data != file:
                (case / data.name).symlink_to(data)
    assert {case.name for case in root.iterdir()} == names - {""}
    return root


@pytest.mark.parametrize("backends", BACKENDS)
def test_operators_give_the_same_answers_inside_a_region(
    surrounded_cases: Path, backends: str
) -> None:
    failures = failures_among(verify(surrounded_cases, backends))
    assert not failures, failures
