"""ONNX Runtime's functions that belong to no session, and what they set for the process."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn

from .. import _core
from .._host import Host
from .._reports import LEVELS, InvalidArgumentError, logger, refuse

#: The release of ONNX Runtime whose API this follows.
API_VERSION = "1.32.0"
CPU_PROVIDER = "CPUExecutionProvider"
SEVERITIES = (*LEVELS, logging.CRITICAL)


@dataclass
class _Process:
    #: Whether `import onnxruntime` has given Tenon.
    is_standing_in: bool = False
    threads: int = 0
    seed: int | None = None


process = _Process()


def get_available_providers() -> list[str]:
    return [*Host().available_backends(), CPU_PROVIDER]


def get_all_providers() -> list[str]:
    """Every installed backend, whether or not it works here."""
    return [*dict.fromkeys(backend.id for backend in Host().backends()), CPU_PROVIDER]


def get_device() -> str:
    """Where a session's inputs and outputs live, whichever backend computes."""
    return "CPU"


def get_version_string() -> str:
    """ONNX Runtime's version. Tenon's own is `tenon.__version__`."""
    return API_VERSION


def get_build_info() -> str:
    return f"Tenon {_core.version()}, with the API of ONNX Runtime {API_VERSION}"


def print_debug_info() -> None:
    print(get_build_info())
    for backend in Host().backends():
        print(backend.id, backend.version, backend.status, backend.reason)


def has_collective_ops() -> bool:
    return False


def set_default_logger_severity(severity: int) -> None:
    """From 0, verbose, to 4, fatal."""
    if not 0 <= severity < len(SEVERITIES):
        raise InvalidArgumentError(f"severity must be from 0 to 4, not {severity}")
    logger.setLevel(SEVERITIES[severity])


class _Callback(logging.Handler):
    def __init__(self, callback: Callable[[int, str, str, str, str], object]) -> None:
        super().__init__()
        self._callback = callback

    def emit(self, record: logging.LogRecord) -> None:
        severity = sum(record.levelno > level for level in LEVELS)
        try:
            self._callback(severity, record.name, "", "", record.getMessage())
        except Exception:
            self.handleError(record)


def set_default_logger_callback(
    callback: Callable[[int, str, str, str, str], object] | None, severity: int = 2
) -> None:
    """It gets a message's severity, category, log id, code location and text. None removes it."""
    if callback is not None:
        set_default_logger_severity(severity)
    for handler in [one for one in logger.handlers if isinstance(one, _Callback)]:
        logger.removeHandler(handler)
    if callback is not None:
        logger.addHandler(_Callback(callback))


def set_global_thread_pool_sizes(
    intra_op_num_threads: int = 0, inter_op_num_threads: int = 0
) -> None:
    """For later sessions whose `use_per_session_threads` is false."""
    process.threads = intra_op_num_threads


def set_seed(seed: int) -> None:
    """For the random operators of later sessions."""
    process.seed = int(seed)


def _hint(*arguments: Any, **keywords: Any) -> None:
    """Accepted, and changes nothing."""


# Tenon sends no telemetry, loads no CUDA library for the caller, and plans its own memory.
disable_telemetry_events = enable_telemetry_events = _hint
preload_dlls = set_default_logger_verbosity = _hint
create_and_register_allocator = create_and_register_allocator_v2 = _hint


class _Refused:
    """A class that libraries name in annotations and isinstance(), and that cannot be made."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        self._refuse()

    @classmethod
    def _refuse(cls, *arguments: Any, **keywords: Any) -> NoReturn:
        refuse(cls.__name__)


class SparseTensor(_Refused):
    sparse_coo_from_numpy = sparse_csr_from_numpy = vars(_Refused)["_refuse"]


class LoraAdapter(_Refused):
    pass


class ModelCompiler(_Refused):
    pass
