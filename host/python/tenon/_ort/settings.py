"""A session's settings.

A hint that cannot change an answer is accepted. What would change one is honoured, or refused by
name. docs/onnxruntime.md has the table.
"""

import enum
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .._host import PathLike
from .._reports import InvalidArgumentError, refuse
from .._run_options import Settings
from .devices import OrtEpDevice
from .values import OrtValue


class GraphOptimizationLevel(enum.IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(enum.IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


class OrtExecutionProviderDevicePolicy(enum.IntEnum):
    DEFAULT = 0
    PREFER_CPU = 1
    PREFER_NPU = 2
    PREFER_GPU = 3
    MAX_PERFORMANCE = 4
    MAX_EFFICIENCY = 5
    MIN_OVERALL_POWER = 6


NO_FALLBACK = "session.disable_cpu_ep_fallback"
# Entries that read or write files which Tenon would not, with the values that ask for nothing.
_REFUSED_UNLESS = {
    "session.load_model_format": ("", "ONNX"),
    "session.save_model_format": ("", "ONNX"),
    "ep.context_enable": ("", "0"),
}


def _own(factory: Any) -> Any:
    return field(default_factory=factory, init=False, repr=False)


@dataclass
class SessionOptions(Settings):
    """ONNX Runtime's settings. They are read when a session is made."""

    intra_op_num_threads: int = 0
    #: From 0, verbose, to 4, fatal; -1 leaves it to `logging`.
    log_severity_level: int = -1
    enable_profiling: bool = False
    profile_file_prefix: str = "tenon_profile"
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    inter_op_num_threads: int = 0
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    #: Tenon's own: in place of TENON_CONFIG.
    config_file: PathLike | None = None
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    log_verbosity_level: int = 0
    logid: str = ""
    #: Gets a copy of the model, since Tenon's rewrites are not written as ONNX.
    optimized_model_filepath: PathLike = ""
    use_deterministic_compute: bool = False
    #: If false, the threads are those of `set_global_thread_pool_sizes`.
    use_per_session_threads: bool = True

    _entries: dict[str, str] = _own(dict)
    _sizes_by_name: dict[str, int] = _own(dict)
    _sizes_by_denotation: dict[str, int] = _own(dict)
    _initializers: dict[str, OrtValue] = _own(dict)
    #: Those of them that the model must have.
    _required_names: set[str] = _own(set)
    _data_files: dict[Path, memoryview] = _own(dict)
    _providers: dict[str, Mapping[str, Any]] = _own(dict)
    _load_is_cancelled: bool = _own(bool)

    def __hash__(self) -> int:
        """Libraries pass options to cached functions, and may change them afterwards."""
        return 0

    def add_session_config_entry(self, key: str, value: str) -> None:
        if value not in _REFUSED_UNLESS.get(key, (value,)):
            refuse(f"the session config entry {key} = {value}")
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return self._entry(self._entries, key)

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        self._sizes_by_name[name] = int(size)

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        self._sizes_by_denotation[denotation.upper()] = int(size)

    def add_initializer(self, name: str, value: OrtValue) -> None:
        """In place of the model's own value, which must have its type and shape."""
        if name in self._initializers:
            raise InvalidArgumentError(f'the initializer "{name}" was added already')
        self._initializers[name] = value

    def add_external_initializers(self, names: Sequence[str], values: Sequence[OrtValue]) -> None:
        if len(names) != len(values):
            raise InvalidArgumentError("add_external_initializers needs a value for each name")
        for name, value in zip(names, values, strict=True):
            self.add_initializer(name, value)
        self._required_names.update(names)

    def add_external_initializers_from_files_in_memory(
        self, names: Sequence[PathLike], buffers: Sequence[Any], lengths: Sequence[int]
    ) -> None:
        """The contents of the files that the model's external data names."""
        if not len(names) == len(buffers) == len(lengths):
            raise InvalidArgumentError("each file in memory needs a name, a buffer and a length")
        for name, buffer, length in zip(names, buffers, lengths, strict=True):
            self._data_files[Path(name)] = memoryview(buffer).cast("B")[:length]

    def add_provider(self, name: str, options: Mapping[str, Any]) -> None:
        """Serves unless the session is given providers of its own."""
        self._providers[name] = dict(options)

    def add_provider_for_devices(
        self, devices: Sequence[OrtEpDevice], options: Mapping[str, Any]
    ) -> None:
        for device in devices:
            self.add_provider(device.ep_name, options)

    def has_providers(self) -> bool:
        return bool(self._providers)

    def set_provider_selection_policy(self, policy: OrtExecutionProviderDevicePolicy) -> None:
        """A hint: the config and the backends' priorities choose."""

    def set_load_cancellation_flag(self, cancel: bool) -> None:
        self._load_is_cancelled = bool(cancel)
