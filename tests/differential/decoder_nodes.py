"""Generators for the operators of ONNX Runtime's language models."""

import numpy as np
from draw import Draw, Node
from fusion_nodes import microsoft, small


@microsoft("MatMulNBits")
def matmul_nbits(d: Draw) -> Node:
    bits, block = d.pick(2, 4, 4, 8), d.pick(16, 32, 64)
    depth, columns = d.pick(block * d.int(1, 4), d.int(1, 100)), d.pick(d.int(1, 20), 101)
    blocks = -(-depth // block)
    a = small(d, *d.ints(d.int(1, 2), 1, 3), depth)
    zeros = d.maybe(d.full_range([columns, -(-blocks * bits // 8)], "uint8"))
    groups = None
    if bits == 4 and d.chance(0.2):
        zeros = d.array([columns, blocks], low=0, high=15)
    if bits == 4 and depth % block == 0 and d.chance(0.2):
        groups = d.rng.permutation(depth).astype("int32") // block
    inputs = [a, d.full_range([columns, blocks, block * bits // 8], "uint8")]
    inputs += [small(d, columns, blocks) / 2**bits, zeros, groups, d.maybe(small(d, columns))]
    return Node(inputs, {"K": depth, "N": columns, "bits": bits, "block_size": block})


@microsoft("GatherBlockQuantized")
def gather_block_quantized(d: Draw) -> Node:
    bits, block, rows, blocks = d.pick(2, 4, 8), d.pick(16, 32), d.int(1, 6), d.int(1, 3)
    data = d.full_range([rows, blocks * block * bits // 8], "uint8")
    zeros = d.maybe(d.full_range([rows, -(-blocks * bits // 8)], "uint8"))
    indices = d.indices(d.ints(d.int(1, 2), 1, 3), rows)
    scales = small(d, rows, blocks).astype(d.pick("float32", "float16"))
    return Node([data, indices, scales, zeros], {"bits": bits, "block_size": block})


@microsoft("RotaryEmbedding")
def rotary_embedding(d: Draw) -> Node:
    batch, length, heads, half = d.ints(4, 1, 4)
    pairs = d.pick(half, d.int(1, half))
    x = small(d, *d.pick([batch, length, heads * 2 * half], [batch, heads, length, 2 * half]))
    positions = d.array(d.pick([1], [batch, length]), "int64", 0, 4)
    attributes = {"interleaved": d.flag()}
    if pairs < half or d.chance():
        attributes |= {"rotary_embedding_dim": 2 * pairs, "num_heads": heads}
    return Node([x, positions, small(d, 9, pairs), small(d, 9, pairs)], attributes)


@microsoft("MRotaryEmbedding")
def sectioned_rotary_embedding(d: Draw) -> Node:
    (batch, length, heads), sections = d.ints(3, 1, 3), [d.int(1, 4), *d.ints(2, 0, 3)]
    pairs = sum(sections)
    size = 2 * pairs + d.pick(0, 4)
    x = small(d, *d.pick([batch, length, heads * size], [batch, heads, length, size]))
    attributes = {"mrope_section": sections, "mrope_layout": d.flag(), "interleaved": d.flag()}
    attributes |= {"rotary_embedding_dim": 2 * pairs, "num_heads": heads, "scale": d.maybe(0.5)}
    positions = d.array([3, batch, length], "int64", 0, 8)
    return Node([x, positions, small(d, 9, pairs), small(d, 9, pairs)], attributes)


@microsoft("CausalConvWithState")
def causal_convolution(d: Draw) -> Node:
    (batch, channels, length), taps = d.ints(3, 1, 5), d.int(2, 4)
    inputs = [small(d, batch, channels, length), small(d, channels, 1, taps)]
    inputs += [d.maybe(small(d, channels)), d.maybe(small(d, batch, channels, taps - 1))]
    return Node(inputs, {"activation": d.pick(None, "silu")}, outputs=2)


@microsoft("LinearAttention")
def linear_attention(d: Draw) -> Node:
    batch, length, key_size, value_size = d.ints(4, 1, 5)
    heads, rule = d.pick(1, 2, 4), d.pick("linear", "gated", "delta", "gated_delta")
    query_heads, key_heads = d.pick(1, 2, 4, 8), d.pick(heads, max(heads // 2, 1))
    widths = (query_heads * key_size, key_heads * key_size, heads * value_size)
    inputs: list[np.ndarray | None] = [small(d, batch, length, width) / 2 for width in widths]
    decays = d.array([batch, length, d.pick(heads, heads * key_size)], low=-1, high=0)
    rates = d.array([batch, length, d.pick(heads, 1)], low=0, high=1)
    inputs += [d.maybe(small(d, batch, heads, key_size, value_size))]
    inputs += [decays if "gated" in rule else None, rates if "delta" in rule else None]
    attributes = {"q_num_heads": query_heads, "kv_num_heads": heads, "update_rule": rule}
    return Node(inputs, attributes | {"scale": d.maybe(0.7)}, outputs=2)


@microsoft("LinearAttentionGate")
def linear_attention_gate(d: Draw) -> Node:
    shape, outputs = d.ints(3, 1, 5), d.int(1, 2)
    inputs = [d.array(shape), small(d, shape[2]), small(d, shape[2])]
    return Node([*inputs, d.array(shape) if outputs == 2 else None], outputs=outputs)


@microsoft("GatedRMSNorm")
def gated_rms_norm(d: Draw) -> Node:
    size = d.int(1, 20)
    shape = [*d.ints(d.int(1, 2), 1, 3), size * d.int(1, 3)]
    attributes = {"epsilon": d.maybe(0.1), "activation": d.pick(None, "sigmoid", "swish")}
    return Node([small(d, *shape) / 100, small(d, size), d.array(shape)], attributes)


def grouped_attention(d: Draw, length: int, totals: list[int], past: int, size: int) -> Node:
    """`totals` are the sequences' lengths after the step, and `past` the rows of the cache."""
    batch, shared = len(totals), d.int(1, 2)
    heads = shared * d.int(1, 3)
    inputs: list[np.ndarray | None] = [
        small(d, batch, length, count * size) for count in (heads, shared, shared)
    ]
    if d.chance():
        inputs = [small(d, batch, length, (heads + 2 * shared) * size), None, None]
    inputs += [small(d, batch, shared, past, size) for _ in range(2)]
    inputs += [np.array(totals, "int32") - 1, np.array(max(*totals, length), "int32")]
    rotates, pairs = d.chance(), d.pick(8, size // 2)
    inputs += [small(d, 40, pairs) if rotates else None for _ in range(2)]
    attributes = {
        "num_heads": heads,
        "kv_num_heads": shared,
        "do_rotary": int(rotates),
        "rotary_interleaved": d.flag(),
        "scale": d.maybe(d.real(0.1, 1)),
        "softcap": d.maybe(d.real(0.5, 2)),
        "local_window_size": d.maybe(d.int(1, 4)),
    }
    return Node(inputs, attributes, 3)


@microsoft("GroupQueryAttention")
def prompt_or_step(d: Draw) -> Node:
    length, past, size = d.int(1, 9), d.int(1, 9), d.pick(16, 32)
    kind = d.pick("prompt", "token", "chunk", "room to spare")
    if kind == "prompt":
        return grouped_attention(d, length, [length] * d.int(1, 2), 0, size)
    if kind == "token":  # of a batch with padding
        return grouped_attention(d, 1, [past + 1, *d.ints(d.int(0, 2), 2, past + 1)], past, size)
    return grouped_attention(d, length, [past + length], past if kind == "chunk" else 20, size)


@microsoft("GroupQueryAttention+padded")
def padded_prompts(d: Draw) -> Node:
    length = d.int(2, 6)
    node = grouped_attention(d, length, [length, d.int(1, length)], 0, 16)
    node.attributes["local_window_size"] = None
    return node


@microsoft("GroupQueryAttention+scores")
def with_extras_on_the_scores(d: Draw) -> Node:
    length, past = d.ints(2, 1, 5)
    node = grouped_attention(d, length, [past + length], past, 16)
    heads, norms = node.attributes["num_heads"], d.chance(0.3)
    positions = d.maybe(d.array([1, length], "int64", 0, 30))
    bias = d.maybe(small(d, 1, d.pick(1, heads), length, past + length))
    node.inputs = [*node.inputs, positions, bias, d.maybe(small(d, heads)), None, None]
    node.inputs += [small(d, 16) if norms else None for _ in range(2)]
    node.attributes["smooth_softmax"] = d.flag()
    if d.chance(0.3):
        node.attributes["qk_output"], node.outputs = 2, 4
    elif node.attributes["local_window_size"] is None:
        node.attributes["causal"] = d.flag()
    return node


@microsoft("GroupQueryAttention+sliding")
def with_a_sliding_cache(d: Draw) -> Node:
    length, window, spare = d.int(1, 6), d.int(1, 4), d.int(0, 2)
    node = grouped_attention(d, length, [length + d.int(1, 12)], window + spare, 16)
    node.attributes |= {"local_window_size": window, "sliding_window_cache": 1}
    node.outputs = 3 if spare == 0 and node.inputs[6] >= window else 1
    return node
