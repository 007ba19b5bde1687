"""Runs ONNX models on backends shipped as shared libraries."""

import typing as _typing

from . import _core, _session
from ._host import Host, all_required_backends_present, select
from ._module import Method, Module, Program
from ._reports import (
    BackendLostError,
    BackendUnavailableError,
    InvalidArgumentError,
    InvalidConfigError,
    InvalidModelError,
    NotFoundError,
    OutOfMemoryError,
    TenonError,
    TimedOutError,
    UnsupportedError,
)
from ._session import (
    ExecutionMode,
    GraphOptimizationLevel,
    InferenceSession,
    NodeArg,
    SessionOptions,
    get_available_providers,
    get_device,
    set_default_logger_severity,
)
from ._types import BackendInfo, MethodMeta, OptionSpec, OptionValue, Selection, TensorInfo

__version__ = _core.version()
__all__ = [
    "BackendInfo",
    "BackendLostError",
    "BackendUnavailableError",
    "ExecutionMode",
    "GraphOptimizationLevel",
    "Host",
    "InferenceSession",
    "InvalidArgumentError",
    "InvalidConfigError",
    "InvalidModelError",
    "Method",
    "MethodMeta",
    "Module",
    "NodeArg",
    "NotFoundError",
    "OptionSpec",
    "OptionValue",
    "OutOfMemoryError",
    "Program",
    "Selection",
    "SessionOptions",
    "TenonError",
    "TensorInfo",
    "TimedOutError",
    "UnsupportedError",
    "all_required_backends_present",
    "get_available_providers",
    "get_device",
    "select",
    "set_default_logger_severity",
]

if not _typing.TYPE_CHECKING:

    def __getattr__(name):
        _session.refuse(f"tenon.{name}")
