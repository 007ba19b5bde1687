"""SmolLM2, and small models with random weights, written by onnxruntime-genai's own builder."""

import contextlib
import io
import json
import os
import sys
from pathlib import Path
from typing import Any

sys.path.append(str(Path(__file__).resolve().parents[1] / "models"))

import zoo

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
VOCABULARY = 320
_SIZES = {
    "vocab_size": VOCABULARY,
    "hidden_size": 128,
    "intermediate_size": 192,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 512,
    "initializer_range": 0.1,
    "bos_token_id": 1,
    "eos_token_id": 2,
    "pad_token_id": 0,
}
_LONG_ROPE = {
    "rope_type": "longrope",
    "type": "longrope",
    "rope_theta": 10000.0,
    "short_factor": [1 + i / 16 for i in range(16)],
    "long_factor": [2 + i / 4 for i in range(16)],
    "original_max_position_embeddings": 4096,
}

_SECTIONED_ROPE = {"rope_type": "default", "rope_theta": 10000.0, "mrope_section": [6, 5, 5]}
_QWEN3_5 = {
    "head_dim": 128,
    "layer_types": ["linear_attention", "full_attention"],
    "linear_key_head_dim": 32,
    "linear_value_head_dim": 32,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
    "rope_parameters": _SECTIONED_ROPE | {"partial_rotary_factor": 0.25, "mrope_interleaved": True},
}
_QWEN_VISION = {"depth": 1, "hidden_size": 32, "num_heads": 2, "out_hidden_size": 128}

#: The class in transformers, and what differs from _SIZES. The builder leaves out a vision model.
FAMILIES: dict[str, tuple[str, dict[str, Any]]] = {
    "llama": ("Llama", {}),
    "mistral": ("Mistral", {"sliding_window": 12}),
    "qwen2": ("Qwen2", {"tie_word_embeddings": True}),
    "qwen3": ("Qwen3", {"head_dim": 48}),
    "qwen2-vl": ("Qwen2_5_VL", {"rope_parameters": _SECTIONED_ROPE, "vision": _QWEN_VISION}),
    "qwen3.5": ("Qwen3_5", _QWEN3_5 | {"vision": _QWEN_VISION}),
    "lfm2": ("Lfm2", {"layer_types": ["conv", "full_attention"]}),
    "ernie": ("Ernie4_5", {"head_dim": 32}),
    "hunyuan": ("HunYuanDenseV1", {"head_dim": 32}),
    "nemotron": ("Nemotron", {}),
    "phi2": ("Phi", {"num_key_value_heads": 4, "partial_rotary_factor": 0.5}),
    "phi3": ("Phi3", {"original_max_position_embeddings": 512, "sliding_window": 16}),
    "phi3-long": ("Phi3", {"max_position_embeddings": 8192, "rope_parameters": _LONG_ROPE}),
    "granite": ("Granite", {"attention_multiplier": 0.125, "logits_scaling": 4.0}),
    "olmo": ("Olmo", {}),
    "gemma": ("Gemma", {"head_dim": 32}),
    "gemma2": ("Gemma2", {"head_dim": 32, "sliding_window": 12, "attn_logit_softcapping": 2.0}),
    "gemma3": (
        "Gemma3",
        {"head_dim": 32, "sliding_window": 12, "num_hidden_layers": 6, "hidden_size": 64},
    ),
}

#: The builder's precision, its execution provider and its extra options.
FORMS: dict[str, tuple[str, str, list[str]]] = {
    "float32": ("fp32", "cpu", []),
    "float16": ("fp16", "cpu", []),
    "int4": ("int4", "cpu", []),
    "int8": ("int8", "cpu", []),
    "int4-zero-points": ("int4", "cpu", ["is_symmetric=false", "block_size=64"]),
    "int4-k-quant": ("int4", "cpu", ["algo_config=k_quant"]),
    "int4-exact": ("int4", "cpu", ["accuracy_level=0", "block_size=16"]),
    "int4-qdq": ("int4", "cpu", ["use_qdq=true"]),
    "int4-float16": ("int4", "webgpu", []),
}


def save_checkpoint(family: str, folder: Path) -> None:
    import tokenizers
    import torch
    import transformers

    name, changes = FAMILIES[family]
    settings, task = _SIZES | changes, "CausalLM"
    if vision := settings.pop("vision", None):
        settings, task = {"text_config": settings, "vision_config": vision}, "ConditionalGeneration"
    kind = getattr(transformers, f"{name}For{task}")
    torch.manual_seed(1)
    model = kind(kind.config_class(**settings))
    with torch.no_grad():  # biases start at 0 and norms at 1, which would hide their use
        for weights in model.parameters():
            if weights.ndim == 1:
                weights += 0.1 * torch.randn_like(weights)
    model.save_pretrained(folder)
    words = tokenizers.models.WordLevel({f"w{i}": i for i in range(VOCABULARY)}, "w0")
    tokenizer = tokenizers.Tokenizer(words)
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    ends = {"bos_token": "w1", "eos_token": "w2", "pad_token": "w0", "unk_token": "w0"}
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, **ends).save_pretrained(folder)


def run_builder(source: str, form: str, folder: Path) -> None:
    """`source` is a folder, or a model's name on the hub."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    from onnxruntime_genai.models import builder

    precision, provider, extras = FORMS[form]
    name, path = (None, source) if os.path.isdir(source) else (source, "")
    arguments = (name, path, str(folder), precision, provider, str(folder.parent / "downloads"))
    with contextlib.redirect_stdout(io.StringIO()):
        options = builder.parse_extra_options(*arguments, ["hf_token=false", *extras])
        config = options["hf_details"]["hf_config"]
        if config.model_type == "gemma3_text":  # the builder reads these as transformers 4 had them
            config.rope_local_base_freq = config.rope_parameters["sliding_attention"]["rope_theta"]
            config.rope_parameters = config.rope_parameters["full_attention"]
        builder.create_model(*arguments, **options)
    # A float16 graph with 4-bit weights is written only for a GPU, and runs on a CPU too.
    settings = json.loads((folder / "genai_config.json").read_text())
    settings["model"]["decoder"]["session_options"]["provider_options"] = []
    # With a window in no layer's cache, onnxruntime-genai 0.18 makes every cache too small.
    if settings["model"]["decoder"].get("sliding_window", {}).get("layers") == []:
        del settings["model"]["decoder"]["sliding_window"]
    (folder / "genai_config.json").write_text(json.dumps(settings, indent=2))


def _folder(name: str) -> Path:
    return zoo.cache_dir() / "language" / name


def small(family: str, form: str) -> Path:
    folder, checkpoint = _folder(f"{family}-{form}"), _folder(family)
    if not (folder / "tokenizer.json").exists():
        save_checkpoint(family, checkpoint)
        run_builder(str(checkpoint), form, folder)
    return folder


def smollm2(form: str) -> Path:
    folder = _folder(f"smollm2-{form}")
    if not (folder / "tokenizer.json").exists():
        run_builder(SMOLLM2, form, folder)
    return folder
