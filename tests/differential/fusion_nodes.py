"""Generators for operators that the host replaces by their parts."""

import numpy as np
from draw import Node, generates


def microsoft(ops):
    return generates(" ".join(f"com.microsoft.{op}" for op in ops.split()), since=17)


def small(d, *shape):
    return d.array(shape, low=-1, high=1)


def tokens(d, shape, count):
    return d.array(shape, "int32", 0, count - 1)


@generates("MeanVarianceNormalization", since=13)
def mean_variance_normalization(d):
    x = d.array(d.ints(4, 3, 5))
    return Node([x], {"axes": d.maybe(sorted(axis % 4 for axis in d.axes(4)))})


@generates("RotaryEmbedding", since=23)
def rotary_embedding(d):
    batch, length, heads, half = d.ints(4, 1, 4)
    rotated = d.int(1, half)
    attributes = {"interleaved": d.flag(), "rotary_embedding_dim": 2 * rotated, "num_heads": heads}
    x = small(d, *d.pick([batch, length, heads * 2 * half], [batch, heads, length, 2 * half]))
    positions = d.maybe(d.array([batch, length], "int64", 0, 8))
    cache = [batch, length, rotated] if positions is None else [9, rotated]
    return Node([x, small(d, *cache), small(d, *cache), positions], attributes)


@generates("Attention+cache", since=23)
def attention_with_cache(d):
    batch, shared, group, length, past, size, value_size = d.ints(7, 1, 3)
    shapes = [(shared * group, size), (shared, size), (shared, value_size)]
    inputs = [small(d, batch, heads, length, width) for heads, width in shapes]
    inputs.append(d.maybe(small(d, length, past + length)))
    inputs += [small(d, batch, shared, past, width) for width in (size, value_size)]
    attributes = {"is_causal": d.flag(), "softcap": d.maybe(d.real(0.3, 2))}
    return Node(inputs, attributes, 3)


@microsoft("Gelu QuickGelu BiasGelu FastGelu")
def gelu(d):
    x = d.tensor(["float32"], least_rank=1, empty=False)
    bias = small(d, x.shape[-1])
    if d.op.endswith("QuickGelu"):
        return Node([x], {"alpha": d.maybe(d.real(0.5, 2))})
    return Node([x, bias if "Bias" in d.op else d.maybe(bias) if "Fast" in d.op else None])


@microsoft("FusedMatMul")
def fused_matmul(d):
    batch, (m, k, n) = d.ints(d.int(0, 2), 1, 3), d.ints(3, 1, 6)
    inputs, attributes = [], {"alpha": d.maybe(d.real(-2, 2))}
    for side, matrix in (("A", [m, k]), ("B", [k, n])):
        transposed, batch_inside = d.chance(), bool(batch) and d.chance()
        rows, columns = matrix[::-1] if transposed else matrix
        inputs.append(d.array([rows, *batch, columns] if batch_inside else [*batch, rows, columns]))
        attributes |= {f"trans{side}": int(transposed), f"transBatch{side}": int(batch_inside)}
    return Node(inputs, attributes)


@microsoft("FusedConv")
def fused_conv(d):
    activation, values = d.pick(
        ("Relu", None),
        ("Tanh", None),
        ("Sigmoid", None),
        ("LeakyRelu", [0.2]),
        ("Clip", [-0.5, 1.5]),
        ("HardSigmoid", [0.3, 0.4]),
    )
    inputs = [small(d, 2, 4, 6, 5), small(d, 6, 2, 3, 3), d.maybe(small(d, 6))]
    inputs.append(d.maybe(small(d, 2, 6, 6, 5)))
    attributes = {"activation": activation, "activation_params": values}
    return Node(inputs, attributes | {"group": 2, "auto_pad": "SAME_UPPER"})


