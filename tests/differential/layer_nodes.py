"""The layers of neural networks, plain and quantised."""

import math

import numpy as np
from draw import FLOATS, Node, generates, int64


def window(d, rank, dilated=True, auto_pad=True):
    """A window's attributes, and an image that it fits."""
    kernel = d.ints(rank, 1, 3)
    dilations = d.maybe(d.ints(rank, 1, 2)) if dilated else None
    attributes = {"kernel_shape": kernel, "strides": d.ints(rank, 1, 3), "dilations": dilations}
    if auto_pad and not dilations and d.chance(0.3):
        attributes["auto_pad"] = d.pick("SAME_UPPER", "SAME_LOWER", "VALID")
        attributes["strides"] = [d.int(1, k) for k in kernel]
    else:
        attributes["pads"] = d.maybe([d.int(0, k - 1) for k in 2 * kernel])
    spare = d.pick(4, 4, [0, 600, 40, 10][rank])
    return attributes, [2 * k - 1 + d.int(0, spare) for k in kernel]


def convolution(d, rank):
    """Attributes, and the shapes of the input and the weights."""
    attributes, image = window(d, rank)
    groups = attributes["group"] = d.pick(1, 1, 2, 3)
    channels, filters = (d.pick(1, 1, 2, 3, 5, many if rank < 3 else 4) for many in (40, 150))
    weights = [groups * filters, channels, *attributes["kernel_shape"]]
    return attributes, [d.int(1, 2), groups * channels, *image], weights


@generates("Conv")
def conv(d):
    attributes, x, w = convolution(d, d.pick(1, 2, 2, 3))
    attributes["kernel_shape"] = d.maybe(attributes["kernel_shape"])
    inputs = [d.array(shape, low=-1, high=1) for shape in (x, w)]
    return Node([*inputs, d.maybe(d.array(w[:1]))], attributes)


