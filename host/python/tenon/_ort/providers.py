"""From ONNX Runtime's execution providers to a host and its backends."""

import json
import logging
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from .._host import Host, PathLike
from .._reports import BackendUnavailableError, InvalidArgumentError, logger
from .environment import CPU_PROVIDER, SEVERITIES, process
from .settings import NO_FALLBACK, SessionOptions

Provider: TypeAlias = str | tuple[str, Mapping[str, Any]]
#: Each provider's options, in order.
Providers: TypeAlias = dict[str, Mapping[str, Any]]

_CPU_BACKENDS = ("onednn", "portable")


def named_providers(
    providers: Sequence[Provider], options: Sequence[Mapping[str, Any]] | None
) -> Providers:
    try:
        return _paired(providers, options)
    except InvalidArgumentError as error:
        # ONNX Runtime prints these mistakes and goes on with the CPU, so applications make them.
        if not process.is_standing_in:
            raise
        logger.warning("%s", error)
        return {CPU_PROVIDER: {}}


def _paired(
    providers: Sequence[Provider], options: Sequence[Mapping[str, Any]] | None
) -> Providers:
    if isinstance(providers, str):
        raise InvalidArgumentError(f"providers must be a list, such as [{providers!r}]")
    pairs = [(given, {}) if isinstance(given, str) else given for given in providers]
    for pair in pairs:
        if not (isinstance(pair, Sequence) and len(pair) == 2 and isinstance(pair[1], Mapping)):
            raise InvalidArgumentError(f"{pair!r} is not a provider's name, or a name and a dict")
    if options is None or not pairs:
        return dict(pairs)
    are_dicts = all(isinstance(own, Mapping) for own in options)
    if not are_dicts or len(options) != len(pairs) or any(own for _, own in pairs):
        raise InvalidArgumentError("provider_options must hold one dict for each provider's name")
    return {name: own for (name, _), own in zip(pairs, options, strict=True)}


def option_text(value: object) -> str:
    """Options go as text, since ONNX Runtime's scripts write numbers as strings."""
    return str(value).lower() if isinstance(value, bool) else str(value)


def _sets_threads(config: PathLike) -> bool:
    """The host has checked the file by now, so only its comments and commas are in the way."""
    content = Path(config).read_bytes()
    text = content.decode(json.detect_encoding(content), errors="replace")
    for extra in (r"//[^\r\n]*|/\*.*?\*/", r",(?=\s*[\]}])"):
        text = re.sub(rf'("(?:\\.|[^"\\])*")|{extra}', r"\1", text, flags=re.S)
    return bool(json.loads(text).get("threads"))


def _usable(providers: Providers, host: Host, *, warn: bool) -> list[str]:
    usable = [name for name in providers if name == CPU_PROVIDER or host.is_available(name)]
    if missing := ", ".join(name for name in providers if name not in usable):
        offered = ", ".join([*host.available_backends(), CPU_PROVIDER])
        message = f"not available: {missing}; the providers here are {offered}"
        # An application that was written for ONNX Runtime counts on its falling back to the CPU.
        if not usable and not process.is_standing_in:
            raise BackendUnavailableError(message)
        if warn:
            logger.warning("%s", message)
    return usable or [CPU_PROVIDER]


def open_host(options: SessionOptions, providers: Providers) -> Host:
    config = options.config_file or os.environ.get("TENON_CONFIG")
    # An application that has never heard of Tenon must not overrule the operator.
    is_steered = bool(config) and process.is_standing_in
    quiet = Host(options.config_file, log_level=logging.CRITICAL)
    threads = options.intra_op_num_threads if options.use_per_session_threads else process.threads
    if threads and config and is_steered and _sets_threads(config):
        threads = 0
    common: dict[str, Any] = {
        "config_file": options.config_file,
        "threads": max(threads, 0),
        "log_level": SEVERITIES[min(max(options.log_severity_level, 0), 4)],
        "fallback": False if options._entries.get(NO_FALLBACK) == "1" else None,
        "set": [] if process.seed is None else [f"portable.seed={process.seed}"],
    }
    if process.is_standing_in:  # the application expects ONNX Runtime's reading
        common["set"].append("portable.fractional_corners=whole")
    if not providers:
        return Host(**common)

    usable = _usable(providers, quiet, warn=common["log_level"] <= logging.WARNING)
    common["set"] += [
        f"{name}.{key}={option_text(value)}"
        for name in usable
        if name != CPU_PROVIDER  # its options are hints about memory
        for key, value in providers[name].items()
    ]
    if is_steered and len(usable) > 1 and set(usable) >= set(quiet.available_backends()):
        # It has only handed back what get_available_providers() said.
        return Host(**common)
    if CPU_PROVIDER not in usable:
        return Host(**common, use=usable)
    ahead = usable[: usable.index(CPU_PROVIDER)]
    if config:
        # Nearly every script names this provider, so it leaves the rest to the file.
        return Host(**common, prefer=ahead)
    behind = [name for name in _CPU_BACKENDS if name not in ahead and quiet.is_available(name)]
    return Host(**common, use=[*ahead, *behind])
