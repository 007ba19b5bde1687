"""ONNX Runtime's InferenceSession on top of Module."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .._module import Module, Program, Source
from .._reports import CancelledError, InvalidArgumentError, TenonError, logger, refuse
from .._run_options import RunOptions, limits_of
from .binding import IOBinding
from .devices import OrtEpDevice
from .environment import CPU_PROVIDER
from .errors import load_error, misuse, run_error
from .model_files import read_model, save_copy
from .providers import Provider, named_providers, open_host, option_text
from .settings import SessionOptions
from .signature import ModelMetadata, NodeArg, Signature, copies
from .values import (
    OrtAllocatorType,
    OrtDevice,
    OrtMemoryInfo,
    OrtMemType,
    OrtValue,
    copy_tensors,
    require_cpu,
)

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor

_HINTS = ("disabled_optimizers", "enable_fallback", "read_config_from_model")
_CPU_MEMORY = OrtMemoryInfo("Cpu", OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, OrtMemType.DEFAULT)


class InferenceSession:
    """Runs a model as ONNX Runtime's class of this name does. `module` is what serves it.

    Libraries read ONNX Runtime's private attributes too, so those that it shares keep their names.
    """

    def __init__(
        self,
        path_or_bytes: Source,
        sess_options: SessionOptions | None = None,
        providers: Sequence[Provider] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        **others: Any,
    ) -> None:
        # ONNX Runtime ignores any other keyword, and libraries pass their own through it.
        if unknown := [name for name in others if name not in _HINTS]:
            logger.warning("InferenceSession has no argument %s", ", ".join(unknown))
        if not isinstance(sess_options, SessionOptions | None):
            raise InvalidArgumentError("sess_options must be a tenon.SessionOptions")
        self._sess_options = sess_options or SessionOptions()
        self._model_path: str | None = None
        self._model_bytes: bytes | None = None
        if isinstance(path_or_bytes, bytes | bytearray | memoryview):
            self._model_bytes = bytes(path_or_bytes)
        else:
            self._model_path = os.fspath(path_or_bytes)
        self._callers: dict[int, ThreadPoolExecutor] = {}
        source = self._model_path or self._model_bytes or b""
        try:
            self._load_module(read_model(source, self._sess_options), providers, provider_options)
            if self._sess_options.optimized_model_filepath:
                save_copy(source, self._sess_options)
        except TenonError as error:
            raise load_error(error) from None

    def _load_module(
        self,
        source: Source | Program,
        providers: Sequence[Provider] | None,
        provider_options: Sequence[Mapping[str, Any]] | None,
    ) -> None:
        options = self._sess_options
        chosen = named_providers(providers or [], provider_options) or options._providers
        host = open_host(options, chosen)
        started = time.time_ns() if options.enable_profiling else 0
        if started:
            host.start_trace()
        module = Module(host, source)
        signature = Signature(module, options, self._model_path or self._model_bytes or b"")
        if options._load_is_cancelled:
            raise CancelledError("the load was cancelled")

        self.module, self._host, self._signature = module, host, signature
        self._run_module = module._handle.run
        self._profiling_start_time_ns, self._profiling = started, bool(started)
        self._inputs_meta, self._outputs_meta = signature.inputs, signature.outputs
        self._model_meta = signature.metadata
        self._providers = [*module.method().backends, CPU_PROVIDER]
        self._provider_options = {
            name: {key: option_text(value) for key, value in own.items()}
            for name, own in chosen.items()
        }

    def _checked(self, feed: Mapping[str, Any]) -> dict[str, Any]:
        if not isinstance(feed, Mapping):
            raise InvalidArgumentError("input_feed must be a dict of arrays by name")
        self._signature.check_fixed_sizes(feed)
        return dict(feed)

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """Computes the named outputs, or all of them."""
        try:
            if self._signature.fixed_sizes or type(input_feed) is not dict:
                input_feed = self._checked(input_feed)
            wanted = self._signature.positions_of(output_names) if output_names else None
            limits = None if run_options is None else limits_of(run_options)
            return self._run_module(input_feed, None, wanted, limits)
        except TenonError as error:
            if isinstance(input_feed, dict) and (feed := self._signature.with_scalars(input_feed)):
                return InferenceSession.run(self, output_names, feed, run_options)
            raise run_error(error) from None

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        feed = {name: value._held_value for name, value in input_dict_ort_values.items()}
        return [OrtValue(value) for value in self.run(output_names, feed, run_options)]

    def run_with_ortvaluevector(
        self,
        run_options: RunOptions | None,
        feed_names: Sequence[str],
        feeds: Sequence[OrtValue],
        fetch_names: Sequence[str],
        fetches: list[OrtValue],
        fetch_devices: Sequence[OrtDevice],
    ) -> None:
        """Writes into the values that `fetches` holds, or fills it if it is empty."""
        if len(feeds) != len(feed_names) or len(fetches) not in (0, len(fetch_names)):
            raise misuse("feeds and fetches need one value for each of their names")
        for device in fetch_devices:
            require_cpu(device)
        feed = dict(zip(feed_names, feeds, strict=True))
        results = self.run_with_ort_values(fetch_names, feed, run_options)
        if fetches:
            copy_tensors(results, fetches)
        else:
            fetches.extend(results)

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Returns at once. Another thread calls `callback(outputs, user_data, error_text)`."""
        from concurrent.futures import ThreadPoolExecutor  # slow to import

        feed, names = dict(input_feed), list(output_names or [])
        required = (one for one in self._inputs_meta if not one.type.startswith("optional"))
        if missing := [one.name for one in required if one.name not in feed]:
            raise run_error(InvalidArgumentError(f"the inputs {missing} are missing"))

        def work() -> None:
            try:
                outputs, fault = self.run(names, feed, run_options), ""
            except Exception as error:
                outputs, fault = [], str(error)
            try:
                callback(outputs, user_data, fault)
            except Exception:
                logger.exception("the callback of run_async failed")

        # A forked child has none of its parent's threads.
        if os.getpid() not in self._callers:
            self._callers[os.getpid()] = ThreadPoolExecutor(self._host.threads, "tenon")
        self._callers[os.getpid()].submit(work)

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        if iobinding._session is not self:
            raise misuse("the IOBinding belongs to another session")
        if not iobinding._buffers:
            raise misuse("no output is bound")
        try:
            feed = self._checked(iobinding._inputs)
            wanted = self._signature.positions_of(iobinding._buffers)
            limits = limits_of(run_options)
            names = [one.name for one in self._inputs_meta]
            # Only a run whose inputs are in order takes buffers.
            if feed.keys() == set(names):
                direct = iobinding._direct_buffers()
                out = [direct.get(one.name) for one in self._outputs_meta]
                results = self._run_module([feed[name] for name in names], out, wanted, limits)
            else:
                results = self._run_module(feed, None, wanted, limits)
        except TenonError as error:
            raise run_error(error, bound=True) from None
        iobinding._receive(results)

    create_ortvalue_from_shape_and_type = staticmethod(OrtValue.ortvalue_from_shape_and_type)

    def get_inputs(self) -> list[NodeArg]:
        return copies(self._inputs_meta)

    def get_outputs(self) -> list[NodeArg]:
        return self._signature.described_outputs()

    def get_overridable_initializers(self) -> list[NodeArg]:
        return copies(self._signature.initializers)

    def get_modelmeta(self) -> ModelMetadata:
        return self._signature.metadata

    def get_input_memory_infos(self) -> list[OrtMemoryInfo]:
        return [_CPU_MEMORY] * len(self._inputs_meta)

    def get_output_memory_infos(self) -> list[OrtMemoryInfo]:
        return [_CPU_MEMORY] * len(self._outputs_meta)

    def get_input_epdevices(self) -> list[OrtEpDevice]:
        return [OrtEpDevice() for _ in self._inputs_meta]

    def get_providers(self) -> list[str]:
        """The backends in the order that they are offered nodes, then ONNX Runtime's CPU name."""
        return [*self.module.method().backends, CPU_PROVIDER]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        """What the caller gave each of `get_providers()`, as text."""
        given: dict[str, dict[str, str]] = self._provider_options | {CPU_PROVIDER: {}}
        return {name: dict(given.get(name, {})) for name in self.get_providers()}

    def set_providers(
        self,
        providers: Sequence[Provider] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        """Loads the model again on these. After a failure the session is as it was."""
        try:
            self._load_module(self.module.program, providers, provider_options)
        except TenonError as error:
            raise load_error(error) from None

    def disable_fallback(self) -> None:
        """A hint: the config's `use` and `fallback` say what a failing backend leads to."""

    enable_fallback = disable_fallback

    def get_session_options(self) -> SessionOptions:
        return self._sess_options

    def get_profiling_start_time_ns(self) -> int:
        return self._profiling_start_time_ns

    def end_profiling(self) -> str:
        """Writes the trace and returns its file's name, or "" if profiling is off."""
        if not self._profiling:
            return ""
        self._profiling = False
        name = f"{self._sess_options.profile_file_prefix}_{time.time_ns()}.json"
        Path(name).write_text(self._host.stop_trace(), encoding="utf-8")
        return name

    def set_ep_dynamic_options(self, options: Mapping[str, str]) -> None:
        """A hint, about the power that a provider draws."""

    def release_captured_graph(self, graph_annotation_id: int = 0) -> None:
        """No graph is ever captured."""

    def get_tuning_results(self) -> list[Any]:
        return []

    def set_tuning_results(self, results: Sequence[Any], *, error_on_invalid: bool = False) -> None:
        """A hint, for kernels that Tenon does not have."""

    if not TYPE_CHECKING:  # or a type checker would take any name

        def __getattr__(self, name):
            refuse(f"InferenceSession.{name}")
