"""A one-layer language model with random weights, in the form of onnxruntime-genai's builder."""

import json

import numpy as np
import onnx

WORDS = ["<unk>", "<|user|>", "<|end|>", "<|bot|>", "\x1b[2J", *(f"w{i}" for i in range(5, 48))]
END = 2
CONTEXT = 600
CARRY = {f"present.0.{kind}": f"past_key_values.0.{kind}" for kind in ("key", "value")}

_GRAPH = """<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]>
decoder (int64[batch, tokens] input_ids, int64[batch, total] attention_mask,
         float[batch, 1, past, size] key, float[batch, 1, past, size] value)
    => (float[batch, tokens, 48] logits, float[batch, 1, total, size] new_key,
        float[batch, 1, total, size] new_value)
    <int64[1] axis = {1}, int64 one = {1}>
{
    ones = ReduceSum<keepdims = 0>(attention_mask, axis)
    last = Sub(ones, one)
    last32 = Cast<to = 6>(last)
    shape = Shape(attention_mask)
    width = Gather(shape, one)
    width32 = Cast<to = 6>(width)
    x = Gather(table, input_ids)
    qkv = MatMul(x, projection)
    seen, new_key, new_value = com.microsoft.GroupQueryAttention<
        num_heads = 2, kv_num_heads = 1, do_rotary = 1 WINDOW
    >(qkv, , , key, value, last32, width32, cos, sin)
    sum = Add(x, seen)
    scores = MatMul(sum, head)
    logits = Add(scores, bias)
}"""


def decoder(window=0, favourite=None):
    sliding = f", local_window_size = {window}, sliding_window_cache = 1" if window else ""
    model = onnx.parser.parse_model(_GRAPH.replace("WINDOW", sliding))
    random = np.random.default_rng(1)
    angles = np.outer(np.arange(CONTEXT), 0.5 ** np.arange(8))
    weights = {
        "table": random.normal(size=(48, 32)),
        "projection": random.normal(size=(32, 64)) / 3,
        "head": random.normal(size=(32, 48)) / 5,
        "bias": 100 * (np.arange(48) == favourite)
        - 100 * (np.arange(48) < 5) * (favourite is None),
        "cos": np.cos(angles),
        "sin": np.sin(angles),
    }
    for name, array in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(array.astype("f"), name))
    names = dict(
        zip(("new_key", "new_value", "key", "value"), (*CARRY, *CARRY.values()), strict=True)
    )
    for value in (*model.graph.input, *model.graph.output):
        value.name = names.get(value.name, value.name)
    for node in model.graph.node:
        node.input[:] = [names.get(name, name) for name in node.input]
        node.output[:] = [names.get(name, name) for name in node.output]
    return model.SerializeToString()


def write_folder(folder, favourite=None, **changes):
    """`favourite` is a token that always wins. `changes` go in the config's "model"."""
    folder.mkdir(exist_ok=True)
    (folder / "model.onnx").write_bytes(decoder(favourite=favourite))
    sizes = {"num_hidden_layers": 1, "num_key_value_heads": 1, "head_size": 16}
    model = {"type": "llama", "context_length": CONTEXT, "vocab_size": 48, "eos_token_id": END}
    model["decoder"] = sizes | {"filename": "model.onnx"}
    config = {"model": model | changes, "search": {"past_present_share_buffer": True}}
    (folder / "genai_config.json").write_text(json.dumps(config))
    return folder


def feed(ids, past=0):
    ids = np.atleast_2d(ids)
    return {"input_ids": ids, "attention_mask": np.ones((len(ids), past + ids.shape[1]), np.int64)}


def plain_run(module, ids, rows=0):
    """The logits and the caches of one run with no session."""
    empty = np.zeros((1, 1, rows, 16), np.float32)
    return module.run(feed(ids) | dict.fromkeys(CARRY.values(), empty))
