"""What a caller may ask of one run."""

import math
import time
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from . import _core
from ._reports import InvalidArgumentError, TenonError, refuse


class MissingEntryError(TenonError, RuntimeError):
    """A config entry that was never added. ONNX Runtime raises a RuntimeError."""


class Settings:
    """A dataclass that refuses a name it does not have, so that no setting is lost in silence."""

    __dataclass_fields__: dict[str, Any]

    def __setattr__(self, name: str, value: object) -> None:
        if name not in self.__dataclass_fields__ and not hasattr(self, name):
            refuse(f"{type(self).__name__}.{name}")
        super().__setattr__(name, value)

    def _entry(self, entries: dict[str, str], key: str) -> str:
        if key not in entries:
            raise MissingEntryError(f"{type(self).__name__} has no config entry {key!r}")
        return entries[key]

    if not TYPE_CHECKING:  # or a type checker would take any name

        def __getattr__(self, name):
            refuse(f"{type(self).__name__}.{name}")


@dataclass(kw_only=True, eq=False)
class RunOptions(Settings):
    """Ways to stop a run. Any number of runs may share one, from any thread."""

    #: Seconds from the start of each run, after which it raises TimedOutError.
    timeout: float | None = None
    #: The same, as a time on the clock of `time.monotonic()`.
    deadline: float | None = None
    # ONNX Runtime's hints.
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    only_execute_path_to_fetches: bool = False
    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)
    _stop: _core.Stop = field(default_factory=_core.Stop, init=False, repr=False)
    _terminate: bool = field(default=False, init=False, repr=False)

    @property
    def terminate(self) -> bool:
        """While it is true, runs in flight and later ones raise CancelledError."""
        return self._terminate

    @terminate.setter
    def terminate(self, stop: bool) -> None:
        if stop:
            self._stop.request()
        elif self._terminate:
            self._stop = _core.Stop()
        self._terminate = bool(stop)

    def add_run_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        return self._entry(self._entries, key)


def limits_of(options: RunOptions | None) -> "_core._Limits":
    """For a run that starts now."""
    if options is None:
        return None
    if not isinstance(options, RunOptions):
        raise InvalidArgumentError(f"expected a tenon.RunOptions, but got {options!r}")
    ends = [] if options.deadline is None else [float(options.deadline)]
    if options.timeout is not None:
        ends.append(time.monotonic() + options.timeout)
    if any(map(math.isnan, ends)):
        raise InvalidArgumentError("the timeout or the deadline of RunOptions is not a number")
    return options._stop, min(ends, default=None)
