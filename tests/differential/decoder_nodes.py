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
