"""How the library's errors and messages reach Python."""

import logging
from typing import NoReturn

logger = logging.getLogger("tenon")


class TenonError(Exception):
    """The base of every error; raised itself when a backend or the system failed."""


class InvalidArgumentError(TenonError, ValueError):
    """The caller's inputs, names or options."""


class NotFoundError(TenonError, LookupError):
    """A file, method or option that does not exist."""


class InvalidConfigError(TenonError, ValueError):
    """The config file or a manifest."""


class InvalidModelError(TenonError, ValueError):
    """A damaged or malformed model or program."""


class UnsupportedError(TenonError):
    """A valid model that nothing here can run, or a part of ONNX Runtime's API that Tenon lacks."""


class BackendUnavailableError(TenonError):
    """A required backend was not admitted."""


class BackendLostError(TenonError):
    """A device was lost, or a worker process died."""


class TimedOutError(TenonError, TimeoutError):
    """A run or an isolated backend missed its deadline."""


class OutOfMemoryError(TenonError, MemoryError):
    """An allocation failed, or was larger than the machine."""


class CancelledError(TenonError):
    """`RunOptions.terminate` stopped the run."""


class UnsupportedAttributeError(UnsupportedError, AttributeError):
    """Also an AttributeError, so that hasattr() can test for a feature."""


def refuse(name: str) -> NoReturn:
    raise UnsupportedAttributeError(f"Tenon does not support {name}")


# Both in the order of the C++ enums.
_ERROR_TYPES = (
    TenonError,
    InvalidArgumentError,
    NotFoundError,
    InvalidConfigError,
    InvalidModelError,
    UnsupportedError,
    BackendUnavailableError,
    BackendLostError,
    TimedOutError,
    OutOfMemoryError,
    CancelledError,
)
LEVELS = (logging.DEBUG, logging.INFO, logging.WARNING, logging.ERROR)


def error_type(code: int) -> type[TenonError]:
    return _ERROR_TYPES[code]


def log(level: int, message: str) -> None:
    logger.log(LEVELS[level], "%s", message)
