"""Tenon in Ray's workers. Needs the `ray` extra."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ._arrays import Array
from ._host import Host, PathLike
from ._module import Module, Options, Source
from ._reports import InvalidArgumentError

try:
    import ray
except ImportError as error:
    raise ImportError('tenon.ray needs Ray: pip install "ray[data,serve]"') from error


def _granted_threads() -> int | None:
    """None outside a task or an actor. A share of one CPU, or none at all, is one thread."""
    if not ray.is_initialized():
        return None
    context: Any = ray.get_runtime_context()
    if context.worker.mode != ray.WORKER_MODE:
        return None
    return max(1, int(context.get_assigned_resources().get("CPU", 0)))


class Predictor:
    """A callable for Ray Data's `map_batches`, or for any actor.

    It is made in the worker, so paths are that machine's, and so are the backends that the config
    admits. It uses no more threads than Ray gave it CPUs.

    Each input is read from the column of its name, or from `columns[input]`. A result holds the
    outputs by name and the columns in `keep`: by default, all that are not inputs.
    """

    def __init__(
        self,
        model: Source,
        config_file: PathLike | None = None,
        *,
        options: Options | None = None,
        columns: Mapping[str, str] | None = None,
        keep: Iterable[str] | None = None,
        name: str = "",
        method: str = "",
    ) -> None:
        self.host = Host(config_file)
        granted = _granted_threads()
        if granted is not None and granted < self.host.threads:
            self.host = Host(config_file, threads=granted)
        self.module = Module(self.host, model, options, name=name)
        self._method = method
        self._meta = self.module.method(method).meta
        self._columns = {given.name: given.name for given in self._meta.inputs}
        if unknown := (columns or {}).keys() - self._columns.keys():
            raise InvalidArgumentError(
                f"columns names {sorted(unknown)}, but the inputs are {list(self._columns)}"
            )
        self._columns.update(columns or {})
        self._keep = None if keep is None else [keep] if isinstance(keep, str) else list(keep)

    def __call__(self, batch: Mapping[str, Any]) -> dict[str, Array]:
        read = list(self._columns.values())
        kept = [key for key in batch if key not in read] if self._keep is None else self._keep
        if missing := [key for key in [*read, *kept] if key not in batch]:
            raise InvalidArgumentError(f"the batch lacks {missing}; its columns are {list(batch)}")
        names = [made.name for made in self._meta.outputs]
        if clash := [key for key in kept if key in names]:
            raise InvalidArgumentError(f"outputs would replace the columns {clash}; pass keep=")
        inputs = {key: _stacked(column, batch[column]) for key, column in self._columns.items()}
        outputs = self.module.run(inputs, method=self._method)
        return {key: batch[key] for key in kept} | dict(zip(names, outputs, strict=True))


def _stacked(column: str, values: Any) -> Any:
    """Ray gives a column of lists, as Parquet holds vectors, as an array of arrays."""
    if not isinstance(values, np.ndarray) or values.dtype != object or values.size == 0:
        return values
    rows = [_stacked(column, row) for row in values]
    if len({np.shape(row) for row in rows}) > 1:
        raise InvalidArgumentError(f'the rows of column "{column}" differ in shape; pad them')
    return np.stack(rows)
