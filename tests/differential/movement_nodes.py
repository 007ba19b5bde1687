"""Operators that move, pick or generate elements."""

import numpy as np
from draw import ANY, COMMON, Node, generates, int64
from onnx.helper import np_dtype_to_tensor_dtype
from onnx.numpy_helper import from_array


@generates("Identity Size")
@generates("NonZero", since=9)
def whole_tensor(d):
    return Node([d.tensor(["float32", "int32", "int64", "uint8", "bool"], least_rank=1).round()])


@generates("Shape")
def shape(d):
    bounds = {"start": d.maybe(d.int(-5, 5), 15), "end": d.maybe(d.int(-5, 5), 15)}
    return Node([d.tensor(ANY)], bounds)


@generates("Reshape")
def reshape(d):
    x = d.tensor(ANY, least_rank=1, empty=False)
    target = [int(dim) for dim in d.rng.permutation([*x.shape, 1])]
    target[d.int(0, x.ndim)] = -1
    return Node([x, int64(d.pick(target, [0, -1]))])


@generates("Flatten")
def flatten(d):
    x = d.tensor(COMMON, least_rank=1)
    return Node([x], {"axis": d.pick(None, x.ndim, d.axis(x.ndim))})


@generates("Squeeze Unsqueeze")
def squeeze(d):
    x = d.tensor(ANY)
    rank = x.ndim + d.int(1, 2)
    axes = d.axes(rank, rank)[: rank - x.ndim]
    if d.op == "Unsqueeze":
        return d.moved(Node([x]), 13, axes=axes)
    return d.moved(Node([np.expand_dims(x, axes)]), 13, axes=d.maybe(axes))


@generates("Transpose")
def transpose(d):
    x = d.tensor(ANY, 1, 5)
    return Node([x], {"perm": d.rng.permutation(x.ndim).tolist() if d.chance(0.8) else None})


@generates("Slice")
def slices(d):
    x = d.tensor(ANY, least_rank=1)
    axes = d.axes(x.ndim)
    far = 2**63 - 2
    starts = [d.pick(d.int(-6, 6), d.int(-2, 2), 0) for _ in axes]
    ends = [d.pick(d.int(-6, 6), far, far, -far) for _ in axes]
    node = d.moved(Node([x]), 10, starts=starts, ends=ends, axes=d.maybe(axes))
    if d.opset >= 10:
        node.inputs.append(d.maybe(int64([d.pick(1, 2, 3, -1, -2) for _ in axes])))
    return node


def resized(shape, axis, size):
    shape = list(shape)
    shape[axis] = size
    return shape


@generates("Concat")
def concat(d):
    x = d.tensor(ANY, least_rank=1)
    axis = d.axis(x.ndim)
    others = [d.like(x, resized(x.shape, axis, size)) for size in d.ints(d.int(0, 3), 0, 4)]
    return Node([x, *others], {"axis": axis})


@generates("Split")
def split(d):
    shape, count = d.shape(1), d.int(1, 4)
    axis = d.axis(len(shape))
    sizes = d.maybe(d.ints(count, 0, 4))
    short = d.int(0, 1) if d.opset >= 18 else 0
    x = d.array(resized(shape, axis, sum(sizes) if sizes else 3 * count - short), d.pick(*ANY))
    parts = count if d.opset >= 18 and not sizes else None
    return d.moved(Node([x], {"axis": axis, "num_outputs": parts}, count), 13, split=sizes)


@generates("Expand", since=8)
def expand(d):
    shape = d.shape(empty=False)
    return Node([d.array(d.narrowed(shape), d.pick(*ANY)), int64(d.narrowed(shape))])


@generates("Tile")
def tile(d):
    x = d.tensor(ANY, least_rank=1)
    return Node([x, int64([d.pick(0, 1, 1, 1, 2, 2, 3, 3) for _ in x.shape])])


