"""ONNX Runtime's exception classes, which callers catch by name.

The two engines sort faults differently. An error from a session is therefore of Tenon's own class,
and of every class that ONNX Runtime gives to that kind of fault.
"""

import functools
from typing import Any

from .._reports import (
    BackendLostError,
    BackendUnavailableError,
    CancelledError,
    InvalidArgumentError,
    InvalidModelError,
    NotFoundError,
    OutOfMemoryError,
    TenonError,
    UnsupportedAttributeError,
    UnsupportedError,
)

_NAMES = """Fail InvalidArgument NoSuchFile NoModel NotFound EngineError RuntimeException
    InvalidProtobuf ModelLoaded NotImplemented InvalidGraph EPFail ModelLoadCanceled
    ModelRequiresCompilation DeviceReset"""
CLASSES: dict[str, type[Exception]] = {
    name: type(name, (Exception,), {"__module__": __name__}) for name in _NAMES.split()
}
globals().update(CLASSES)  # where pickle looks

_WHEN_LOADING: dict[type[TenonError], str] = {
    NotFoundError: "NoSuchFile",
    InvalidModelError: "InvalidGraph InvalidArgument Fail",
    InvalidArgumentError: "InvalidArgument",
    UnsupportedError: "NotImplemented InvalidGraph Fail",
    BackendUnavailableError: "EPFail Fail",
    CancelledError: "ModelLoadCanceled",
    UnsupportedAttributeError: "NotImplemented Fail",
}
_WHEN_RUNNING: dict[type[TenonError], str] = {
    InvalidModelError: "Fail RuntimeException InvalidArgument",
    InvalidArgumentError: "InvalidArgument",
    UnsupportedError: "NotImplemented Fail",
    BackendLostError: "EPFail Fail",
    OutOfMemoryError: "RuntimeException Fail",
}


@functools.cache
def _joined(own: Any, names: str) -> type[TenonError]:
    def reduce(error: TenonError) -> tuple[Any, ...]:
        return make_error, (own, names, str(error))

    peers = [CLASSES.get(name, RuntimeError) for name in names.split()]
    return type(names.split()[0], (own, *peers), {"__module__": __name__, "__reduce__": reduce})


def make_error(own: Any, names: str, message: str) -> TenonError:
    """`names` are ONNX Runtime's classes or RuntimeError. The first names the error's class."""
    return _joined(own, names)(message)


def load_error(error: TenonError) -> TenonError:
    names = _WHEN_LOADING.get(type(error), "Fail")
    if isinstance(error, InvalidModelError) and not _is_about_a_node(error):
        names = f"InvalidProtobuf {names}"
    return make_error(type(error), names, str(error))


def run_error(error: TenonError, *, bound: bool = False) -> TenonError:
    """ONNX Runtime reports any fault of a run with an IOBinding as a RuntimeError."""
    names = _WHEN_RUNNING.get(type(error), "Fail RuntimeException")
    if isinstance(error, InvalidArgumentError) and _is_about_a_node(error):
        names += " Fail RuntimeException"
    return make_error(type(error), f"{names} RuntimeError" if bound else names, str(error))


def misuse(message: str) -> TenonError:
    """For a wrong call to an OrtValue or an IOBinding."""
    return make_error(InvalidArgumentError, "InvalidArgument RuntimeError", message)


def _is_about_a_node(error: TenonError) -> bool:
    return 'node "' in str(error)
