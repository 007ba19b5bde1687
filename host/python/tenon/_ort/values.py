"""OrtValue, and the names for where one lives. Here that is always the CPU's memory."""

import enum
import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np

from .._arrays import Array, bits_of, dtype_numbered, number_of
from .._reports import UnsupportedError
from .errors import make_error, misuse

_ONNX_NAMES = {
    "float32": "float",
    "float64": "double",
    "float4_e2m1fn": "float4e2m1",
    "float8_e8m0fnu": "float8e8m0",
}
_DEVICE_TYPES = {"cpu": 0, "cuda": 1, "gpu": 1, "dml": 1, "webgpu": 1, "cann": 3, "npu": 3}


def onnx_name(dtype: str) -> str:
    """ONNX's spelling of an element type that NumPy or Tenon has named."""
    return _ONNX_NAMES.get(dtype, dtype.replace("_", ""))


def tensor_type(dtype: np.dtype[Any]) -> str:
    return f"tensor({'string' if dtype.kind in 'OSTU' else onnx_name(dtype.name)})"


def require_cpu(device: "str | OrtDevice") -> None:
    if (device.device_type() if isinstance(device, OrtDevice) else device.lower()) not in (
        0,
        "cpu",
    ):
        message = f"Tenon does not support values on the device {device!r}; use 'cpu'"
        raise make_error(UnsupportedError, "NotImplemented RuntimeError", message)


def dtype_of(element_type: Any) -> np.dtype[Any]:
    """From a NumPy type, or from ONNX's number for one."""
    if isinstance(element_type, int):
        return dtype_numbered(element_type)
    return dtype_numbered(number_of(np.dtype(element_type)))


def _sizes(shape: Sequence[int]) -> tuple[int, ...]:
    sizes = tuple(map(operator.index, shape))
    if min(sizes, default=0) < 0:
        raise misuse(f"the shape {list(sizes)} has a negative size")
    return sizes


def array_at(address: int, element_type: Any, shape: Sequence[int]) -> Array:
    """The caller's memory, which the caller keeps alive."""
    dtype, sizes = dtype_of(element_type), _sizes(shape)
    if dtype.hasobject or bits_of(dtype) < 8:
        raise misuse(f"elements of the type {dtype.name} cannot be bound by address")
    if 0 in sizes:
        return np.empty(sizes, dtype)
    if address <= 0:
        raise misuse(f"the address of a tensor of the shape {list(sizes)} is {address}")
    size = math.prod(sizes) * dtype.itemsize
    memory = {"data": (address, False), "shape": (size,), "typestr": "|u1", "version": 3}
    return np.asarray(SimpleNamespace(__array_interface__=memory)).view(dtype).reshape(sizes)


class OrtAllocatorType(enum.IntEnum):
    INVALID = -1
    ORT_DEVICE_ALLOCATOR = 0
    ORT_ARENA_ALLOCATOR = 1


class OrtMemType(enum.IntEnum):
    CPU_INPUT = -2
    CPU_OUTPUT = -1
    CPU = -1
    DEFAULT = 0


class OrtDeviceMemoryType(enum.IntEnum):
    DEFAULT = 0
    HOST_ACCESSIBLE = 5


class OrtMemoryInfoDeviceType(enum.IntEnum):
    CPU = 0
    GPU = 1
    FPGA = 2
    NPU = 3


@dataclass(frozen=True)
class OrtMemoryInfo:
    name: str
    allocator_type: OrtAllocatorType
    device_id: int
    mem_type: OrtMemType
    device_mem_type: OrtDeviceMemoryType = OrtDeviceMemoryType.DEFAULT
    device_vendor_id: int = 0

    @classmethod
    def create_v2(
        cls,
        name: str,
        device_type: OrtMemoryInfoDeviceType,
        vendor_id: int,
        device_id: int,
        device_mem_type: OrtDeviceMemoryType,
        alignment: int,
        allocator_type: OrtAllocatorType,
    ) -> "OrtMemoryInfo":
        require_cpu(OrtMemoryInfoDeviceType(device_type).name)
        return cls(name, allocator_type, device_id, OrtMemType.DEFAULT, device_mem_type, vendor_id)


class OrtArenaCfg:
    """A hint, for `create_and_register_allocator`."""

    def __init__(self, *limits: Any) -> None:
        self.limits = limits


@dataclass(frozen=True)
class OrtDevice:
    _type: int
    _memory: int = 0
    _id: int = 0

    @staticmethod
    def make(ort_device_name: str, device_id: int, vendor_id: int = -1) -> "OrtDevice":
        if ort_device_name not in _DEVICE_TYPES:
            raise misuse(f"there is no kind of device named {ort_device_name!r}")
        return OrtDevice(_DEVICE_TYPES[ort_device_name], 0, device_id)

    @staticmethod
    def cpu() -> int:
        return _DEVICE_TYPES["cpu"]

    @staticmethod
    def cuda() -> int:
        return _DEVICE_TYPES["cuda"]

    @staticmethod
    def default_memory() -> int:
        return 0

    def device_type(self) -> int:
        return self._type

    def device_id(self) -> int:
        return self._id

    def device_mem_type(self) -> int:
        return self._memory

    def device_vendor_id(self) -> int:
        return 0


