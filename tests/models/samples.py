"""Seeded inputs for each network, and the decoding loop of the language models."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Feed = dict[str, Array]
Runner = Callable[[Feed], list[Array]]


@dataclass(frozen=True)
class Decoder:
    """A language model on the hub, and the shape of its key-value cache."""

    source: str
    layers: int
    heads: int
    head_size: int = 64

    def cache_names(self, prefix: str) -> list[str]:
        return [f"{prefix}.{i}.{part}" for i in range(self.layers) for part in ("key", "value")]

    def feed(self, ids: Array, past: list[Array]) -> Feed:
        (batch, length), seen = ids.shape, past[0].shape[2]
        return {
            "input_ids": ids,
            "attention_mask": np.ones((batch, seen + length), np.int64),
            "position_ids": np.tile(np.arange(seen, seen + length, dtype=np.int64), (batch, 1)),
            **dict(zip(self.cache_names("past_key_values"), past, strict=True)),
        }


DECODERS = {
    "distilgpt2": Decoder("distilbert/distilgpt2", layers=6, heads=12),
    "smollm2": Decoder("HuggingFaceTB/SmolLM2-135M-Instruct", layers=30, heads=3),
}
LARGE_TABLE_ROWS = 560_000
#: The one input of each network that takes no 224x224 image, less its batch axis.
INPUTS = {
    "deeplabv3": ("input", (3, 320, 320)),
    "yolo": ("input", (3, 640, 640)),
    "unet": ("input", (3, 256, 256)),
    "lstm": ("input", (100, 128)),
    "gru": ("input", (100, 128)),
    "ocr-detector": ("x", (3, 640, 480)),
    "ocr-recogniser": ("x", (3, 48, 320)),
}
#: "The quick brown fox jumps over the", in GPT-2's vocabulary.
PROMPT = [464, 2068, 7586, 21831, 18045, 625, 262]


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


def _plain_feed(network: str, batch: int) -> Feed:
    name, shape = INPUTS.get(network, ("input", (3, 224, 224)))
    return {name: _noise(batch, *shape)}


def _one_request(network: str) -> Feed | None:
    """For the published networks whose inputs are not just noise."""
    generator = np.random.default_rng(1)
    if network == "magika":
        return {"bytes": generator.integers(0, 256, (1, 2048), np.int32)}
    if network == "silero-vad":
        state = np.zeros((2, 1, 128), np.float32)
        return {"input": 0.1 * _noise(1, 576), "state": state, "sr": np.array(16000)}
    if network == "piper":
        scales = np.array([0.667, 1, 0.8], np.float32)
        phonemes = generator.integers(3, 60, (1, 80))
        return {"input": phonemes, "input_lengths": np.array([80]), "scales": scales}
    if network == "kokoro":
        phonemes = np.pad(generator.integers(43, 68, (1, 18)), [(0, 0), (1, 1)])
        speed = np.ones(1, np.float32)
        return {"input_ids": phonemes, "style": 0.1 * _noise(1, 256), "speed": speed}
    return None


def decode(
    run: Runner, steps: int, network: str = "distilgpt2"
) -> Iterator[tuple[Feed, list[Array]]]:
    """Greedy decoding from PROMPT, each step fed the cache that `run` itself gave."""
    ids = np.array([PROMPT], np.int64)
    decoder = DECODERS[network]
    past = [np.zeros((1, decoder.heads, 0, decoder.head_size), np.float32)] * (2 * decoder.layers)
    for _ in range(steps):
        feed = decoder.feed(ids, past)
        logits, *past = outputs = run(feed)
        yield feed, outputs
        ids = logits[:, -1:].argmax(-1).astype(np.int64)


def example(network: str) -> Feed:
    """What an exporter traces. No dynamic axis is 0 or 1, which it would take for a constant."""
    if decoder := DECODERS.get(network):
        past = [_noise(2, decoder.heads, 5, decoder.head_size) for _ in range(2 * decoder.layers)]
        return decoder.feed(np.array([PROMPT[:3], PROMPT[3:6]], np.int64), past)
    if network in ("minilm", "distilbert"):
        return _sentences([9, 6], network == "minilm")
    if network == "whisper-tiny-encoder":
        return {"input_features": _noise(2, 80, 3000)}
    return _plain_feed(network, 2)


def feeds(network: str, run: Runner) -> list[Feed]:
    """The inputs of the stored data sets. The first has batch 1."""
    if network in DECODERS:
        return [feed for feed, _ in decode(run, 2, network)]
    if network in ("minilm", "distilbert"):
        batches = [[128], [7], [33, 12, 20], [64, 3, 50, 64, 17, 9, 41, 28]]
        return [_sentences(lengths, network == "minilm") for lengths in batches]
    if network == "whisper-tiny-encoder":
        return [{"input_features": 0.5 * _noise(1, 80, 3000)}]
    if network == "large-table":
        return [{"ids": np.array(ids)} for ids in ([LARGE_TABLE_ROWS - 1], [0, 530_000, 7])]
    if request := _one_request(network):
        return [request]
    return [_plain_feed(network, batch) for batch in (1, 3)]
