"""Generators for the QOperator format, and for ONNX Runtime's copies of later ONNX operators."""

import numpy as np
from draw import Draw, Node
from fusion_nodes import microsoft, small
from quantised_nodes import by_column, scale, weights

BYTES = ("int8", "uint8")


def parameters(d: Draw, dtype: str, size: float = 0.05) -> list[np.ndarray]:
    return [scale(d, size=size), d.array([], dtype, -20, 20)]


def quantised(d: Draw, shape: list[int], dtype: str) -> list[np.ndarray]:
    return [d.array(shape, dtype, -100, 100), *parameters(d, dtype)]


def rounded_node(inputs: list, attributes: dict | None = None) -> Node:
    """A value within float32's rounding of a tie may go either way. The parameters are constant,
    as a quantiser writes them: ONNX Runtime crashes on some that are not."""
    return Node(inputs, attributes or {}, constant_scalars=True, steps=1)


@microsoft("QLinearAdd QLinearMul QLinearWhere")
def two_operands(d: Draw) -> Node:
    shape, dtype = d.shape(1, empty=False), d.pick(*BYTES)
    inputs = [*quantised(d, shape, dtype), *quantised(d, d.narrowed(shape), dtype)]
    condition = [d.array(shape, "bool")] if d.op.endswith("Where") else []
    return rounded_node([*condition, *inputs, *parameters(d, dtype, 0.1)])


@microsoft("QLinearSigmoid QLinearLeakyRelu")
def activation(d: Draw) -> Node:
    dtype, is_leaky = d.pick(*BYTES), d.op.endswith("Relu")
    inputs = quantised(d, d.shape(1, empty=False), dtype)
    inputs += parameters(d, dtype, 0.05 if is_leaky else 0.01)
    return rounded_node(inputs, {"alpha": d.maybe(d.real(0.1, 1)) if is_leaky else None})


@microsoft("QLinearSoftmax")
def softmax(d: Draw) -> Node:
    shape, dtype = d.shape(1, empty=False), d.pick(*BYTES)
    output = [np.array(1 / 256, "float32"), np.array(np.iinfo(dtype).min, dtype)]
    attributes = {"axis": d.axis(len(shape)), "opset": d.pick(11, 13)}
    return rounded_node([*quantised(d, shape, dtype), *output], attributes)


@microsoft("QLinearConcat")
def concat(d: Draw) -> Node:
    shape, dtype = d.shape(1, empty=False), d.pick(*BYTES)
    axis, inputs = d.axis(len(shape)), parameters(d, dtype)
    for _ in range(d.int(2, 3)):
        shape[axis] = d.int(1, 4)
        inputs += quantised(d, shape, dtype)
    return rounded_node(inputs, {"axis": axis})


@microsoft("QLinearGlobalAveragePool QLinearAveragePool")
def pool(d: Draw) -> Node:
    dtype, attributes = d.pick(*BYTES), {"channels_last": d.flag()}
    if "Global" not in d.op:
        attributes |= {"kernel_shape": d.ints(2, 2, 3), "strides": d.maybe(d.ints(2, 1, 2))}
        attributes |= {"pads": d.maybe(d.ints(4, 0, 1)), "count_include_pad": d.flag()}
    inputs = [*quantised(d, d.ints(4, 3, 6), dtype), *parameters(d, dtype)]
    return rounded_node(inputs, attributes)


@microsoft("QLinearConv")
def convolution(d: Draw) -> Node:
    last = d.chance()
    w = weights(d, 4, 3, 2, 2)
    inputs = [*quantised(d, [2, 5, 6, 3] if last else [2, 3, 5, 6], "uint8"), w]
    inputs += [scale(d), d.like(w, []), *parameters(d, "uint8", 0.2)]
    inputs.append(d.maybe(d.array([4], "int32", -999, 999)))
    return rounded_node(inputs, {"channels_last": int(last), "pads": d.maybe(d.ints(4, 0, 1))})


@microsoft("QGemm")
def gemm(d: Draw) -> Node:
    (m, k, n), flip_a, flip_b = d.ints(3, 1, 9), d.chance(), d.chance()
    b = weights(d, k, n)
    inputs = [*quantised(d, [k, m] if flip_a else [m, k], "uint8"), b.T if flip_b else b]
    inputs += [*by_column(d, b), d.maybe(d.array(d.pick([n], [m, n]), "int32", -999, 999))]
    inputs += parameters(d, "uint8", 0.2) if d.chance() else []
    attributes = {"transA": int(flip_a), "transB": int(flip_b), "alpha": d.maybe(d.real(0.5, 2))}
    return rounded_node(inputs, attributes)