@microsoft("FusedGemm")
def fused_gemm(d):
    attributes = d.pick(
        {"activation": "Relu"},
        {"activation": "Tanh"},
        {"activation": "LeakyRelu", "activation_alpha": 0.2},
        {"activation": "HardSigmoid", "activation_alpha": 0.3, "activation_beta": 0.4},
    )
    attributes |= {"transB": 1, "alpha": d.real(-2, 2), "beta": d.real(-2, 2)}
    return Node([small(d, 3, 5), small(d, 4, 5), d.maybe(small(d, 4))], attributes)


@microsoft("SkipLayerNormalization SkipSimplifiedLayerNormalization")
def skip_layer_normalization(d):
    shape = [*d.ints(2, 1, 4), d.int(8, 20)]
    skip = d.array(d.pick(shape, shape[1:], [1, *shape[1:]]))
    offsets = [d.maybe(small(d, shape[2])) for _ in range(1 if "Simplified" in d.op else 2)]
    inputs = [d.array(shape), skip, small(d, shape[2]), *offsets]
    return Node(inputs, {"epsilon": d.real(1e-6, 0.1)}, d.pick(1, 4), omitted_outputs=(1, 2))


@microsoft("EmbedLayerNormalization")
def embed_layer_normalization(d):
    shape, hidden, segments = d.ints(2, 1, 5), d.int(8, 20), d.chance()
    inputs = [
        tokens(d, shape, 11),
        tokens(d, shape, 2) if segments else None,
        small(d, 11, hidden),
        small(d, 7, hidden),
        small(d, 2, hidden) if segments else None,
        small(d, hidden),
        small(d, hidden),
        d.maybe(np.sort(tokens(d, shape, 2))[:, ::-1]),
        d.maybe(tokens(d, [d.pick(1, shape[0]), shape[1]], 7)),
    ]
    return Node(inputs, {"epsilon": d.real(1e-6, 0.1)}, d.int(2, 3))


def key_mask(d, batch, queries, keys):
    """No mask, or one that leaves each query its first key."""
    ends = 1 + tokens(d, [batch], keys)
    grid = tokens(d, d.pick([batch, keys], [batch, queries, keys]), 2)
    grid[..., 0] = 1
    return d.pick(None, ends, grid)


def attention_attributes(d, heads):
    return {
        "num_heads": heads,
        "unidirectional": d.flag(),
        "scale": d.maybe(d.real(0.1, 1)),
        "mask_filter_value": d.maybe(-2.0),
    }


@microsoft("Attention")
def projected_attention(d):
    batch, length, heads, size, past = d.ints(5, 1, 4)
    cached = d.chance()
    widths = [heads * size, heads * size, heads * (size if cached else d.int(1, 4))]
    keys = length + past * cached
    attributes = attention_attributes(d, heads) | {"qkv_hidden_sizes": None if cached else widths}
    mask = key_mask(d, batch, length, keys)
    if not attributes["unidirectional"] and d.chance(0.3):
        mask = np.concatenate([np.full(batch, keys, "int32"), tokens(d, [batch], keys)])
    inputs = [small(d, batch, length, 5), small(d, 5, sum(widths)), small(d, sum(widths)), mask]
    if cached:
        return Node([*inputs, small(d, 2, batch, heads, past, size)], attributes, 2)
    bias = small(d, d.pick(1, batch), d.pick(1, heads), length, keys)
    return Node([*inputs, None, d.maybe(bias)], attributes)


@microsoft("MultiHeadAttention")
def multi_head_attention(d):
    batch, length, heads, size, past = d.ints(5, 1, 4)
    cached = d.chance()
    keys = length + past * cached
    inputs = [small(d, batch, length, heads * size) for _ in range(3)]
    inputs += [d.maybe(small(d, 3 * heads * size)), key_mask(d, batch, length, keys)]
    inputs.append(d.maybe(small(d, batch, heads, length, keys)))
    inputs += [small(d, batch, heads, past, size) for _ in range(2 * cached)]
    return Node(inputs, attention_attributes(d, heads), 3 if cached else 1)
