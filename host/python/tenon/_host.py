"""The plugins and the config of one application."""

import functools
import logging
import os
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType
from typing import Any, TypeAlias

from . import _core
from ._reports import LEVELS, InvalidArgumentError, logger
from ._types import BackendInfo, MethodMeta, OptionSpec, Selection

PathLike: TypeAlias = str | os.PathLike[str]

_TYPES = ("bool", "int", "float", "string")
_STAGES = ("open", "compile", "init", "run")


def path_text(path: PathLike) -> str:
    text = os.fsdecode(path)
    if "\0" in text:
        raise InvalidArgumentError(f"the path {text!r} holds a null character")
    return text


def _listed(items: Any) -> list[Any]:
    """One name or path stands for a list of one, never for its characters."""
    return [items] if isinstance(items, str | os.PathLike) else list(items)


def _folders_of(target: Any) -> list[str]:
    if isinstance(target, ModuleType):
        return list(target.__path__)
    return [path_text(path) for path in _listed(target() if callable(target) else target)]


@functools.cache
def entry_point_folders() -> tuple[str, ...]:
    """The plugin folders that installed packages name in the `tenon.plugins` group."""
    from importlib.metadata import entry_points  # slow to import

    folders = []
    for point in sorted(entry_points(group="tenon.plugins"), key=lambda point: point.name):
        try:
            folders += _folders_of(point.load())
        except Exception as error:  # a broken vendor's package must not stop the other backends
            logger.warning("entry point %s = %s is skipped: %r", point.name, point.value, error)
    return tuple(folders)


class Host:
    """Reads the config and the manifests, and checks one against the other.

    The arguments override the config file, as the command line's flags do. Messages of at least
    `log_level` go to the logger "tenon".
    """

    def __init__(
        self,
        config_file: PathLike | None = None,
        *,
        plugin_dirs: PathLike | Iterable[PathLike] = (),
        use: Iterable[str] = (),
        prefer: Iterable[str] = (),
        fallback: bool | None = None,
        set: Iterable[str] = (),
        threads: int = 0,
        log_level: int = logging.DEBUG,
    ) -> None:
        if not 0 <= threads < 2**31 or threads != int(threads):
            raise InvalidArgumentError(f"threads must be a whole number from 0 up, not {threads}")
        self._core = _core.open_host(
            {
                "config_file": path_text(config_file or ""),
                "plugin_dirs": [path_text(folder) for folder in _listed(plugin_dirs)],
                "extra_plugin_dirs": entry_point_folders(),
                "use": _listed(use),
                "prefer": _listed(prefer),
                "fallback": None if fallback is None else bool(fallback),
                "set": _listed(set),
                "threads": int(threads),
                "least_level": sum(level < log_level for level in LEVELS),
            }
        )

    @property
    def threads(self) -> int:
        """The thread budget that this host's runs share."""
        return self._core.threads()

    def backends(self) -> list[BackendInfo]:
        """Every candidate, probed afresh. No plugin is mapped into this process for it."""
        found = []
        for row in self._core.backends():
            backend, version, manifest, priority, status, reason, text, device, specs, notes = row
            options = {
                spec[0]: OptionSpec(spec[0], _TYPES[spec[1]], _STAGES[spec[2]], *spec[3:])
                for spec in specs
            }
            found.append(
                BackendInfo(
                    backend,
                    version,
                    Path(manifest),
                    priority,
                    status,
                    reason,
                    text,
                    device,
                    options,
                    notes,
                )
            )
        return found

    def is_available(self, backend: str) -> bool:
        """`backend` is an id, with an optional version pin."""
        return self._core.is_available(backend)

    def available_backends(self) -> list[str]:
        """Ids, in the order that they would serve."""
        return self._core.available_backends()

    def rescan(self) -> None:
        """Reads the config and the plugin folders again, for later loads and `Module.reload`."""
        self._core.rescan()

    def start_trace(self) -> None:
        self._core.start_trace()

    def stop_trace(self) -> str:
        """What happened since `start_trace`, as JSON that Perfetto opens."""
        return self._core.stop_trace()


def select(host: Host, files: Iterable[PathLike]) -> Selection:
    """The first of these compiled programs that can run here as it is stored."""
    selected, passed_over = host._core.select([path_text(file) for file in _listed(files)])
    return Selection(
        None if selected is None else Path(selected),
        [(Path(file), reason) for file, reason in passed_over],
    )


def all_required_backends_present(meta: MethodMeta, host: Host) -> bool:
    """Whether every backend of the method's stored plans is available on this host."""
    return all(map(host.is_available, meta.backends))
