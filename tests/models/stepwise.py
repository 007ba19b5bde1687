"""Cuts a quantised model at each rounding, so that two runtimes can be compared closely.

Every quantiser reads ONNX Runtime's own value, and so rounds as it does. What Tenon computed for
that value becomes an output.
"""

from pathlib import Path

import onnx
import onnxruntime
from samples import Array, Feed

QUANTISERS = ("QuantizeLinear", "DynamicQuantizeLinear")


def _given(name: str) -> str:
    return f"{name}:given"


def _float_value(name: str) -> onnx.ValueInfoProto:
    return onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None)


class CutModel:
    def __init__(self, source: Path, target: Path) -> None:
        model = onnx.load(source)
        graph = model.graph
        rounded = {node.input[0] for node in graph.node if node.op_type in QUANTISERS}
        self.cuts = [name for node in graph.node for name in node.output if name in rounded]
        graph.output.extend(map(_float_value, self.cuts))
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        self._session = onnxruntime.InferenceSession(model.SerializeToString(), options)

        for node in graph.node:
            node.input[:] = [_given(name) if name in self.cuts else name for name in node.input]
        graph.input.extend(_float_value(_given(name)) for name in self.cuts)
        onnx.save(model, target)

    def case(self, feed: Feed) -> tuple[Feed, list[Array]]:
        """The cut model's inputs and expected outputs, for these inputs of the whole one."""
        expected = self._session.run(None, feed)
        values = zip(map(_given, self.cuts), expected[-len(self.cuts) :], strict=True)
        return feed | dict(values), expected
