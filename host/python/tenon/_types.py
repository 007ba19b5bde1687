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