@generates("Pad")
def pad(d):
    mode = d.pick("constant", "reflect", "edge", "wrap" if d.opset >= 19 else "constant")
    x = d.tensor(COMMON if d.opset >= 11 else ["float32"], least_rank=1, empty=False)
    axes = d.maybe(d.axes(x.ndim), 18)
    sizes = [x.shape[axis] for axis in axes or range(x.ndim)]
    crops = mode == "constant"
    pads = [d.int(-(n // 3) * crops, 3 if crops else min(n - 1, 3)) for n in 2 * sizes]
    if d.opset < 11:
        return Node([x], {"mode": mode, "pads": pads, "value": d.maybe(d.real(-2, 2))})
    return Node([x, int64(pads), d.maybe(d.like(x, [])), int64(axes)], {"mode": mode})


@generates("Trilu", since=14)
def trilu(d):
    x = d.tensor(COMMON, least_rank=2)
    return Node([x, d.maybe(int64(d.int(-6, 6)))], {"upper": d.flag()})


@generates("Gather")
def gather(d):
    x = d.tensor(ANY, 1, 3, empty=False)
    axis = d.axis(x.ndim)
    return Node([x, d.indices(d.shape(0, 2), x.shape[axis])], {"axis": axis})


def reduction_of_scatter(d):
    if d.op == "Scatter" or d.opset < 16:
        return None
    return d.pick(None, "add", "mul", *(["min", "max"] if d.opset >= 18 else []))


@generates("GatherElements ScatterElements", since=11)
@generates("Scatter", since=9, until=10)
def by_elements(d):
    x = d.tensor(["float32", "float64", "int32", "int64"], least_rank=1, empty=False)
    axis = d.axis(x.ndim)
    indices = d.indices([d.int(1, dim) for dim in x.shape], x.shape[axis])
    if d.op == "GatherElements":
        return Node([x, indices], {"axis": axis})
    attributes = {"axis": axis, "reduction": reduction_of_scatter(d)}
    return Node([x, indices, d.like(x, indices.shape, -2, 2)], attributes)


@generates("GatherND", since=11)
def gather_nd(d):
    x = d.tensor(ANY, least_rank=1, empty=False)
    batch = d.maybe(d.int(0, x.ndim - 1), 12)
    first = batch or 0
    shape = [*x.shape[:first], *d.ints(d.int(0, 2), 1, 3)]
    columns = [d.indices(shape, n) for n in x.shape[first : d.int(first + 1, x.ndim)]]
    return Node([x, int64(np.stack(columns, -1))], {"batch_dims": batch})


@generates("ScatterND", since=11)
def scatter_nd(d):
    x = d.tensor(["float32", "int32", "int64"], least_rank=1, empty=False)
    depth = d.int(1, x.ndim)
    indices = int64(d.rng.permutation(list(np.ndindex(x.shape[:depth])))[: d.int(1, 6)])
    updates = d.like(x, [len(indices), *x.shape[depth:]])
    return Node([x, indices, updates], {"reduction": reduction_of_scatter(d)})


@generates("TensorScatter", since=24)
def tensor_scatter(d):
    cache = d.tensor(["float32"], least_rank=2, empty=False)
    axis, mode = d.int(1, cache.ndim - 1), d.pick("linear", "circular")
    count = d.int(1, cache.shape[axis])
    starts = d.ints(len(cache), 0, cache.shape[axis] - count if mode == "linear" else 9)
    update = d.array(resized(cache.shape, axis, count))
    return Node([cache, update, d.maybe(int64(starts))], {"axis": axis, "mode": mode})


@generates("ReverseSequence", since=10)
def reverse_sequence(d):
    x, time = d.tensor(ANY, least_rank=2, empty=False), d.int(0, 1)
    lengths = int64(d.ints(x.shape[1 - time], 0, x.shape[time]))
    return Node([x, lengths], {"time_axis": time, "batch_axis": 1 - time})


@generates("Compress", since=9)
def compress(d):
    x = d.tensor(ANY, least_rank=1, empty=False)
    axis = d.maybe(d.axis(x.ndim))
    condition = d.array([d.int(1, x.size if axis is None else x.shape[axis])], "bool")
    return Node([x, condition], {"axis": axis})


@generates("Unique", since=11)
def unique(d):
    x = d.array(d.shape(1, 3, empty=False), "int64", -1, 1).astype(d.pick("float32", "int64"))
    return Node([x], {"axis": d.maybe(d.axis(x.ndim)), "sorted": d.flag()}, d.int(1, 4))


@generates("OneHot", since=11)
def one_hot(d):
    indices = d.array(d.shape(1, 3), "int64", -7, 7)
    values = d.array([2], d.pick("float32", "int64"))
    return Node([indices, int64(d.int(1, 6)), values], {"axis": d.axis(indices.ndim + 1)})


@generates("EyeLike", since=9)
def eye_like(d):
    dtype = d.maybe(np_dtype_to_tensor_dtype(np.dtype(d.pick("float64", "int32"))))
    return Node([d.tensor(["float32", "int64"], 2, 2)], {"k": d.int(-4, 4), "dtype": dtype})


@generates("ConstantOfShape", since=9)
def constant_of_shape(d):
    return Node([int64(d.shape())], {"value": d.maybe(from_array(d.array([1], d.pick(*ANY))))})


@generates("Range", since=11)
def ranges(d):
    dtype = d.pick("float32", "float64", "int16", "int32", "int64")
    delta = np.array(d.real(1, 4) * d.pick(1, -1)).astype(dtype)
    return Node([d.array([], dtype, -20, 20), d.array([], dtype, -20, 20), delta])


@generates("DepthToSpace SpaceToDepth")
def blocks(d):
    size, (n, c, h, w) = d.int(1, 3), d.ints(4, 1, 3)
    if d.op == "SpaceToDepth":
        return Node([d.array([n, c, h * size, w * size])], {"blocksize": size})
    mode = d.maybe(d.pick("DCR", "CRD"), 11)
    return Node([d.array([n, c * size * size, h, w])], {"blocksize": size, "mode": mode})


@generates("CenterCropPad", since=18)
def center_crop_pad(d):
    x = d.tensor(COMMON, least_rank=1, empty=False)
    axes = d.axes(x.ndim)
    return Node([x, int64(d.ints(len(axes), 1, 8))], {"axes": axes})
