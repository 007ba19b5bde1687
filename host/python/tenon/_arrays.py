"""The conversions that take a copy. The extension calls these for what it cannot borrow."""

import importlib
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._reports import InvalidArgumentError, UnsupportedError

Array = NDArray[Any]

# The types that NumPy gets from ml_dtypes: ONNX's number, to their name there and their bits.
_EXTENDED = {
    16: ("bfloat16", 16),
    17: ("float8_e4m3fn", 8),
    18: ("float8_e4m3fnuz", 8),
    19: ("float8_e5m2", 8),
    20: ("float8_e5m2fnuz", 8),
    21: ("uint4", 4),
    22: ("int4", 4),
    23: ("float4_e2m1fn", 4),
    24: ("float8_e8m0fnu", 8),
    25: ("uint2", 2),
    26: ("int2", 2),
}
_NUMBERS = {name: number for number, (name, _) in _EXTENDED.items()}
_STRING = 8
_NUMPYS_OWN = dict(zip((1, 2, 3, 4, 5, 6, 7, 9, 10, 11, 12, 13), "fBbHhiq?edIQ", strict=True))
_PLAIN = {np.dtype(code).name for code in _NUMPYS_OWN.values()}
_ALL_NUMBERS = {np.dtype(code).name: number for number, code in _NUMPYS_OWN.items()} | _NUMBERS
_DLPACK_CPU = 1


def _shifts(bits: int) -> Array:
    return np.arange(0, 8, bits, dtype=np.uint8)


def pack(array: Array, bits: int) -> Array:
    raw = array.reshape(-1).view(np.uint8)
    if bits >= 8:
        return raw
    rows = np.pad(raw & (2**bits - 1), (0, -raw.size % (8 // bits))).reshape(-1, 8 // bits)
    packed: Array = np.bitwise_or.reduce(rows << _shifts(bits), axis=1)
    return packed


def dtype_numbered(number: int) -> np.dtype[Any]:
    """NumPy's type for one of ONNX's element types."""
    if number == _STRING:
        return np.dtype(object)
    if number in _NUMPYS_OWN:
        return np.dtype(np.dtype(_NUMPYS_OWN[number]).name)
    if number not in _EXTENDED:
        raise UnsupportedError(f"Tenon has no element type numbered {number}")
    name = _EXTENDED[number][0]
    try:
        dtype: np.dtype[Any] = np.dtype(getattr(importlib.import_module("ml_dtypes"), name))
    except (ImportError, AttributeError) as error:
        raise UnsupportedError(f"NumPy has no {name}; pip install --upgrade ml_dtypes") from error
    return dtype


def number_of(dtype: np.dtype[Any]) -> int:
    """ONNX's number for one of NumPy's types."""
    if dtype.kind in "OSTU":
        return _STRING
    if dtype.name not in _ALL_NUMBERS:
        raise InvalidArgumentError(f"ONNX has no element type for {dtype.name}")
    return _ALL_NUMBERS[dtype.name]


def bits_of(dtype: np.dtype[Any]) -> int:
    """Of an element as ONNX packs it."""
    return _EXTENDED[_NUMBERS[dtype.name]][1] if dtype.name in _NUMBERS else dtype.itemsize * 8


def is_output_buffer(array: Array) -> bool:
    """Whether a run can write straight into it."""
    return array.dtype.isbuiltin == 1 and array.dtype.kind in "biuf" and array.flags.carray


def from_texts(texts: list[str], shape: list[int]) -> Array:
    return np.array(texts, object).reshape(shape)


def from_packed(raw: Array, number: int, shape: list[int]) -> Array:
    dtype, bits = dtype_numbered(number), _EXTENDED[number][1]
    if bits < 8:
        raw = ((raw[:, None] >> _shifts(bits)) & (2**bits - 1)).reshape(-1)[: math.prod(shape)]
    array: Array = raw.view(dtype).reshape(shape)
    return array


def _as_array(value: Any, expected: str) -> Array:
    if isinstance(value, np.ndarray | np.generic):
        return np.asarray(value)
    if hasattr(value, "__dlpack_device__"):
        if value.__dlpack_device__()[0] != _DLPACK_CPU:
            raise ValueError("it is not in CPU memory")
        return np.from_dlpack(value)
    array = np.asarray(value)
    if hasattr(value, "__array__") or expected not in _PLAIN or array.dtype.kind not in "biuf":
        return array
    # Python's numbers have no width: they take the input's, if they are of its kind and fit.
    if array.size and array.dtype.kind == "f" and np.dtype(expected).kind != "f":
        raise ValueError(f"it holds floats, but {expected} is expected")
    return np.array(value, expected)


def _text(element: object) -> str:
    return element.decode(errors="surrogateescape") if isinstance(element, bytes) else str(element)


def to_dense(
    value: Any, name: str, expected: str
) -> tuple[Array | list[str], int, tuple[int, ...]]:
    """The elements, ONNX's number for their type if the elements do not show it, and the shape.

    The elements are a dense array, the bytes of an extended type, or a list of strings.
    """
    if expected == "string":
        typed = isinstance(value, np.ndarray | np.generic) or hasattr(value, "__array__")
        texts = np.asarray(value, None if typed else object)
        if texts.dtype.kind in "OSTU":
            return list(map(_text, texts.reshape(-1).tolist())), _STRING, texts.shape
    try:
        array = _as_array(value, expected)
    except (BufferError, OverflowError, RuntimeError, TypeError, ValueError) as error:
        raise InvalidArgumentError(f'input "{name}" cannot be read: {error}') from error
    number = _NUMBERS.get(array.dtype.name)
    if number is None and array.dtype.name not in _PLAIN:
        found = array.dtype.name if isinstance(value, np.ndarray) else type(value).__name__
        raise InvalidArgumentError(f'input "{name}" must be an array of numbers, not {found}')
    array = np.require(array, array.dtype.newbyteorder("="), ["C", "ALIGNED"])
    if number is None:
        # Rebuilt from its name: the buffer protocol spells an explicit byte order another way.
        return array.view(array.dtype.name), 0, array.shape
    return pack(array, _EXTENDED[number][1]), number, array.shape
