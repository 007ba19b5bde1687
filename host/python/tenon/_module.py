"""Programs, methods and modules."""

import copy
import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Generic, TypeAlias, TypeVar

import numpy as np

from . import _core
from ._arrays import Array
from ._host import Host, PathLike, path_text
from ._reports import InvalidArgumentError
from ._run_options import RunOptions, limits_of
from ._types import (
    BackendCounters,
    BackendState,
    Counters,
    MethodMeta,
    OptionValue,
    ReloadReport,
    TensorInfo,
)

#: By backend id, then by key.
Options: TypeAlias = Mapping[str, Mapping[str, OptionValue]]
#: Arrays by name, a list of them in the method's order, or the only one.
Inputs: TypeAlias = Mapping[str, Any] | Sequence[Any] | Any
Source: TypeAlias = PathLike | bytes | bytearray | memoryview

_Core = TypeVar("_Core", _core.Method, _core.Module)


def _option_value(backend: str, key: str, value: object) -> OptionValue:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float | str) or (isinstance(value, int) and -(2**63) <= value < 2**63):
        return value
    raise InvalidArgumentError(
        f'option "{key}" of backend "{backend}" must be a bool, a 64-bit int, a float or a str, '
        f"not {value!r}"
    )


def _triples(options: Options | None) -> list[tuple[str, str, OptionValue]]:
    triples = []
    for backend, own in (options or {}).items():
        if not isinstance(own, Mapping):
            raise InvalidArgumentError(
                f'options are a dict for each backend, such as {{"onednn": {{"threads": 2}}}}, '
                f"but {backend!r} has {own!r}"
            )
        triples += [(backend, key, _option_value(backend, key, own[key])) for key in own]
    return triples


def _meta(row: "_core._Meta") -> MethodMeta:
    name, inputs, outputs, backends = row
    return MethodMeta(
        name, [TensorInfo(*i) for i in inputs], [TensorInfo(*o) for o in outputs], backends
    )


def _dict_or_list(inputs: Inputs) -> Inputs:
    if isinstance(inputs, dict | list | tuple):
        return inputs
    return dict(inputs) if isinstance(inputs, Mapping) else [inputs]


def whole_number(name: str, value: Any) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or not 0 <= value < 2**63:
        raise InvalidArgumentError(f"{name} must be a whole number, 0 or more, not {value!r}")
    return int(value)


class Session:
    """A method with state between its runs. `Module.session` and `Method.session` make it.

    A call that fails or is stopped leaves the state as it was.
    """

    def __init__(self, handle: _core.Session) -> None:
        self._handle = handle

    @property
    def meta(self) -> MethodMeta:
        """The method's, less the inputs and outputs that are carried."""
        return _meta(self._handle.meta())

    def run(self, inputs: Inputs, *, options: RunOptions | None = None) -> list[Array]:
        """Gives the outputs that are not carried. A carried input, by name, replaces the state."""
        return self._handle.run(_dict_or_list(inputs), limits_of(options))

    @property
    def state(self) -> dict[str, Array]:
        """A copy, by the inputs' names. Empty before the first run."""
        return self._handle.state()

    @property
    def length(self) -> int:
        """The positions that its key-value caches, or other state that grows, hold."""
        return self._handle.length()

    @property
    def caches(self) -> list[str]:
        """The carried inputs that are key-value caches with room to grow in place."""
        return self._handle.caches()

    def reset(self) -> None:
        """Forgets the state and the history."""
        self._handle.reset()

    def rewind(self, runs: int = 1) -> None:
        """Undoes the last runs."""
        self._handle.rewind(whole_number("runs", runs))

    def truncate(self, length: int) -> None:
        """Keeps the first `length` positions of state that grows, and ends the history."""
        self._handle.truncate(whole_number("length", length))

    def clone(self) -> "Session":
        """A session that goes on from the same state and history, on its own."""
        return Session(self._handle.clone())


