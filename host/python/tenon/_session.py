"""ONNX Runtime's InferenceSession on top of Module."""

import enum
import logging
import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias

from ._arrays import Array
from ._host import Host, PathLike
from ._module import Module, Source
from ._reports import (
    LEVELS,
    BackendUnavailableError,
    InvalidArgumentError,
    UnsupportedError,
    logger,
)
from ._types import TensorInfo

Provider: TypeAlias = str | tuple[str, Mapping[str, Any]]

CPU_PROVIDER = "CPUExecutionProvider"
_CPU_BACKENDS = ("onednn", "portable")
_ONNX_TYPE_NAMES = {"float32": "float", "float64": "double"}
_SEVERITIES = (*LEVELS, logging.CRITICAL)


class UnsupportedAttributeError(UnsupportedError, AttributeError):
    """Also an AttributeError, so that hasattr() can test for a feature."""


def refuse(name: str) -> NoReturn:
    raise UnsupportedAttributeError(f"Tenon does not support {name}")


class GraphOptimizationLevel(enum.IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


# Settings that may be set only to what Tenon does anyway.
_FIXED: dict[str, tuple[object, ...]] = {
    "graph_optimization_level": tuple(GraphOptimizationLevel)[1:],
    "execution_mode": (ExecutionMode.ORT_SEQUENTIAL,),
    "inter_op_num_threads": (0, 1),
    "enable_cpu_mem_arena": (True,),
    "enable_mem_pattern": (True,),
    "enable_mem_reuse": (True,),
}


@dataclass
class SessionOptions:
    """Those of ONNX Runtime's settings that Tenon honours. Any other is refused when it is set."""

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

    def __setattr__(self, name: str, value: object) -> None:
        if name not in self.__dataclass_fields__:
            refuse(f"SessionOptions.{name}")
        if name in _FIXED and value not in _FIXED[name]:
            refuse(f"SessionOptions.{name} = {getattr(value, 'name', value)}")
        super().__setattr__(name, value)

    if not TYPE_CHECKING:  # or a type checker would take any name

        def __getattr__(self, name):
            refuse(f"SessionOptions.{name}")


@dataclass(frozen=True)
class NodeArg:
    name: str
    #: As ONNX spells it: "tensor(float)".
    type: str
    shape: list[int | str | None]


def _node_arg(info: TensorInfo) -> NodeArg:
    element = _ONNX_TYPE_NAMES.get(info.dtype, info.dtype.replace("_", ""))
    return NodeArg(info.name, f"tensor({element})", info.shape or [])


def _named_providers(
    providers: Sequence[Provider], options: Sequence[Mapping[str, Any]] | None
) -> dict[str, Mapping[str, Any]]:
    if isinstance(providers, str):
        raise InvalidArgumentError(f"providers must be a list, such as [{providers!r}]")
    pairs = [(given, {}) if isinstance(given, str) else given for given in providers]
    if options is None:
        return dict(pairs)
    if len(options) != len(pairs) or any(own for _, own in pairs):
        raise InvalidArgumentError("provider_options must hold one dict for each provider's name")
    return {name: own for (name, _), own in zip(pairs, options, strict=True)}


def _setting(backend: str, key: str, value: object) -> str:
    """As text, since ONNX Runtime's scripts write numbers as strings."""
    if backend == CPU_PROVIDER:
        refuse(f"the option {key} of {CPU_PROVIDER}")
    return f"{backend}.{key}={str(value).lower() if isinstance(value, bool) else value}"


def _open_host(options: SessionOptions, providers: dict[str, Mapping[str, Any]]) -> Host:
    common: dict[str, Any] = {
        "config_file": options.config_file,
        "threads": options.intra_op_num_threads,
        "log_level": _SEVERITIES[min(max(options.log_severity_level, 0), 4)],
    }
    if not providers:
        return Host(**common)

    quiet = Host(options.config_file, log_level=logging.CRITICAL)
    usable = [name for name in providers if name == CPU_PROVIDER or quiet.is_available(name)]
    if missing := ", ".join(name for name in providers if name not in usable):
        offered = ", ".join([*quiet.available_backends(), CPU_PROVIDER])
        message = f"not available: {missing}; the providers here are {offered}"
        if not usable:
            raise BackendUnavailableError(message)
        if common["log_level"] <= logging.WARNING:
            logger.warning("%s", message)

    common["set"] = [_setting(name, *item) for name in usable for item in providers[name].items()]
    if CPU_PROVIDER not in usable:
        return Host(**common, use=usable)
    ahead = usable[: usable.index(CPU_PROVIDER)]
    if options.config_file or os.environ.get("TENON_CONFIG"):
        # Nearly every script names this provider, and that must not overrule the operator.
        return Host(**common, prefer=ahead)
    return Host(**common, use=[*ahead, *filter(quiet.is_available, _CPU_BACKENDS)])


class InferenceSession:
    """Runs a model as ONNX Runtime's class of this name does. `module` is what serves it."""

    def __init__(
        self,
        path_or_bytes: Source,
        sess_options: SessionOptions | None = None,
        providers: Sequence[Provider] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        **others: Any,
    ) -> None:
        for name in others:
            refuse(f"InferenceSession's argument {name}")
        if not isinstance(sess_options, SessionOptions | None):
            raise InvalidArgumentError("sess_options must be a tenon.SessionOptions")
        self._options = sess_options or SessionOptions()
        self._host = _open_host(self._options, _named_providers(providers or [], provider_options))
        self._profiling = self._options.enable_profiling
        if self._profiling:
            self._host.start_trace()
        self.module = Module(self._host, path_or_bytes)
        self._run = self.module._handle.run
        self._positions = {made.name: i for i, made in enumerate(self.module.meta.outputs)}

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: None = None,
    ) -> list[Array]:
        """The named outputs, or all of them."""
        if run_options is not None:
            refuse("run_options")
        if type(input_feed) is not dict:
            if not isinstance(input_feed, Mapping):
                raise InvalidArgumentError("input_feed must be a dict of arrays by name")
            input_feed = dict(input_feed)
        if not output_names:
            return self._run(input_feed, None)
        try:
            wanted = [self._positions[name] for name in output_names]
        except KeyError as error:
            raise InvalidArgumentError(
                f"the model has no output {error}; its outputs are {list(self._positions)}"
            ) from None
        outputs = self._run(input_feed, None)
        return [outputs[position] for position in wanted]

    def get_inputs(self) -> list[NodeArg]:
        return [_node_arg(info) for info in self.module.meta.inputs]

    def get_outputs(self) -> list[NodeArg]:
        return [_node_arg(info) for info in self.module.meta.outputs]

    def get_providers(self) -> list[str]:
        """The backends in the order that they are offered nodes, then ONNX Runtime's CPU name."""
        return [*self.module.method().backends, CPU_PROVIDER]

    def get_session_options(self) -> SessionOptions:
        return self._options

    def end_profiling(self) -> str:
        """Writes the trace and returns its file's name, or "" if profiling is off."""
        if not self._profiling:
            return ""
        self._profiling = False
        name = f"{self._options.profile_file_prefix}_{time.time_ns()}.json"
        Path(name).write_text(self._host.stop_trace(), encoding="utf-8")
        return name

    if not TYPE_CHECKING:  # or a type checker would take any name

        def __getattr__(self, name):
            refuse(f"InferenceSession.{name}")


def get_available_providers() -> list[str]:
    return [*Host().available_backends(), CPU_PROVIDER]


def get_device() -> str:
    """Where a session's inputs and outputs live, whichever backend computes."""
    return "CPU"


def set_default_logger_severity(severity: int) -> None:
    """From 0, verbose, to 4, fatal."""
    if not 0 <= severity < len(_SEVERITIES):
        raise InvalidArgumentError(f"severity must be from 0 to 4, not {severity}")
    logger.setLevel(_SEVERITIES[severity])
