"""The whole models that Tenon is checked on, and where their exported files live."""

import math
import os
from dataclasses import dataclass
from pathlib import Path

SAME_ANSWER = 1e-4


@dataclass(frozen=True)
class Entry:
    """One exported file. `tolerance` is a share of each output's largest magnitude."""

    name: str
    network: str
    form: str
    tolerance: float = SAME_ANSWER


def _from_both_exporters(network: str) -> list[Entry]:
    return [Entry(network, network, "torchscript"), Entry(f"{network}-dynamo", network, "dynamo")]


# A quantised value that lies near a step rounds either way, and later layers spread the change. So
# these bound only the whole run; stepwise.py holds each stretch between roundings to SAME_ANSWER.
QUANTISED = 5e-2
# With ranges taken at run time, one such step moves every later range. On MiniLM, ONNX Runtime with
# and without its optimiser differs from itself by 6.4e-2 on real tokens, and by 0.34 on padding,
# which only the stepwise check compares.
DYNAMICALLY_QUANTISED = 1e-1
# Seeded weights spread such a step further: ONNX Runtime differs from itself by 1.4e-1 on them.
SEEDED_AND_QUANTISED = 2e-1
HALF_PRECISION = 1e-2
# Kokoro's phases are chaotic: changing its style by one bit moves ONNX Runtime's own waveform by
# half of its peak. This asks only for the same length and no NaN; tests/apps compares the sound.
SAME_LENGTH = math.inf

ENTRIES = {
    entry.name: entry
    for entry in [
        *_from_both_exporters("resnet18"),
        Entry("resnet18-qdq", "resnet18", "qdq", QUANTISED),
        Entry("minilm", "minilm", "published"),
        Entry("minilm-torchscript", "minilm", "torchscript"),
        Entry("minilm-dynamo", "minilm", "dynamo"),
        Entry("minilm-int8", "minilm", "int8", DYNAMICALLY_QUANTISED),
        Entry("minilm-published-int8", "minilm", "published-int8", DYNAMICALLY_QUANTISED),
        Entry("minilm-fused", "minilm", "fused"),
        Entry("minilm-fused-int8", "minilm", "fused-int8", DYNAMICALLY_QUANTISED),
        Entry("minilm-float16", "minilm", "float16", HALF_PRECISION),
        *_from_both_exporters("resnet50"),
        *_from_both_exporters("mobilenetv2"),
        *_from_both_exporters("efficientnet-b0"),
        *_from_both_exporters("vit-b16"),
        *_from_both_exporters("distilbert"),
        *_from_both_exporters("distilgpt2"),
        Entry("smollm2", "smollm2", "torchscript"),
        *_from_both_exporters("whisper-tiny-encoder"),
        Entry("resnet50-qdq", "resnet50", "qdq", QUANTISED),
        Entry("resnet50-qoperator", "resnet50", "qoperator", QUANTISED),
        Entry("resnet50-float16", "resnet50", "float16", HALF_PRECISION),
        Entry("mobilenetv2-qdq", "mobilenetv2", "qdq", QUANTISED),
        Entry("mobilenetv2-qoperator", "mobilenetv2", "qoperator", QUANTISED),
        Entry("efficientnet-b0-qdq", "efficientnet-b0", "qdq", SEEDED_AND_QUANTISED),
        Entry("yolo-qdq", "yolo", "qdq", SEEDED_AND_QUANTISED),
        Entry("minilm-qdq", "minilm", "qdq", QUANTISED),
        Entry("resnet18-int8", "resnet18", "int8", DYNAMICALLY_QUANTISED),
        Entry("lstm-int8", "lstm", "int8", DYNAMICALLY_QUANTISED),
        *(
            Entry(name, name, "torchscript")
            for name in "resnext50 densenet121 swin-t deeplabv3 yolo unet lstm gru".split()
        ),
        *(
            Entry(name, name, "published")
            for name in ("magika", "ocr-detector", "ocr-recogniser", "silero-vad", "piper")
        ),
        Entry("kokoro", "kokoro", "published", SAME_LENGTH),
        Entry("large-table", "large-table", "generated"),
    ]
}


def cache_dir() -> Path:
    """TENON_MODEL_CACHE, else tenon/models in the user's cache folder."""
    if chosen := os.environ.get("TENON_MODEL_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tenon" / "models"


def entry_named(name: str) -> Entry:
    """For argparse."""
    if name not in ENTRIES:
        raise SystemExit(f"there is no model {name!r}; the choices are {', '.join(ENTRIES)}")
    return ENTRIES[name]
