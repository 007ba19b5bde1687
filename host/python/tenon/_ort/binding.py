"""IOBinding: a session's inputs and outputs in the caller's own memory."""

import copy
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .._arrays import Array, is_output_buffer
from .errors import misuse
from .values import OrtDevice, OrtValue, array_at, require_cpu

if TYPE_CHECKING:
    from .session import InferenceSession


def _overlapping(arrays: list[Any]) -> set[int]:
    """The positions of the dense arrays that share memory with another."""
    spans = sorted(
        (array.__array_interface__["data"][0], array.nbytes, position)
        for position, array in enumerate(arrays)
        if isinstance(array, np.ndarray) and array.size
    )
    found, reach, reacher = set(), 0, 0
    for start, size, position in spans:
        if start < reach:
            found |= {position, reacher}
        if start + size > reach:
            reach, reacher = start + size, position
    return found


class IOBinding:
    """A run reads and writes what is bound, with no copy. Binding a name again replaces it."""

    def __init__(self, session: "InferenceSession") -> None:
        self._session = session
        self._inputs: dict[str, Any] = {}
        # None where each run allocates the output.
        self._buffers: dict[str, Array | None] = {}
        self._outputs: dict[str, Any] = {}

    def _bind_input(self, name: str, value: Any) -> None:
        if name not in self._session._signature.feedable:
            known = list(self._session._signature.feedable)
            raise misuse(f"the model has no input {name!r}; its inputs are {known}")
        self._inputs[name] = value

    def bind_cpu_input(self, name: str, arr_on_cpu: Any) -> None:
        self._bind_input(name, arr_on_cpu)

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: Any,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        require_cpu(device_type)
        self._bind_input(name, array_at(buffer_ptr, element_type, shape))

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self._bind_input(name, ortvalue._held_value)

    def bind_output(
        self,
        name: str,
        device_type: str | OrtDevice = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """With no `buffer_ptr`, each run allocates the output."""
        require_cpu(device_type)
        buffer = None
        if buffer_ptr is not None:
            if element_type is None or shape is None:
                raise misuse(f"the buffer of output {name!r} needs element_type and shape")
            buffer = array_at(buffer_ptr, element_type, shape)
        self._buffers[name] = self._outputs[name] = buffer

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._buffers[name] = self._outputs[name] = ortvalue.numpy()

    def get_outputs(self) -> list[OrtValue]:
        """In the order that they were bound."""
        return [OrtValue(value) for value in self._outputs.values()]

    get_outputs_as_ortvaluevector = get_outputs

    def copy_outputs_to_cpu(self) -> list[Any]:
        return [copy.deepcopy(value) for value in self._outputs.values()]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._buffers.clear()
        self._outputs.clear()

    def synchronize_inputs(self) -> None:
        """There is nothing to wait for in the CPU's memory."""

    synchronize_outputs = synchronize_inputs

    def _direct_buffers(self) -> dict[str, Array]:
        """Those that the run itself can fill. An output may be bound to an input's memory."""
        shared = _overlapping([*self._buffers.values(), *self._inputs.values()])
        return {
            name: buffer
            for position, (name, buffer) in enumerate(self._buffers.items())
            if buffer is not None and position not in shared and is_output_buffer(buffer)
        }

    def _receive(self, results: list[Any]) -> None:
        for (name, buffer), result in zip(self._buffers.items(), results, strict=True):
            if buffer is None:
                self._outputs[name] = result
            elif result is not buffer:
                made = np.asarray(result)
                if (made.dtype, made.shape) != (buffer.dtype, buffer.shape):
                    raise misuse(
                        f'output "{name}" is {made.dtype.name} {list(made.shape)}, but its buffer '
                        f"is {buffer.dtype.name} {list(buffer.shape)}"
                    )
                buffer[...] = made
