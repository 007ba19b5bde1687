"""Choosing a token from its logits."""

import math

import numpy as np

from ._arrays import Array
from ._module import whole_number
from ._reports import InvalidArgumentError, TenonError

_NUMBERS = (int, float, np.integer, np.floating)


class Sampler:
    """The temperature applies first, then top-k, and then top-p to what is left."""

    def __init__(
        self, temperature: float, top_k: int | None, top_p: float | None, seed: int | None
    ) -> None:
        if not isinstance(temperature, _NUMBERS) or not 0 <= temperature < math.inf:
            raise InvalidArgumentError(f"temperature must be 0 or more, not {temperature!r}")
        if top_p is not None and (not isinstance(top_p, _NUMBERS) or not 0 < top_p <= 1):
            raise InvalidArgumentError(f"top_p must be above 0 and at most 1, not {top_p!r}")
        self._temperature = float(temperature)
        self._top_k = 0 if top_k is None else whole_number("top_k", top_k)
        self._top_p = 1.0 if top_p is None else float(top_p)
        seed = None if seed is None else whole_number("seed", seed)
        self._random = np.random.default_rng(seed) if temperature > 0 else None

    def choose(self, logits: Array) -> int:
        if logits.dtype != np.float32:
            logits = logits.astype(np.float32)
        best = int(logits.argmax())  # a NaN, if there is one
        if not math.isfinite(logits[best]):
            raise TenonError(f"the model gave {logits[best]} as the logit of token {best}")
        if self._random is None or self._top_k == 1:
            return best

        ids = np.arange(logits.size)
        if 0 < self._top_k < logits.size:
            ids = np.sort(np.argpartition(logits, -self._top_k)[-self._top_k :])
        with np.errstate(over="ignore", under="ignore"):
            weights = np.exp((logits[ids].astype(np.float64) - logits[best]) / self._temperature)
        if self._top_p < 1:
            falling = np.sort(weights)[::-1]
            sums = falling.cumsum()
            count = int(sums.searchsorted(self._top_p * sums[-1])) + 1
            kept = np.flatnonzero(weights >= falling[count - 1])
            if kept.size > count:  # a tie for the last place
                kept = kept[np.argsort(-weights[kept], kind="stable")[:count]]
            ids, weights = ids[kept], weights[kept]
        sums = weights.cumsum()
        return int(ids[sums.searchsorted(sums[-1] * (1 - self._random.random()))])
