"""What hosts and programs say about themselves."""

from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

OptionValue: TypeAlias = bool | int | float | str


@dataclass(frozen=True)
class OptionSpec:
    """One option of a backend's manifest."""

    key: str
    #: "bool", "int", "float" or "string".
    type: str
    #: "open", "compile", "init" or "run".
    stage: str
    default: OptionValue | None
    min: OptionValue | None
    max: OptionValue | None
    #: Empty if any value will do.
    choices: list[OptionValue]
    description: str


@dataclass(frozen=True)
class BackendInfo:
    """One manifest that the scan found, and what became of it."""

    id: str
    version: str
    manifest: Path
    priority: int
    #: As `tenon backends` spells it: "available", "bad_library", ...
    status: str
    reason: str
    description: str
    device: str
    options: dict[str, OptionSpec]
    notes: list[str]


@dataclass(frozen=True)
class TensorInfo:
    name: str
    #: As NumPy spells it: "float32".
    dtype: str
    #: A number, a name or None for each axis; None if even the rank is unknown.
    shape: list[int | str | None] | None


@dataclass(frozen=True)
class MethodMeta:
    """What a method takes, gives and needs, known with no plugin loaded."""

    name: str
    inputs: list[TensorInfo]
    outputs: list[TensorInfo]
    #: Those of all stored plans. An ONNX file has none.
    backends: list[str]

    def uses_backend(self, backend: str) -> bool:
        return backend in self.backends


@dataclass(frozen=True)
class Selection:
    #: The first file that can run here as it is stored, if any.
    selected: Path | None
    #: Each file before it, with the reason.
    passed_over: list[tuple[Path, str]]


@dataclass(frozen=True)
class BackendState:
    """A backend that a method was to use, and how it is now."""

    id: str
    #: Empty if it was not admitted.
    version: str
    serving: bool
    #: Why it is not serving.
    reason: str
    isolated: bool
    #: The model's nodes that the latest placement gave it, whole or in part.
    nodes: list[str]


@dataclass(frozen=True)
class BackendCounters:
    id: str
    version: str
    #: The regions that it has run, and the time that they took.
    calls: int
    seconds: float
    #: Runs that were answered without it, because its worker or device was lost.
    fallbacks: int
    worker_restarts: int


@dataclass(frozen=True)
class Counters:
    """Each only grows."""

    #: Every run that has ended, in any way.
    runs: int
    #: Those that ended in an error, and those that were cancelled or passed their deadline.
    failures: int
    stopped: int
    #: Those that were answered without some backend.
    fallbacks: int
    worker_restarts: int
    plan_hits: int
    plan_misses: int
    #: One for each id and version that has been open.
    backends: list[BackendCounters]


@dataclass(frozen=True)
class ReloadReport:
    model_changed: bool
    #: A line for each difference, such as "acme 1.0.0 -> 2.0.0".
    changes: list[str]
    #: The cases of the config's `canary` that passed.
    canary_cases: int
    #: What could not be read or tried.
    notes: list[str]
