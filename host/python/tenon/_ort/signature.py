"""What a session takes and gives, in ONNX Runtime's terms."""

import functools
import importlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._arrays import dtype_numbered
from .._module import Module
from .._reports import InvalidArgumentError, logger
from .._types import TensorInfo
from .settings import SessionOptions
from .values import OrtValue, onnx_name, tensor_type


@dataclass(frozen=True)
class NodeArg:
    name: str
    #: As ONNX spells it: "tensor(float)".
    type: str
    shape: list[int | str | None] = field(hash=False)


class _LateNodeArg(NodeArg):
    """Finds its shape only when that is read, since most callers want the name alone."""

    _find_shape: Callable[[], list[int | str | None]]

    def __init__(self, declared: NodeArg, find_shape: Callable[[], list[int | str | None]]) -> None:
        vars(self).update(name=declared.name, type=declared.type, _find_shape=find_shape)

    def __eq__(self, other: object) -> bool:
        """A dataclass equals only its own class."""
        return other == NodeArg(self.name, self.type, self.shape)

    __hash__ = NodeArg.__hash__

    def __getattr__(self, name: str) -> Any:
        if name != "shape":
            raise AttributeError(name)
        return vars(self).setdefault(name, self._find_shape())


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


def copies(arguments: list[NodeArg]) -> list[NodeArg]:
    """Callers edit the shapes that they are given."""
    return [NodeArg(one.name, one.type, list(one.shape)) for one in arguments]


def _node_arg(info: TensorInfo, content: tuple[str, str | None, bool] | None) -> NodeArg:
    element, key, optional = content or ("", None, False)
    is_container = info.dtype in ("sequence", "map")
    spelled = f"tensor({onnx_name(element if is_container else info.dtype)})"
    if key is not None:
        spelled = f"map({key},{spelled})"
    if info.dtype == "sequence":
        spelled = f"seq({spelled})"
    return NodeArg(info.name, f"optional({spelled})" if optional else spelled, info.shape or [])


def _inferred_outputs(source: str | bytes) -> dict[str, NodeArg]:
    """By ONNX's own shape inference, as in ONNX Runtime. Empty where the onnx package is absent."""
    try:
        onnx = importlib.import_module("onnx")
        if isinstance(source, str):
            model = onnx.load(source, "protobuf", load_external_data=False)
        else:
            model = onnx.load_from_string(source)
        outputs = onnx.shape_inference.infer_shapes(model).graph.output
    except Exception as error:  # the model runs all the same, and may be a .tenon program
        logger.debug("the shapes of the outputs are not inferred: %r", error)
        return {}
    inferred = {}
    for output in outputs:
        tensor = output.type.tensor_type
        if tensor.elem_type:
            shape = [_inferred_size(axis) for axis in tensor.shape.dim]
            spelled = tensor_type(dtype_numbered(tensor.elem_type))
            inferred[output.name] = NodeArg(output.name, spelled, shape)
    return inferred


def _inferred_size(axis: Any) -> int | str | None:
    if axis.HasField("dim_value"):
        return int(axis.dim_value)
    return None if axis.dim_param.startswith("unk__") else axis.dim_param or None


class Signature:
    def __init__(self, module: Module, options: SessionOptions, source: str | bytes) -> None:
        meta, details = module.meta, module._handle.details()
        contents = details["contents"]
        self.metadata = ModelMetadata(*details["metadata"])
        self.initializers = [_node_arg(TensorInfo(*row), None) for row in details["initializers"]]
        self.inputs = [_node_arg(info, contents.get(info.name)) for info in meta.inputs]
        self.outputs = [_node_arg(info, contents.get(info.name)) for info in meta.outputs]
        self.feedable = dict.fromkeys(one.name for one in self.inputs + self.initializers)
        self.positions = {one.name: position for position, one in enumerate(self.outputs)}
        #: The input, the axis and the size of each free dimension that the options fix.
        self.fixed_sizes: list[tuple[str, int, int]] = []
        self._fixed_names: dict[int | str | None, int] = {}
        self._fix_sizes(options, details["denotations"])
        self._source = source
        self._scalars = [info.name for info in meta.inputs if info.shape == []]
        self._shapeless = {info.name for info in meta.outputs if info.shape is None}

    @functools.cached_property
    def _inferred(self) -> dict[str, NodeArg]:
        return _inferred_outputs(self._source)

    def described_outputs(self) -> list[NodeArg]:
        """With the sizes that the model leaves out, which can be slow to find."""
        given = [size for one in self.inputs for size in one.shape if isinstance(size, str)]
        given += [size for size in self._fixed_names if isinstance(size, str)]

        def is_settled(size: int | str | None) -> bool:
            words = size.split() if isinstance(size, str) else []
            return isinstance(size, int) or any(name == size or name in words for name in given)

        def shape_of(one: NodeArg, *, infers: bool) -> list[int | str | None]:
            found = self._inferred.get(one.name, one) if infers else one
            return [self._fixed_names.get(size, size) for size in found.shape]

        def described(one: NodeArg) -> NodeArg:
            if one.name in self._shapeless:
                spelled = self._inferred.get(one.name, one).type
                return NodeArg(one.name, spelled, shape_of(one, infers=True))
            if all(map(is_settled, one.shape)):
                return NodeArg(one.name, one.type, shape_of(one, infers=False))
            return _LateNodeArg(one, functools.partial(shape_of, one, infers=True))

        return [described(one) for one in self.outputs]

    def with_scalars(self, feed: Mapping[str, Any]) -> dict[str, Any] | None:
        """ONNX Runtime takes an array of one element for a scalar. None if the feed has none."""
        scalars = {
            name: np.reshape(feed[name], ())
            for name in self._scalars
            if isinstance(feed.get(name), np.ndarray) and feed[name].ndim and feed[name].size == 1
        }
        return {**feed, **scalars} if scalars else None

    def _fix_sizes(self, options: SessionOptions, denotations: dict[str, list[str]]) -> None:
        for one in self.inputs:
            meanings = dict(enumerate(denotations.get(one.name, [])))
            for axis, declared in enumerate(one.shape):
                size = options._sizes_by_denotation.get(meanings.get(axis, "").upper())
                if isinstance(declared, str):
                    size = options._sizes_by_name.get(declared, size)
                if size is None or size == declared:
                    continue
                if isinstance(declared, int):
                    raise InvalidArgumentError(
                        f'axis {axis} of input "{one.name}" has the size {declared}, '
                        f"and cannot be overridden with {size}"
                    )
                one.shape[axis] = size
                self.fixed_sizes.append((one.name, axis, size))
                if declared is not None:
                    self._fixed_names[declared] = size

    def check_fixed_sizes(self, feed: Mapping[str, Any]) -> None:
        for name, axis, size in self.fixed_sizes:
            value: Any = feed.get(name)
            shape = np.shape(value._held_value if isinstance(value, OrtValue) else value)
            if axis < len(shape) and shape[axis] != size:
                raise InvalidArgumentError(
                    f'axis {axis} of input "{name}" has the size {shape[axis]}, '
                    f"but the session's options fix it at {size}"
                )

    def positions_of(self, names: Any) -> list[int]:
        if isinstance(names, str):
            raise InvalidArgumentError(f"output_names must be a list, such as [{names!r}]")
        try:
            return [self.positions[name] for name in names]
        except KeyError as error:
            raise InvalidArgumentError(
                f"the model has no output {error}; its outputs are {list(self.positions)}"
            ) from None
