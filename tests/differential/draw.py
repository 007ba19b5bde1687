"""Seeded random choices, and the registry of node generators."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

FLOATS = ["float32", "float32", "float32", "float64", "float16"]
SIGNED = ["int32", "int64", "int8", "int16"]
UNSIGNED = ["uint8", "uint16", "uint32", "uint64"]
COMMON = [*FLOATS, "int32", "int64"]
NUMBERS = [*COMMON, *SIGNED, *UNSIGNED]
ANY = [*NUMBERS, "bool"]
NEWEST_OPSET = 25


@dataclass
class Node:
    """One node and its inputs. None stands for an omitted input or attribute."""

    inputs: Sequence[np.ndarray | None]
    attributes: dict[str, Any] = field(default_factory=dict)
    outputs: int = 1
    omitted_outputs: Sequence[int] = ()
    constant_scalars: bool = False
    steps: int = 0
    """How far an 8-bit output may be from ONNX Runtime's."""


class Draw:
    """The source of every choice for one case, whose operator and opset are already chosen."""

    def __init__(self, rng: np.random.Generator, op: str, opset: int):
        self.rng = rng
        self.op = op
        self.opset = opset

    def int(self, low, high):
        return int(self.rng.integers(low, high + 1))

    def ints(self, count, low, high):
        return [self.int(low, high) for _ in range(count)]

    def real(self, low, high):
        return float(self.rng.uniform(low, high))

    def chance(self, probability=0.5):
        return bool(self.rng.random() < probability)

    def pick(self, *choices):
        return choices[self.int(0, len(choices) - 1)]

    def maybe(self, value, since=0):
        """The value or None; always None before the opset that introduced it."""
        return value if self.opset >= since and self.chance() else None

    def flag(self, since=0):
        return self.pick(None, 0, 1, 1) if self.opset >= since else None

    def shape(self, least_rank=0, most_rank=4, empty=True):
        shape = self.ints(self.int(least_rank, most_rank), 1, 5)
        if shape and self.chance(0.15):
            shape[self.int(0, len(shape) - 1)] = self.int(17, 70)
        if shape and empty and self.chance(0.08):
            shape[self.int(0, len(shape) - 1)] = 0
        return shape

    def narrowed(self, shape):
        """A shape that broadcasts to this one."""
        kept = shape[self.int(0, len(shape)) if self.chance() else 0 :]
        return [1 if self.chance(0.3) else dim for dim in kept]

    def signed(self, index, size, since=11):
        """The index, or the negative one that means the same where the opset allows it."""
        return index - size if self.opset >= since and self.chance() else index

    def axis(self, rank, since=11):
        return self.signed(self.int(0, rank - 1), rank, since)

    def axes(self, rank, least=1):
        chosen = self.rng.permutation(rank)[: self.int(least, rank)]
        return [self.signed(int(axis), rank) for axis in chosen]

    def array(self, shape, dtype="float32", low=-4, high=4):
        kind = np.dtype(dtype).kind
        if kind == "f":
            return np.asarray(self.rng.uniform(low, high, shape), dtype)
        if kind == "b":
            return np.asarray(self.rng.random(shape) < 0.5)
        least = max(low, 0) if kind == "u" else low
        return np.asarray(self.rng.integers(np.ceil(least), int(high) + 1, shape), dtype)

    def tensor(self, dtypes, least_rank=0, most_rank=4, empty=True):
        return self.array(self.shape(least_rank, most_rank, empty), self.pick(*dtypes))

    def like(self, x, shape, low=-4, high=4):
        return self.array(shape, x.dtype, low, high)

    def full_range(self, shape, dtype):
        return self.array(shape, dtype, np.iinfo(dtype).min, np.iinfo(dtype).max)

    def indices(self, shape, size):
        low = -size if self.opset >= 11 else 0
        return self.array(shape, self.pick("int32", "int64"), low, size - 1)

    def moved(self, node, since, **lists):
        """Adds integer lists that were attributes, and are inputs from this opset on."""
        if self.opset >= since:
            node.inputs = [*node.inputs, *(int64(value) for value in lists.values())]
        else:
            node.attributes |= lists
        return node


def int64(values):
    return None if values is None else np.array(values, np.int64)


@dataclass
class Generator:
    make: Callable[[Draw], Node]
    since: int
    until: int


GENERATORS: dict[str, Generator] = {}


def generates(ops: str, since: int = 7, until: int = NEWEST_OPSET):
    """Each of `ops` may have a domain and a variant: "com.microsoft.Gelu", "Attention+cache"."""

    def register(make):
        GENERATORS.update({op: Generator(make, since, until) for op in ops.split()})
        return make

    return register
