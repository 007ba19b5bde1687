"""Seeded inputs for each network, and the decoding loop of the language model."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Feed = dict[str, Array]
Runner = Callable[[Feed], list[Array]]

DECODER_LAYERS = 6
LARGE_TABLE_ROWS = 560_000
#: "The quick brown fox jumps over the", in GPT-2's vocabulary.
PROMPT = [464, 2068, 7586, 21831, 18045, 625, 262]


def cache_names(prefix: str) -> list[str]:
    return [f"{prefix}.{i}.{part}" for i in range(DECODER_LAYERS) for part in ("key", "value")]


def _noise(*shape: int) -> Array:
    return np.random.default_rng(shape).standard_normal(shape, dtype=np.float32)


def _sentences(lengths: list[int], token_types: bool) -> Feed:
    """BERT tokens between [CLS] and [SEP], padded to the longest row."""
    ids = np.zeros((len(lengths), max(lengths)), np.int64)
    generator = np.random.default_rng(lengths)
    for row, length in zip(ids, lengths, strict=True):
        row[:length] = [101, *generator.integers(2000, 20000, length - 2), 102]
    feed: Feed = {"input_ids": ids, "attention_mask": (ids != 0).astype(np.int64)}
    return feed | {"token_type_ids": np.zeros_like(ids)} if token_types else feed


def _decoder_feed(ids: Array, past: list[Array]) -> Feed:
    (batch, length), seen = ids.shape, past[0].shape[2]
    return {
        "input_ids": ids,
        "attention_mask": np.ones((batch, seen + length), np.int64),
        "position_ids": np.tile(np.arange(seen, seen + length, dtype=np.int64), (batch, 1)),
        **dict(zip(cache_names("past_key_values"), past, strict=True)),
    }


def decode(run: Runner, steps: int) -> Iterator[tuple[Feed, list[Array]]]:
    """Greedy decoding from PROMPT, each step fed the cache that `run` itself gave."""
    ids = np.array([PROMPT], np.int64)
    past = [np.zeros((1, 12, 0, 64), np.float32)] * (2 * DECODER_LAYERS)
    for _ in range(steps):
        feed = _decoder_feed(ids, past)
        logits, *past = outputs = run(feed)
        yield feed, outputs
        ids = logits[:, -1:].argmax(-1).astype(np.int64)


def example(network: str) -> Feed:
    """What an exporter traces. No dynamic axis is 0 or 1, which it would take for a constant."""
    if network == "distilgpt2":
        past = [_noise(2, 12, 5, 64) for _ in range(2 * DECODER_LAYERS)]
        return _decoder_feed(np.array([PROMPT[:3], PROMPT[3:6]], np.int64), past)
    if network in ("minilm", "distilbert"):
        return _sentences([9, 6], network == "minilm")
    if network == "whisper-tiny-encoder":
        return {"input_features": _noise(2, 80, 3000)}
    return {"input": _noise(2, 3, 224, 224)}


def feeds(network: str, run: Runner) -> list[Feed]:
    """The inputs of the stored data sets. The first has batch 1."""
    if network == "distilgpt2":
        return [feed for feed, _ in decode(run, 2)]
    if network in ("minilm", "distilbert"):
        batches = [[128], [7], [33, 12, 20], [64, 3, 50, 64, 17, 9, 41, 28]]
        return [_sentences(lengths, network == "minilm") for lengths in batches]
    if network == "whisper-tiny-encoder":
        return [{"input_features": 0.5 * _noise(1, 80, 3000)}]
    if network == "large-table":
        return [{"ids": np.array(ids)} for ids in ([LARGE_TABLE_ROWS - 1], [0, 530_000, 7])]
    return [{"input": _noise(batch, 3, 224, 224)} for batch in (1, 3)]
