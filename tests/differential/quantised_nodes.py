"""Generators for what ONNX Runtime's quantiser writes in its own domain."""

import numpy as np
from draw import Node
from fusion_nodes import attention_attributes, microsoft, small, tokens


def weights(d, *shape):
    """Seven bits: with eight, ONNX Runtime's own products saturate on AVX2."""
    return d.array(shape, d.pick("int8", "uint8"), -63, 63)


def scale(d, shape=(), size=0.02):
    return d.array(shape, low=size / 2, high=size)


def by_column(d, b):
    """A scale and a zero point for the matrix, or for each of its columns."""
    shape = d.pick([], [1], b.shape[-1:])
    return scale(d, shape), d.like(b, shape)


@microsoft("QuantizeLinear DequantizeLinear")
def quantize(d):
    x, dtype = d.array(d.shape(2, empty=False)), d.pick("int8", "uint8", "int16", "uint16")
    axis = d.axis(x.ndim)
    shape = d.pick([], [x.shape[axis]])
    if d.op.endswith("DequantizeLinear"):
        x = d.full_range(x.shape, dtype)
    return Node([x, scale(d, shape), d.array(shape, dtype)], {"axis": axis if shape else None})


@microsoft("DynamicQuantizeMatMul MatMulIntegerToFloat")
def scaled_product(d):
    shape = d.shape(2, empty=False)
    b = weights(d, shape[-1], d.int(1, 20))
    b_scale, b_zero = by_column(d, b)
    bias = d.maybe(small(d, b.shape[1]))
    if d.op.endswith("DynamicQuantizeMatMul"):
        return Node([d.array(shape), b, b_scale, d.maybe(b_zero), bias])
    a, a_zero = d.full_range(shape, "uint8"), d.maybe(d.full_range([], "uint8"))
    return Node([a, b, scale(d), b_scale, a_zero, d.maybe(b_zero), bias])


@microsoft("QAttention")
def quantised_attention(d):
    batch, length, heads, size, past = d.ints(5, 1, 4)
    cached = d.chance()
    x, w = d.full_range([batch, length, 5], "uint8"), weights(d, 5, 3 * heads * size)
    w_scale, w_zero = by_column(d, w)
    keys = length + past * cached
    grid = tokens(d, [batch, keys], 2)
    grid[:, 0] = 1
    inputs = [x, w, small(d, w.shape[1]), scale(d, size=0.005), w_scale]
    inputs += [d.pick(None, grid, 1 + tokens(d, [batch], keys)), d.full_range([], "uint8"), w_zero]
    inputs.append(small(d, 2, batch, heads, past, size) if cached else None)
    return Node(inputs, attention_attributes(d, heads), 2 if cached else 1)


@microsoft("QEmbedLayerNormalization")
def quantised_embedding(d):
    shape, hidden, segments = d.ints(2, 1, 5), d.int(8, 20), d.chance()
    dtype = d.pick("int8", "uint8")
    shapes = [[11, hidden], [7, hidden], [2, hidden] if segments else None, [hidden], [hidden]]
    inputs = [tokens(d, shape, 11), tokens(d, shape, 2) if segments else None]
    inputs += [each and d.full_range(each, dtype) for each in shapes]
    inputs.append(d.maybe(np.sort(tokens(d, shape, 2))[:, ::-1]))
    inputs += [each and scale(d) for each in shapes]
    inputs += [each and d.full_range([], dtype) for each in shapes]
    return Node(inputs, {"epsilon": d.real(1e-6, 0.1)}, 2)


@microsoft("DynamicQuantizeLSTM")
def quantised_lstm(d):
    """ONNX Runtime rounds the hidden state to 8 bits, and Tenon does not. So R is either zero, or
    used for one step, on a state that 8 bits hold exactly."""
    direction = d.pick("forward", "reverse", "bidirectional")
    ways, (batch, width, hidden) = 1 + (direction == "bidirectional"), d.ints(3, 1, 6)
    steps = d.pick(1, d.int(2, 6))
    w = d.array([ways, width, 4 * hidden], "int8", -63, 63)
    r = d.like(w, [ways, hidden, 4 * hidden], -63, 63) * (steps == 1)
    state = d.array([ways, batch, hidden], "bool").astype("float32")
    inputs = [small(d, steps, batch, width), w, r, d.maybe(small(d, ways, 8 * hidden)), None]
    inputs += [state, d.maybe(small(d, ways, batch, hidden)), d.maybe(small(d, ways, 3 * hidden))]
    shape = d.pick([ways], [ways, 4 * hidden])
    inputs += [scale(d, shape), np.zeros(shape, "int8"), scale(d, shape), np.zeros(shape, "int8")]
    return Node(inputs, {"direction": direction, "hidden_size": hidden}, 3)
