"""SmolLM2 for llama.cpp, with every matrix at Q4_0 and no tokenizer."""

import json
from pathlib import Path

import families

# llama.cpp's names, and the checkpoint's.
_LAYER = {
    "attn_norm": "input_layernorm",
    "attn_q": "self_attn.q_proj",
    "attn_k": "self_attn.k_proj",
    "attn_v": "self_attn.v_proj",
    "attn_output": "self_attn.o_proj",
    "ffn_norm": "post_attention_layernorm",
    "ffn_gate": "mlp.gate_proj",
    "ffn_up": "mlp.up_proj",
    "ffn_down": "mlp.down_proj",
}


def ensure(file: Path) -> None:
    if file.exists():
        return
    import gguf
    import huggingface_hub
    import safetensors.torch

    def download(name: str) -> str:
        cache = file.parent / "downloads"
        return huggingface_hub.hf_hub_download(families.SMOLLM2, name, cache_dir=cache, token=False)

    config = json.loads(Path(download("config.json")).read_text())
    weights = safetensors.torch.load_file(download("model.safetensors"))
    head_size = config["hidden_size"] // config["num_attention_heads"]
    writer = gguf.GGUFWriter(partial := file.with_suffix(".part"), "llama")
    writer.add_tokenizer_model("no_vocab")
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])

    names = {"token_embd": "embed_tokens", "output_norm": "norm"}
    for layer in range(config["num_hidden_layers"]):
        names |= {f"blk.{layer}.{own}": f"layers.{layer}.{name}" for own, name in _LAYER.items()}
    for own, name in names.items():
        array = weights[f"model.{name}.weight"].float().numpy()
        if own.endswith(("attn_q", "attn_k")):  # llama.cpp rotates neighbours, not halves
            halves = array.reshape(-1, 2, head_size // 2, array.shape[1])
            array = halves.swapaxes(1, 2).reshape(array.shape)
        kind = gguf.GGMLQuantizationType.Q4_0 if array.ndim == 2 else gguf.GGMLQuantizationType.F32
        writer.add_tensor(f"{own}.weight", gguf.quants.quantize(array, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    partial.rename(file)
