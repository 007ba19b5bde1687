"""Decoders on the vulkan backend: the CPU's tokens, from a cache that stays on the device."""

import json
from pathlib import Path

import families
import numpy as np
import pytest
import tenon

CASES = [(family, "int4") for family in ("llama", "mistral", "qwen3", "phi2", "gemma2")]
CASES += [("llama", form) for form in ("int8", "int4-zero-points", "int4-qdq", "int4-float16")]
#: LanguageModel pads the mask to this many positions.
MASK = 256


def check_decoding(folder: Path, prompt: list[int], count: int) -> None:
    host = tenon.Host(use=["vulkan"], set=["vulkan.allow_software=true"])
    tokens = tenon.LanguageModel(folder, host).generate(prompt, count, stop_at_end=False)
    ours = [next(tokens)]
    host.start_trace()
    ours += tokens
    events = json.loads(host.stop_trace())["traceEvents"]

    on_cpu = tenon.LanguageModel(folder, tenon.Host(use=["portable"]))
    assert ours == list(on_cpu.generate(prompt, count, stop_at_end=False))
    crossings = [event["args"] for event in events if "args" in event]
    assert len(crossings) == count - 1  # one region for each token, and no copy
    words = json.loads((folder / "genai_config.json").read_text())["model"]["vocab_size"]
    logits = np.dtype(on_cpu.module.meta.outputs[0].dtype).itemsize * words
    for crossing in crossings:
        assert crossing["bytes_to_device"] <= 8 * (MASK + 2)  # with an id and its position
        assert crossing["bytes_from_device"] == logits


@pytest.mark.parametrize("family, form", CASES)
def test_each_family_and_form(family: str, form: str) -> None:
    check_decoding(families.small(family, form), list(range(3, 24)), 8)


def test_smollm2() -> None:
    check_decoding(families.smollm2("int4"), [504, 3575, 282, 4649, 314], 8)