class _Runner(Generic[_Core]):
    _handle: _Core

    @property
    def meta(self) -> MethodMeta:
        return _meta(self._handle.meta())

    @property
    def backends(self) -> dict[str, str]:
        """The version of each id that serves now, in the order that they are offered nodes."""
        return {state.id: state.version for state in self.backend_states if state.serving}

    @property
    def backend_states(self) -> list[BackendState]:
        """Also those that are lost, set aside or were not admitted."""
        return [BackendState(*row) for row in self._handle.backend_states()]

    @property
    def counters(self) -> Counters:
        """A module's are of all its methods, across reloads."""
        row = self._handle.counters()
        return Counters(*row[:7], [BackendCounters(*backend) for backend in row[7]])

    def _run(
        self, inputs: Inputs, out: Sequence[Any] | None, options: RunOptions | None
    ) -> list[Array]:
        limits = limits_of(options)
        inputs = _dict_or_list(inputs)
        if out is None:
            return self._handle.run(inputs, None, None, limits)
        if isinstance(inputs, dict):
            names = [given.name for given in self.meta.inputs]
            if inputs.keys() != set(names):
                raise InvalidArgumentError(f"expected the inputs {names}, but got {list(inputs)}")
            inputs = [inputs[name] for name in names]
        buffers = list(out) if isinstance(out, list | tuple) else [out]
        return self._handle.run(inputs, buffers, None, limits)

    def session(
        self,
        carry: Mapping[str, str],
        *,
        last_position: Iterable[str] = (),
        history: int = 256,
        sizes: Mapping[str, int] | None = None,
    ) -> Session:
        """`carry` gives, for each output that is state, the input that it becomes in the next run.

        The outputs in `last_position` are computed for the last position alone, and `history` is
        how many runs can be undone. `sizes` has the first state's named axes that no input has.
        """
        last: list[str] = [last_position] if isinstance(last_position, str) else list(last_position)
        if not isinstance(carry, Mapping) or not all(
            isinstance(name, str) for name in (*carry, *carry.values(), *last)
        ):
            raise InvalidArgumentError(
                'carry maps names to names, as {"state_out": "state_in"} does, and last_position '
                f"lists names; got {carry!r} and {last!r}"
            )
        named = {
            str(axis): whole_number(f"the size of {axis!r}", size)
            for axis, size in (sizes or {}).items()
        }
        return Session(
            self._handle.session(dict(carry), last, whole_number("history", history), named)
        )

    def set_option(self, backend: str, key: str, value: OptionValue) -> None:
        """Changes a `run`-stage option, for runs that start later. Other stages are refused."""
        self._handle.set_option(backend, key, _option_value(backend, key, value))

    def get_option(self, backend: str, key: str) -> OptionValue:
        return self._handle.get_option(backend, key)


class Method(_Runner[_core.Method]):
    """One graph, bound to backends. `Module.method` and `Program.load_method` make it."""

    def __init__(self, handle: _core.Method) -> None:
        self._handle = handle

    def run(
        self, inputs: Inputs, *, out: Sequence[Any] | None = None, options: RunOptions | None = None
    ) -> list[Array]:
        """Runs with the GIL released. `out` has a buffer, or None, for each output."""
        return self._run(inputs, out, options)

    def prepare(self, shapes: Iterable[Iterable[int]]) -> None:
        """Does ahead of time the planning that the first run at these input shapes would do."""
        self._handle.prepare([list(map(operator.index, shape)) for shape in shapes])


class Program:
    """An ONNX model or a .tenon program, from a file or from its bytes. Loads no plugin."""

    def __init__(self, source: Source) -> None:
        if isinstance(source, bytes | bytearray | memoryview):
            self._core = _core.program_from_bytes(bytes(source))
        else:
            self._core = _core.load_program(path_text(source))

    @property
    def name(self) -> str:
        return self._core.name()

    @property
    def method_names(self) -> list[str]:
        return self._core.method_names()

    def method_meta(self, method: str = "forward") -> MethodMeta:
        return _meta(self._core.method_meta(method))

    def load_method(
        self,
        host: Host,
        method: str = "forward",
        options: Options | None = None,
        *,
        name: str = "",
        replan: bool = False,
    ) -> Method:
        return Method(self._core.load_method(host._core, method, _triples(options), name, replan))


class Module(_Runner[_core.Module]):
    """A program whose methods load as they are needed. Any number of threads may run it at once.

    `name` picks the config's `models` section, and `replan` ignores a program's stored regions.
    `canary` tries the model in workers first, as a reload does.
    """

    def __init__(
        self,
        host: Host,
        source: Source | Program,
        options: Options | None = None,
        *,
        name: str = "",
        replan: bool = False,
        canary: bool = False,
    ) -> None:
        if not isinstance(host, Host):
            raise TypeError("a Host comes first: tenon.Module(tenon.Host(), model)")
        self.program = source if isinstance(source, Program) else Program(source)
        self._handle = self.program._core.load_module(
            host._core, _triples(options), name, replan, canary
        )

    @classmethod
    def load(
        cls,
        host: Host,
        source: Source | Program,
        options: Options | None = None,
        *,
        name: str = "",
        replan: bool = False,
        canary: bool = False,
    ) -> "Module":
        """The constructor, under its C++ name."""
        return cls(host, source, options, name=name, replan=replan, canary=canary)

    def run(
        self,
        inputs: Inputs,
        *,
        method: str = "",
        out: Sequence[Any] | None = None,
        options: RunOptions | None = None,
    ) -> list[Array]:
        """`Method.run`, of the default method unless another is named."""
        return (self.method(method) if method else self)._run(inputs, out, options)

    def method(self, name: str = "") -> Method:
        """What is returned is not moved by a later `reload`."""
        return Method(self._handle.method(name))

    def load_method(self, name: str, options: Options) -> None:
        """Loads a method with options of its own in place of the module's."""
        self._handle.load_method(name, _triples(options))

    def reload(self, file: PathLike | None = None) -> ReloadReport:
        """Moves to the model's file as it is now, or to `file`, and to the last `Host.rescan`.

        If that version fails its trial, this raises and the old one goes on.
        """
        report = ReloadReport(*self._handle.reload("" if file is None else path_text(file)))
        if report.model_changed:
            self.program = copy.copy(self.program)  # the caller may have given it
            self.program._core = self._handle.program()
        return report