@generates("ConvTranspose", since=11)
def conv_transpose(d):
    attributes, x, w = convolution(d, d.pick(1, 2, 2, 3))
    x[2:] = [min(dim, 9) for dim in x[2:]]
    if "auto_pad" not in attributes:
        attributes["output_padding"] = d.maybe([d.int(0, s - 1) for s in attributes["strides"]])
    weights = [x[1], w[0] // attributes["group"], *w[2:]]
    inputs = [d.array(shape, low=-1, high=1) for shape in (x, weights)]
    return Node([*inputs, d.maybe(d.array(w[:1]))], attributes)


def positions(attributes, image):
    rank = len(image)
    pads = attributes["pads"] or [0] * 2 * rank
    dilations = attributes["dilations"] or [1] * rank
    return [
        (image[i] + pads[i] + pads[rank + i] - dilations[i] * (k - 1) - 1) // stride + 1
        for i, (k, stride) in enumerate(
            zip(attributes["kernel_shape"], attributes["strides"], strict=True)
        )
    ]


@generates("DeformConv", since=19)
def deform_conv(d):
    attributes, image = window(d, 2, auto_pad=False)
    batch, groups, offset_groups = d.ints(3, 1, 2)
    kernel, places = attributes["kernel_shape"], positions(attributes, image)
    taps = offset_groups * math.prod(kernel)
    inputs = [d.array([batch, 4, *image]), d.array([6, 4 // groups, *kernel], low=-1, high=1)]
    inputs += [d.array([batch, 2 * taps, *places]), d.maybe(d.array([6]))]
    inputs += [d.maybe(d.array([batch, taps, *places], low=0, high=1))]
    return Node(inputs, attributes | {"group": groups, "offset_group": offset_groups})


@generates("Col2Im", since=18)
def col2im(d):
    rank = d.int(2, 3)
    # With dilations on three axes, ONNX Runtime departs from ONNX's reference.
    attributes, image = window(d, rank, dilated=rank == 2, auto_pad=False)
    count = math.prod(positions(attributes, image))
    kernel = attributes.pop("kernel_shape")
    x = d.array([d.int(1, 2), d.int(1, 3) * math.prod(kernel), count])
    return Node([x, int64(image), int64(kernel)], attributes)


@generates("MaxPool AveragePool LpPool")
def pool(d):
    dilated_since = {"MaxPool": 10, "AveragePool": 19, "LpPool": 18}[d.op]
    attributes, image = window(d, d.int(1, 3), d.opset >= dilated_since)
    if "auto_pad" not in attributes:
        attributes["ceil_mode"] = d.flag(18 if d.op == "LpPool" else 10)
    x = d.array([*d.ints(2, 1, 3), *image])
    if d.op == "AveragePool":
        return Node([x], attributes | {"count_include_pad": d.flag()})
    if d.op == "LpPool":
        return Node([x], attributes | {"p": d.maybe(d.int(1, 3))})
    if d.opset >= 12:
        x = d.array(x.shape, d.pick(*FLOATS, "int8", "uint8"))
    return Node([x], attributes | {"storage_order": d.flag(8)}, d.int(1, 2 if d.opset >= 8 else 1))


@generates("GlobalAveragePool GlobalMaxPool GlobalLpPool")
def global_pool(d):
    return Node([d.tensor(["float32", "float16"], 3, 5, empty=False)])


@generates("BatchNormalization InstanceNormalization")
@generates("GroupNormalization", since=21)
def channel_normalization(d):
    x = d.array([d.int(1, 3), 6, *d.ints(d.int(1, 3), 2, 5)])
    count = 4 if d.op == "BatchNormalization" else 2
    inputs = [x, *(d.array([6], low=0.1, high=2) for _ in range(count))]
    attributes = {"epsilon": d.maybe(d.real(1e-3, 0.5))}
    if d.op == "GroupNormalization":
        attributes["num_groups"] = d.pick(1, 2, 3, 6)
    return Node(inputs, attributes)


@generates("LayerNormalization", since=17)
@generates("RMSNormalization", since=23)
def layer_normalization(d):
    x = d.tensor(FLOATS, least_rank=1, empty=False)
    axis = d.axis(x.ndim)
    attributes = {"axis": axis, "epsilon": d.real(1e-3, 0.5)}
    scale, bias = (d.like(x, d.pick(x.shape[axis:], d.narrowed(x.shape))) for _ in range(2))
    if d.op == "RMSNormalization":
        return Node([x, scale], attributes)
    return Node([x, scale, d.maybe(bias)], attributes, d.int(1, 3) if x.itemsize == 4 else 1)


@generates("LpNormalization")
def lp_normalization(d):
    x = d.tensor(["float32", "float64"], least_rank=1, empty=False)
    return Node([x], {"axis": d.axis(x.ndim), "p": d.int(1, 2)})


@generates("LRN")
def local_response(d):
    attributes = {name: d.maybe(d.real(0.2, 2)) for name in ("alpha", "beta", "bias")}
    return Node([d.tensor(["float32"], 4, 4, empty=False)], attributes | {"size": d.pick(1, 3, 5)})


@generates("NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss", since=13)
def loss(d):
    x = d.tensor(["float32"], least_rank=2, empty=False)
    classes = x.shape[1]
    labels = d.array([len(x), *x.shape[2:]], "int64", 0, classes - 1)
    attributes = {"reduction": d.pick("none", "sum", "mean"), "ignore_index": d.maybe(1)}
    return Node([x, labels, d.maybe(d.array([classes], low=0.5, high=2))], attributes)


@generates("RNN GRU LSTM")
def recurrent(d):
    gates = {"RNN": 1, "GRU": 3, "LSTM": 4}[d.op]
    direction = d.pick("forward", "reverse", "bidirectional")
    ways = 2 if direction == "bidirectional" else 1
    steps, batch, size, hidden = d.ints(4, 1, 5)
    attributes = {"direction": direction, "hidden_size": hidden, "clip": d.maybe(d.real(0.5, 2))}
    if d.chance():
        names = [d.pick("Tanh", "Sigmoid", "Softsign") for _ in range(ways * min(gates, 3))]
        attributes["activations"] = names[: 2 * ways] if d.op == "GRU" else names

    def values(*shape):
        return d.array(shape, low=-1, high=1)

    rows = gates * hidden
    inputs = [values(steps, batch, size), values(ways, rows, size), values(ways, rows, hidden)]
    inputs += [d.maybe(values(ways, 2 * rows)), d.maybe(d.array([batch], "int32", 1, steps))]
    inputs += [d.maybe(values(ways, batch, hidden))]
    if d.op == "GRU":
        attributes["linear_before_reset"] = d.flag()
    if d.op == "LSTM":
        inputs += [d.maybe(values(ways, batch, hidden)), d.maybe(values(ways, 3 * hidden))]
        attributes["input_forget"] = d.flag()
    return Node(inputs, attributes, d.int(1, 3 if d.op == "LSTM" else 2))


@generates("Attention", since=23)
def attention(d):
    batch, shared, group = d.ints(3, 1, 3)
    queries, keys, size, value_size = d.pick(d.int(1, 6), 150), *d.ints(3, 1, 9)
    heads = shared * group
    shapes = [(heads, queries, size), (shared, keys, size), (shared, keys, value_size)]
    attributes = {"scale": d.maybe(d.real(0.1, 1)), "is_causal": d.flag()}
    if d.chance():
        inputs = [
            d.array([batch, length, n * width], low=-1, high=1) for n, length, width in shapes
        ]
        attributes |= {"q_num_heads": heads, "kv_num_heads": shared}
    else:
        inputs = [d.array([batch, *shape], low=-1, high=1) for shape in shapes]
    mask = d.array([*d.narrowed([batch, heads]), queries, keys], d.pick("float32", "bool"))
    mask[..., 0] = 1  # ONNX Runtime has its own answer for a query that sees nothing
    return Node([*inputs, d.maybe(mask)], attributes)


def resizable_image(d):
    """Large enough that every scale changes its size: otherwise ONNX Runtime only copies it."""
    return d.array([*d.ints(2, 1, 2), *d.ints(2, 4, 11)])


def resize_scales(d):
    return np.array([1, 1, *(d.pick(0.5, 0.75, 1.25, 1.5, 2, 3, 0.6) for _ in range(2))], "float32")


@generates("Upsample", until=9)
def upsample(d):
    x, scales = resizable_image(d), np.maximum(resize_scales(d), 1)
    attributes = {"mode": d.pick("nearest", "linear")}
    if d.opset == 9:
        return Node([x, scales], attributes)
    return Node([x], attributes | {"scales": scales.tolist()})


@generates("Resize", since=10)
def resize(d):
    x = resizable_image(d)
    if d.opset == 10:
        return Node([x, resize_scales(d)], {"mode": d.pick("nearest", "linear")})
    mode = d.pick("nearest", "linear", "cubic")
    transform = d.pick(
        "half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric", "tf_crop_and_resize",
        "half_pixel_symmetric" if d.opset >= 19 else "half_pixel",
    )  # fmt: skip
    attributes = {"mode": mode, "coordinate_transformation_mode": transform}
    if mode == "nearest":
        attributes["nearest_mode"] = d.pick(None, "floor", "ceil", "round_prefer_ceil")
    elif mode == "cubic":
        attributes |= {"cubic_coeff_a": d.maybe(-0.5), "exclude_outside": d.flag()}
    if mode != "nearest" and "half_pixel" in transform:
        attributes["antialias"] = d.flag(18)
    nothing = np.zeros(0, "float32") if d.opset < 13 else None
    roi = nothing
    if transform == "tf_crop_and_resize":
        starts, ends = d.array([2], low=-0.2, high=0.4), d.array([2], low=0.6, high=1.2)
        roi = np.array([0, 0, *starts, 1, 1, *ends], "float32")
        attributes["extrapolation_value"] = d.maybe(7.0)
    elif d.chance():
        return Node([x, roi, resize_scales(d)], attributes)
    # ONNX Runtime copies an axis that keeps its size, even if it is cropped.
    sizes = [d.pick(*(n for n in range(1, 17) if n != dim)) for dim in x.shape[2:]]
    return Node([x, roi, nothing, int64([*x.shape[:2], *sizes])], attributes)


@generates("GridSample", since=16)
def grid_sample(d):
    rank = d.int(2, 3) if d.opset >= 20 else 2
    x = d.array([*d.ints(2, 1, 3), *d.ints(rank, 2, 6)])
    grid = d.array([len(x), *d.ints(rank, 1, 5), rank], low=-1.8, high=1.8)
    prefix = "" if d.opset >= 20 else "bi"
    mode = d.pick("nearest", prefix + "linear", prefix + ("cubic" if rank == 2 else "linear"))
    padding = d.pick("zeros", "border", "reflection")
    return Node([x, grid], {"mode": mode, "padding_mode": padding, "align_corners": d.flag()})


@generates("AffineGrid", since=20)
def affine_grid(d):
    rank, batch = d.int(2, 3), d.int(1, 3)
    size = int64([batch, 2, *d.ints(rank, 2, 6)])
    return Node([d.array([batch, rank, rank + 1]), size], {"align_corners": d.flag()})


@generates("RoiAlign", since=10)
def roi_align(d):
    x, count = d.array([*d.ints(2, 1, 3), *d.ints(2, 3, 9)]), d.int(1, 4)
    corner = d.array([count, 2], low=-2, high=6)
    rois = np.hstack([corner, corner + d.array([count, 2], low=0.3, high=8)])
    attributes = {"output_height": d.int(1, 3), "output_width": d.int(1, 3)}
    attributes |= {"mode": d.pick("avg", "max"), "sampling_ratio": d.int(0, 3)}
    attributes["spatial_scale"] = d.maybe(0.5)
    if d.opset >= 16:
        attributes["coordinate_transformation_mode"] = d.pick("half_pixel", "output_half_pixel")
    return Node([x, rois, int64(d.ints(count, 0, len(x) - 1))], attributes)


@generates("MaxRoiPool")
def max_roi_pool(d):
    x, count = d.array([*d.ints(2, 1, 3), *d.ints(2, 3, 9)]), d.int(1, 4)
    corner = d.array([count, 2], low=-3, high=9)
    images = d.array([count, 1], "int32", 0, len(x) - 1)
    rois = np.hstack([images, corner, corner + d.array([count, 2], low=-1, high=8)])
    attributes = {"pooled_shape": d.ints(2, 1, 4), "spatial_scale": d.maybe(0.5)}
    return Node([x, rois.astype("float32")], attributes)


@generates("MaxUnpool", since=9)
def max_unpool(d):
    """Each index lies in its own window, as MaxPool gives them."""
    pooled = [*d.ints(2, 1, 2), *d.ints(d.int(1, 3), 1, 3)]
    kernel, given = d.ints(len(pooled) - 2, 2, 3), d.chance()
    steps = [1, 1, *kernel]
    spare = [d.int(0, step - 1) * given for step in steps]
    shape = [n * step + more for n, step, more in zip(pooled, steps, spare, strict=True)]
    places = [
        at * step + d.array(pooled, "int64", 0, step - 1)
        for at, step in zip(np.indices(pooled), steps, strict=True)
    ]
    inputs = [d.array(pooled), np.ravel_multi_index(places, shape), int64(shape if given else None)]
    return Node(inputs, {"kernel_shape": kernel, "strides": kernel})


@generates("NonMaxSuppression", since=10)
def non_max_suppression(d):
    batch, classes, count = d.int(1, 3), d.int(1, 3), d.int(1, 30)
    inputs = [d.array([batch, count, 4], low=0.1), d.array([batch, classes, count])]
    inputs += [int64([d.int(0, 12)]), d.array([1], low=0, high=0.6), d.maybe(d.array([1]))]
    return Node(inputs, {"center_point_box": d.flag()})


def exact_scales(d, shape, low=-6, high=-2):
    """Powers of two, so that a tie is a tie in any order of evaluation."""
    return np.asarray(2.0 ** d.array(shape, "int32", low, high), "float32")


@generates("QuantizeLinear DequantizeLinear", since=10)
def linear_quantization(d):
    shape = d.shape(1, empty=False)
    axis = d.maybe(d.axis(len(shape)), 13)
    block = None if axis is None else d.maybe(d.int(2, 4), 21)
    scales = [] if axis is None else [shape[axis]]
    if block:
        scales = list(shape)
        scales[axis] = math.ceil(shape[axis] / block)
    dtype = d.pick("int8", "uint8", *(["int16", "uint16"] if d.opset >= 21 else []))
    if d.op == "QuantizeLinear":
        x = np.asarray(d.array(shape, "int32", -900, 900) / 32, "float32")
    else:
        x = d.full_range(shape, dtype)
    inputs = [x, exact_scales(d, scales), d.maybe(d.array(scales, dtype, -100, 100))]
    return Node(inputs, {"axis": axis, "block_size": block})


@generates("DynamicQuantizeLinear", since=11)
def dynamic_quantization(d):
    x = d.array(d.shape(1, 3, empty=False), low=d.pick(-4, 1), high=4)
    return Node([x * d.pick(1, -1, 0)], outputs=3)


@generates("MatMulInteger QLinearMatMul ConvInteger QLinearConv", since=10)
def quantised_product(d):
    if "Conv" in d.op:
        attributes, left, right = convolution(d, d.int(1, 2))
    else:
        (m, k, n), batch = d.ints(3, 1, 20), d.ints(d.int(0, 2), 1, 3)
        attributes, left, right = {}, [*batch, m, k], [*d.narrowed(batch), k, n]
    # Unsigned, because ONNX Runtime's mixed products saturate on some processors.
    a, b = d.full_range(left, "uint8"), d.full_range(right, "uint8")
    each = d.pick([], [right[0] if "Conv" in d.op else right[-1]])
    a_zero, y_zero = d.array([], "uint8", 100, 150), d.array([], "uint8", 100, 150)
    b_zero = d.array([] if "Conv" in d.op else each, "uint8", 100, 150)
    if "Integer" in d.op:
        return Node([a, b, d.maybe(a_zero), d.maybe(b_zero)], attributes)
    inputs = [a, exact_scales(d, []), a_zero, b, exact_scales(d, each), b_zero]
    inputs += [exact_scales(d, [], -1, 2), y_zero]
    if "Conv" in d.op:
        inputs.append(d.maybe(d.array(right[:1], "int32", -9000, 9000)))
    return Node(inputs, attributes)
