"""Tenon's tokens and logits beside those of onnxruntime-genai and ONNX Runtime."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import families
import numpy as np
import onnxruntime
import onnxruntime_genai as genai
import pytest
import tenon
import tokenizers

# Model-written, for these tests.
TEXT = (
    "The harbour town woke late in winter. Fishing boats stayed at their moorings until the fog "
    "lifted, and the baker, who had been up since four, sold most of her bread to people with "
    "nowhere to go. At the top of the hill stood a school with two classrooms and one teacher. He "
    "taught arithmetic in the morning and history after lunch, and on Fridays he took the children "
    "down to the shore to count the birds. Nobody could remember a year in which the numbers had "
    "agreed. When the new road was finished, visitors began to arrive from the city, first in ones "
    "and twos and then by the coachload. They asked for coffee, maps and stories. The town had "
    "plenty of the last, and soon learned to supply the others. A carpenter turned his workshop "
    "into a museum of knots and nets, charged a small fee at the door, and was surprised to find "
    "that he earned more by explaining his trade than he ever had by practising it. His daughter, "
    "who kept the accounts, wrote down every question that a visitor asked, and after three "
    "summers she had filled a notebook. It became the first guide to the coast, and it is still "
    "in print, although the road has since been widened twice and the school has closed."
)
BACKENDS = ["onednn", "portable"]


def host(backend, isa="auto"):
    return tenon.Host(use=[backend], set=[f"onednn.isa={isa}"], threads=2)


def random_prompt(length):
    return np.random.default_rng(length).integers(3, families.VOCABULARY, length).tolist()


def genai_tokens(folder, prompt, count):
    model = genai.Model(str(folder))
    settings = genai.GeneratorParams(model)
    settings.set_search_options(do_sample=False, max_length=len(prompt) + count)
    generator = genai.Generator(model, settings)
    generator.append_tokens(prompt)
    while not generator.is_done():
        generator.generate_next_token()
    return generator.get_sequence(0)[len(prompt) :].tolist()


def whole_feed(folder, module, ids):
    """For one plain run with empty caches. A sliding one has room for every token."""
    decoder = json.loads((folder / "genai_config.json").read_text())["model"]["decoder"]
    ids, names = np.array([ids]), [info.name for info in module.meta.inputs]
    known = {"input_ids": ids, "attention_mask": np.ones_like(ids)}
    known["position_ids"] = np.arange(ids.size)[None]
    feed = {}
    for info in module.meta.inputs:
        rows = (
            max(ids.size, 16)
            if "past_sliding_length" in info.shape and "position_ids" not in names
            else 0
        )
        shape = (1, decoder["num_key_value_heads"], rows, decoder["head_size"])
        if info.name.endswith((".conv", ".recurrent")):
            shape = (1, *info.shape[1:])
        if info.name == "position_ids" and len(info.shape) == 3:
            known[info.name] = np.stack([known[info.name]] * 3)
        feed[info.name] = known.get(info.name, np.zeros(shape)).astype(info.dtype)
    return feed


def both_logits(folder, on, ids, optimised=True):
    module = tenon.Module(on, folder / "model.onnx")
    feed = whole_feed(folder, module, ids)
    options = onnxruntime.SessionOptions()
    if not optimised:  # or it rounds the inputs of DequantizeLinear's products to bytes
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    theirs = onnxruntime.InferenceSession(folder / "model.onnx", options).run(["logits"], feed)[0]
    return module.run(feed)[0][0].astype(np.float64), theirs[0].astype(np.float64)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("family", families.FAMILIES)
def test_greedy_tokens_in_float32_are_genais(family, backend):
    folder = families.small(family, "float32")
    model = tenon.LanguageModel(folder, host(backend))
    for length in (1, 9, 250, 300):
        prompt = random_prompt(length)
        assert list(model.generate(prompt, 24)) == genai_tokens(folder, prompt, 24)


@pytest.mark.parametrize("length", [4090, 4200])
def test_phi3_changes_its_angles_where_genai_does(length):
    folder, prompt = families.small("phi3-long", "float32"), random_prompt(length)
    assert list(tenon.LanguageModel(folder).generate(prompt, 16)) == genai_tokens(
        folder, prompt, 16
    )


# As a share of the largest logit. Two runtimes round inputs to bytes differently.
TOLERANCES = {"float32": 1e-4, "int4-exact": 1e-4, "int4-qdq": 1e-4, "float16": 1e-2}
CASES = [(family, "int4") for family in families.FAMILIES if family != "qwen3.5"]
# With random weights, its gated norm magnifies that rounding, so neither runtime is let round.
CASES += [("qwen3.5", "int4-exact")]
CASES += [("llama", form) for form in families.FORMS if form != "int4"]
CASES += [("qwen2", "int8"), ("qwen2", "int4-k-quant"), ("qwen2", "int4-float16")]
CASES += [("gemma3", "float16"), ("phi3", "float16"), ("qwen3", "float16")]


@pytest.mark.parametrize(
    "backend, isa", [("onednn", "auto"), ("onednn", "avx2"), ("portable", "auto")]
)
@pytest.mark.parametrize("family, form", CASES)
def test_each_form_gives_onnx_runtimes_logits(family, form, backend, isa):
    folder, on, prompt = families.small(family, form), host(backend, isa), random_prompt(21)
    tokens = list(tenon.LanguageModel(folder, on).generate(prompt, 12, stop_at_end=False))
    ours, theirs = both_logits(folder, on, prompt + tokens[:-1], optimised=form != "int4-qdq")
    allowed = TOLERANCES.get(form, 5e-2) * np.abs(theirs).max()
    assert np.abs(ours - theirs).max() <= allowed
    # Each token that was made one at a time is, as nearly, the best of the whole run's.
    steps = theirs[len(prompt) - 1 :]
    assert (steps.max(1) - steps[np.arange(12), tokens]).max() <= allowed


def test_a_graph_that_cannot_go_on_from_a_cache_reads_its_prompt_whole():
    folder, prompt = families.small("llama", "float16"), random_prompt(300)
    model = tenon.LanguageModel(folder)
    context = model.context()
    for length in (300, 280, 290):
        assert list(context.generate(prompt[:length], 1)) == genai_tokens(
            folder, prompt[:length], 1
        )


@pytest.mark.parametrize("family", ["qwen3.5", "lfm2"])
def test_a_recurrent_state_goes_on_with_a_longer_prompt_and_starts_again_with_another(family):
    folder, prompt = families.small(family, "float32"), random_prompt(40)
    context = tenon.LanguageModel(folder).context()
    reply = list(context.generate(prompt, 5))
    for later in (prompt + reply + prompt[:7], prompt[:20], prompt[:20]):
        assert list(context.generate(later, 5)) == genai_tokens(folder, later, 5)


def smollm2_ids(folder):
    return tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json")).encode(TEXT).ids


def test_smollm2s_greedy_tokens_in_float32_are_genais():
    folder = families.smollm2("float32")
    model, ids = tenon.LanguageModel(folder), smollm2_ids(folder)
    for prompt in (ids[:8], ids + ids[:40]):
        assert list(model.generate(prompt, 40)) == genai_tokens(folder, prompt, 40)


@pytest.mark.parametrize("isa", ["auto", "avx2"])
def test_smollm2s_perplexity_in_int4_is_onnx_runtimes(isa):
    folder = families.smollm2("int4")
    ids = smollm2_ids(folder)

    def perplexity(logits):
        logits = logits[:-1] - logits[:-1].max(1, keepdims=True)
        chosen = logits[np.arange(len(logits)), ids[1:]]
        return np.exp(np.mean(np.log(np.exp(logits).sum(1)) - chosen))

    ours, theirs = map(perplexity, both_logits(folder, host("onednn", isa), ids))
    print(f"perplexity of {len(ids)} tokens: {ours:.3f}, and ONNX Runtime's {theirs:.3f}")
    assert ours == pytest.approx(theirs, rel=0.01)


def test_smollm2_chats():
    done = subprocess.run(
        [sys.executable, "-m", "tenon.chat", families.smollm2("int4"), "--max-new-tokens", "30"],
        input="What is the capital of France?\nAnd of Italy?\n",
        capture_output=True,
        text=True,
        check=True,
    )
    assert re.search("Paris.*Rome", done.stdout, re.DOTALL), done.stdout


def test_the_cpp_example_gives_the_same_tokens():
    folder = families.smollm2("int4")
    prompt = smollm2_ids(folder)[:12]
    example = Path(__file__).parents[2] / "build/bin/tenon-generate"
    printed = subprocess.check_output([example, folder / "model.onnx", "10", *map(str, prompt)])
    expected = tenon.LanguageModel(folder).generate(prompt, 10, stop_at_end=False)
    assert list(map(int, printed.split())) == list(expected)