@microsoft("GridSample")
def grid_sample(d: Draw) -> Node:
    attributes = {"mode": d.pick(None, "nearest", "bicubic"), "align_corners": d.flag()}
    attributes["padding_mode"] = d.pick(None, "reflection")
    return Node([small(d, 2, 2, 4, 5), small(d, 2, 3, 3, 2)], attributes)


@microsoft("Inverse")
def inverse(d: Draw) -> Node:
    size = d.int(1, 5)
    x = small(d, *d.ints(d.int(0, 2), 1, 3), size, size) + 5 * np.eye(size, dtype="float32")
    return Node([x[..., d.rng.permutation(size), :]])


@microsoft("CDist")
def distances(d: Draw) -> Node:
    m, n, k = d.ints(3, 3, 6)
    return Node([d.array([m, k]), d.array([n, k])], {"metric": d.pick("sqeuclidean", "euclidean")})


@microsoft("Trilu")
def triangle(d: Draw) -> Node:
    return Node([d.array(d.shape(2)), d.maybe(d.array([], "int64"))], {"upper": d.flag()})


@microsoft("MatMulInteger16")
def product_of_shorts(d: Draw) -> Node:
    m, k, n = d.ints(3, 1, 6)
    return Node([d.array(shape, "int16", -9999, 9999) for shape in ([m, k], [k, n])])


@microsoft("NhwcMaxPool")
def pool_with_channels_last(d: Draw) -> Node:
    attributes = {"kernel_shape": d.ints(2, 2, 3), "strides": d.maybe(d.ints(2, 1, 2))}
    attributes |= {"pads": d.maybe(d.ints(4, 0, 1)), "ceil_mode": d.flag()}
    return Node([d.full_range(d.ints(4, 3, 6), d.pick(*BYTES))], attributes)


@microsoft("MatMulBnb4")
def product_with_codes(d: Draw) -> Node:
    k, n, block = d.int(1, 70), d.int(1, 19), d.pick(16, 32, 64)
    codes = d.full_range([(k * n + 1) // 2], "uint8")
    scales = d.array([-(-k * n // block)], low=0.1, high=1)
    attributes = {"K": k, "N": n, "block_size": block, "quant_type": d.int(0, 1)}
    return Node([small(d, *d.ints(d.int(1, 2), 1, 4), k), codes, scales], attributes)


@microsoft("MurmurHash3")
def murmur_hash(d: Draw) -> Node:
    x = d.tensor(["int32", "uint32", "int64", "float32", "float64"], 1, empty=False)
    return Node([x], {"seed": d.maybe(d.int(0, 2**32 - 1)), "positive": d.int(0, 1)})


@microsoft("UnfoldTensor")
def unfold(d: Draw) -> Node:
    x = d.tensor(["float32", "int64"], 1, empty=False)
    axis = d.axis(x.ndim)
    return Node([x], {"dim": axis, "size": d.int(1, x.shape[axis]), "step": d.maybe(d.int(1, 3))})


@microsoft("CropAndResize")
def crop_and_resize(d: Draw) -> Node:
    count = d.int(1, 4)
    boxes = d.array([count, 4], low=-0.2, high=1.2).clip(*d.pick((0, 1), (-1, 2)))
    inputs = [small(d, 2, *d.ints(3, 2, 7)), boxes, d.array([count], "int32", 0, 1)]
    attributes = {"mode": d.maybe("nearest"), "extrapolation_value": d.maybe(7.0)}
    return Node([*inputs, d.array([2], "int32", 1, 5)], attributes, constant_scalars=True)


@microsoft("Range")
def older_range(d: Draw) -> Node:
    dtype = d.pick("int32", "int64", "float32")
    return Node([np.array(d.int(-3, 3), dtype), np.array(9, dtype), d.maybe(np.array(2, dtype))])


@microsoft("Pad")
def older_pad(d: Draw) -> Node:
    pads = d.array(d.pick([4], [1, 4]), "int64", 0, 2)
    return Node([small(d, 3, 4), pads, d.maybe(small(d, 1))], {"mode": d.maybe("edge")})


@microsoft("Unique")
def older_unique(d: Draw) -> Node:
    return Node([d.array([d.int(1, 20)]).round() + np.float32(5)], outputs=3)