class _Capsule:
    """Gives a bare DLPack capsule the protocol that NumPy asks for."""

    def __init__(self, capsule: object) -> None:
        self._capsule = capsule

    def __dlpack__(self, **wishes: Any) -> object:
        return self._capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        return 1, 0


class OrtValue:
    """An array, a sequence, a map or nothing. It shares an array's memory."""

    def __init__(self, value: Any) -> None:
        # The extension looks for this name.
        self._held_value: Any = value._held_value if isinstance(value, OrtValue) else value

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: Array, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> "OrtValue":
        require_cpu(device_type)
        if not isinstance(numpy_obj, np.ndarray):
            raise misuse(f"expected a NumPy array, but got {type(numpy_obj).__name__}")
        number_of(numpy_obj.dtype)
        return cls(np.require(numpy_obj, requirements="C"))

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(cls, data: Array, onnx_element_type: int) -> "OrtValue":
        """Reads the same bytes as another type of that size, such as uint16 as bfloat16."""
        dtype = dtype_numbered(onnx_element_type)
        if bits_of(dtype) != data.itemsize * 8 or dtype.hasobject:
            raise misuse(f"an array of {data.dtype.name} cannot be read as {dtype.name}")
        return cls.ortvalue_from_numpy(data.view(dtype))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: Any,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
        memory_info: OrtMemoryInfo | None = None,
    ) -> "OrtValue":
        require_cpu(device_type if memory_info is None else memory_info.name)
        return cls(np.zeros(_sizes(shape), dtype_of(element_type)))

    @classmethod
    def from_dlpack(cls, data: Any, is_bool_tensor: bool = False) -> "OrtValue":
        source: Any = data if hasattr(data, "__dlpack__") else _Capsule(data)
        array = np.from_dlpack(source)
        return cls.ortvalue_from_numpy(array.view(bool) if is_bool_tensor else array)

    def numpy(self) -> Array:
        """Shares the memory."""
        if not isinstance(self._held_value, np.ndarray):
            raise misuse("this OrtValue does not hold a tensor")
        return self._held_value

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.numpy(), dtype) if copy else np.asarray(self.numpy(), dtype)

    def __dlpack__(self, **wishes: Any) -> Any:
        return self.numpy().__dlpack__(**wishes)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.numpy().__dlpack_device__()

    def to_dlpack(self) -> Any:
        return self.__dlpack__()

    def data_ptr(self) -> int:
        array = self.numpy()
        return int(array.__array_interface__["data"][0]) if array.size else 0

    def device_name(self) -> str:
        return "cpu"

    def shape(self) -> list[int]:
        return list(self.numpy().shape)

    def data_type(self) -> str:
        """As ONNX spells it: "tensor(float)"."""
        return _type_of(self._held_value)

    def element_type(self) -> int:
        """ONNX's number for it."""
        held = self._held_value
        return number_of((held[0] if self.is_tensor_sequence() and held else self.numpy()).dtype)

    def tensor_size_in_bytes(self) -> int:
        array = self.numpy()
        return math.ceil(array.size * bits_of(array.dtype) / 8)

    def has_value(self) -> bool:
        return self._held_value is not None

    def is_tensor(self) -> bool:
        return isinstance(self._held_value, np.ndarray)

    def is_sparse_tensor(self) -> bool:
        return False

    def is_tensor_sequence(self) -> bool:
        held = self._held_value
        return isinstance(held, list) and all(isinstance(item, np.ndarray) for item in held)

    def update_inplace(self, data: "Array | OrtValue") -> None:
        """Copies as many elements as it has, of its own type."""
        source, target = np.asarray(data), self.numpy()
        if source.size != target.size or source.dtype != target.dtype:
            raise misuse(
                f"{source.dtype.name} {list(source.shape)} cannot replace the elements of "
                f"{target.dtype.name} {list(target.shape)}"
            )
        target[...] = source.reshape(target.shape)

    def _get_c_value(self) -> "OrtValue":
        return self

    @property
    def _ortvalue(self) -> "OrtValue":
        return self


class OrtValueVector(list[OrtValue]):
    """For `InferenceSession.run_with_ortvaluevector`."""

    def push_back(self, value: Any, is_bool_tensor: bool = False) -> None:
        """An OrtValue, or a DLPack capsule."""
        is_value = isinstance(value, OrtValue)
        self.append(value if is_value else OrtValue.from_dlpack(value, is_bool_tensor))

    def reserve(self, count: int) -> None:
        """A hint."""


def _type_of(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return tensor_type(value.dtype)
    if isinstance(value, list) and value:
        return f"seq({_type_of(value[0])})"
    if isinstance(value, dict) and value:
        names = {int: "int64", float: "float", str: "string"}
        key, item = next(iter(value.items()))
        return f"map({names[type(key)]},tensor({names[type(item)]}))"
    raise misuse("this OrtValue is empty, so it has no type")


def copy_tensors(src: Sequence[OrtValue], dst: Sequence[OrtValue], stream: None = None) -> None:
    if len(src) != len(dst):
        raise misuse(f"copy_tensors was given {len(src)} sources for {len(dst)} targets")
    for source, target in zip(src, dst, strict=True):
        target.update_inplace(source)
