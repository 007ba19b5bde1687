"""Runs ONNX models on backends shipped as shared libraries."""

import typing as _typing

from . import _core, _reports
from ._host import Host, all_required_backends_present, select
from ._language import Context, LanguageModel
from ._module import Method, Module, Program, Session
from ._ort.binding import IOBinding
from ._ort.devices import OrtEpDevice, OrtHardwareDevice, OrtHardwareDeviceType, get_ep_devices
from ._ort.environment import (
    LoraAdapter,
    ModelCompiler,
    SparseTensor,
    create_and_register_allocator,
    create_and_register_allocator_v2,
    disable_telemetry_events,
    enable_telemetry_events,
    get_all_providers,
    get_available_providers,
    get_build_info,
    get_device,
    get_version_string,
    has_collective_ops,
    preload_dlls,
    print_debug_info,
    set_default_logger_callback,
    set_default_logger_severity,
    set_default_logger_verbosity,
    set_global_thread_pool_sizes,
    set_seed,
)
from ._ort.session import InferenceSession
from ._ort.settings import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    OrtExecutionProviderDevicePolicy,
    SessionOptions,
)
from ._ort.signature import ModelMetadata, NodeArg
from ._ort.stand_in import install_as_onnxruntime
from ._ort.values import (
    OrtAllocatorType,
    OrtArenaCfg,
    OrtDevice,
    OrtDeviceMemoryType,
    OrtMemoryInfo,
    OrtMemoryInfoDeviceType,
    OrtMemType,
    OrtValue,
    copy_tensors,
)
from ._reports import (
    BackendLostError,
    BackendUnavailableError,
    CancelledError,
    InvalidArgumentError,
    InvalidConfigError,
    InvalidModelError,
    NotFoundError,
    OutOfMemoryError,
    TenonError,
    TimedOutError,
    UnsupportedError,
)
from ._run_options import RunOptions
from ._types import (
    BackendCounters,
    BackendInfo,
    BackendState,
    Counters,
    MethodMeta,
    OptionSpec,
    OptionValue,
    ReloadReport,
    Selection,
    TensorInfo,
)

__version__ = _core.version()
__all__ = [
    "BackendCounters",
    "BackendInfo",
    "BackendLostError",
    "BackendState",
    "BackendUnavailableError",
    "CancelledError",
    "Context",
    "Counters",
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "Host",
    "IOBinding",
    "InferenceSession",
    "InvalidArgumentError",
    "InvalidConfigError",
    "InvalidModelError",
    "LanguageModel",
    "LoraAdapter",
    "Method",
    "MethodMeta",
    "ModelCompiler",
    "ModelMetadata",
    "Module",
    "NodeArg",
    "NotFoundError",
    "OptionSpec",
    "OptionValue",
    "OrtAllocatorType",
    "OrtArenaCfg",
    "OrtDevice",
    "OrtDeviceMemoryType",
    "OrtEpDevice",
    "OrtExecutionProviderDevicePolicy",
    "OrtHardwareDevice",
    "OrtHardwareDeviceType",
    "OrtMemType",
    "OrtMemoryInfo",
    "OrtMemoryInfoDeviceType",
    "OrtValue",
    "OutOfMemoryError",
    "Program",
    "ReloadReport",
    "RunOptions",
    "Selection",
    "Session",
    "SessionOptions",
    "SparseTensor",
    "TenonError",
    "TensorInfo",
    "TimedOutError",
    "UnsupportedError",
    "all_required_backends_present",
    "copy_tensors",
    "create_and_register_allocator",
    "create_and_register_allocator_v2",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_build_info",
    "get_device",
    "get_ep_devices",
    "get_version_string",
    "has_collective_ops",
    "install_as_onnxruntime",
    "preload_dlls",
    "print_debug_info",
    "select",
    "set_default_logger_callback",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_global_thread_pool_sizes",
    "set_seed",
]

if not _typing.TYPE_CHECKING:

    def __getattr__(name):
        _reports.refuse(f"tenon.{name}")
