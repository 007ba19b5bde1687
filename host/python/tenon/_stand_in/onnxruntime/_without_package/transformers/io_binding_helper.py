import importlib
from typing import Any

import numpy as np
from tenon import InferenceSession, InvalidArgumentError, NodeArg
from tenon._arrays import dtype_numbered, number_of
from tenon._ort.values import onnx_name

_NAMES = "bool uint8 int8 uint16 int16 uint32 int32 uint64 int64 float16 float32 float64 bfloat16"
_BY_ONNX_TYPE = {f"tensor({onnx_name(name)})": name for name in _NAMES.split()}
_BFLOAT16 = 16


def _name_of(ort_type: str) -> str:
    if ort_type not in _BY_ONNX_TYPE:
        raise InvalidArgumentError(f"{ort_type} is not a tensor of numbers")
    return _BY_ONNX_TYPE[ort_type]


def _type_named(name: str, arguments: list[NodeArg]) -> str:
    for argument in arguments:
        if argument.name == name:
            return argument.type
    raise InvalidArgumentError(f"{name!r} is not among {[one.name for one in arguments]}")


def _map_types(session: InferenceSession, convert: Any) -> dict[str, Any]:
    return {one.name: convert(one.type) for one in session.get_inputs() + session.get_outputs()}


class TypeHelper:
    """Converts among ONNX's, NumPy's and PyTorch's names for element types."""

    @staticmethod
    def get_input_type(ort_session: InferenceSession, name: str) -> str:
        return _type_named(name, ort_session.get_inputs())

    @staticmethod
    def get_output_type(ort_session: InferenceSession, name: str) -> str:
        return _type_named(name, ort_session.get_outputs())

    @staticmethod
    def ort_type_to_onnx_type(ort_type: str) -> int:
        name = _name_of(ort_type)
        return _BFLOAT16 if name == "bfloat16" else number_of(np.dtype(name))

    @staticmethod
    def ort_type_to_numpy_type(ort_type: str) -> Any:
        return dtype_numbered(TypeHelper.ort_type_to_onnx_type(ort_type)).type

    @staticmethod
    def ort_type_to_torch_type(ort_type: str) -> Any:
        return getattr(importlib.import_module("torch"), _name_of(ort_type))

    @staticmethod
    def numpy_type_to_torch_type(numpy_type: Any) -> Any:
        return getattr(importlib.import_module("torch"), np.dtype(numpy_type).name)

    @staticmethod
    def torch_type_to_numpy_type(torch_type: Any) -> Any:
        name = onnx_name(str(torch_type).removeprefix("torch."))
        return TypeHelper.ort_type_to_numpy_type(f"tensor({name})")

    @staticmethod
    def get_io_onnx_type_map(ort_session: InferenceSession) -> dict[str, int]:
        return _map_types(ort_session, TypeHelper.ort_type_to_onnx_type)

    @staticmethod
    def get_io_numpy_type_map(ort_session: InferenceSession) -> dict[str, Any]:
        return _map_types(ort_session, TypeHelper.ort_type_to_numpy_type)

    @staticmethod
    def get_io_torch_type_map(ort_session: InferenceSession) -> dict[str, Any]:
        return _map_types(ort_session, TypeHelper.ort_type_to_torch_type)
