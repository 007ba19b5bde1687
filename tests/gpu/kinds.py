"""The whole models that must each be one region on a GPU. Run it to export them."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "models"))

import zoo

_IMAGES = ("densenet121", "deeplabv3", "unet", "yolo", "swin-t")
_SEQUENCES = ("swin-t", "whisper-tiny-encoder", "distilbert")
_OF_THE_ZOO = (
    *_IMAGES,
    *"resnet18 mobilenetv2 whisper-tiny-encoder distilbert minilm minilm-fused".split(),
    *"minilm-float16 minilm-int8 minilm-qdq resnet50-qdq resnet50-qoperator".split(),
)
_FORMS = [
    *((network, "float16", zoo.HALF_PRECISION) for network in (*_IMAGES, *_SEQUENCES)),
    *((network, "qdq", zoo.SEEDED_AND_QUANTISED) for network in _IMAGES if network != "swin-t"),
    *((network, "int8", zoo.DYNAMICALLY_QUANTISED) for network in _SEQUENCES),
]
ENTRIES = {name: zoo.ENTRIES[name] for name in _OF_THE_ZOO} | {
    f"{network}-{form}": zoo.Entry(f"{network}-{form}", network, form, tolerance)
    for network, form, tolerance in _FORMS
}

if __name__ == "__main__":
    import export

    for entry in ENTRIES.values():
        print(export.ensure(entry), flush=True)
