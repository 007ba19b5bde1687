"""Elementwise operators, reductions and matrix products."""

import numpy as np
from draw import (
    ANY,
    COMMON,
    FLOATS,
    NUMBERS,
    SIGNED,
    UNSIGNED,
    Node,
    generates,
    int64,
)
from onnx.helper import np_dtype_to_tensor_dtype


def with_specials(d, x):
    if x.dtype.kind == "f" and x.size and d.chance(0.3):
        for special in (np.nan, np.inf, -np.inf, 0.0, 0.5, 2.5):
            x.flat[d.int(0, x.size - 1)] = special
    return x


@generates("Ceil Exp Floor Log Reciprocal Sqrt Sigmoid Tanh Softplus Softsign")
@generates("Sin Cos Tan Asin Acos Atan")
@generates("Erf Sinh Cosh Asinh Acosh Atanh IsNaN", since=9)
@generates("Round", since=11)
def real_function(d):
    return Node([with_specials(d, d.tensor(FLOATS))])


@generates("Abs Neg Relu")
@generates("Sign", since=9)
def signed_function(d):
    return Node([d.tensor([*FLOATS, *SIGNED])])


@generates("IsInf", since=10)
def is_inf(d):
    flags = {"detect_negative": d.flag(), "detect_positive": d.flag()}
    return Node([with_specials(d, d.tensor(FLOATS))], flags)


ACTIVATION_ATTRIBUTES = {
    "Selu": ["alpha", "gamma"],
    "HardSigmoid": ["alpha", "beta"],
    "Shrink": ["bias", "lambd"],
    "HardSwish": [],
    "Mish": [],
}


@generates("Elu Selu LeakyRelu HardSigmoid")
@generates("Shrink", since=9)
@generates("ThresholdedRelu", since=10)
@generates("Celu", since=12)
@generates("HardSwish", since=14)
@generates("Mish", since=18)
@generates("Swish", since=24)
def activation(d):
    names = ACTIVATION_ATTRIBUTES.get(d.op, ["alpha"])
    return Node([d.tensor(FLOATS)], {name: d.maybe(d.real(0.1, 2)) for name in names})


@generates("Gelu", since=20)
def gelu(d):
    return Node([d.tensor(FLOATS)], {"approximate": d.pick(None, "none", "tanh")})


@generates("Clip")
def clip(d):
    if d.opset < 11:
        bounds = {"min": d.maybe(d.real(-3, 0)), "max": d.maybe(d.real(0, 3))}
        return Node([d.tensor(FLOATS)], bounds)
    x = d.tensor(NUMBERS)
    if x.dtype.kind == "f" and x.size:
        x.flat[0] = d.pick(np.inf, -np.inf, 0)
    return Node([x, d.maybe(d.like(x, [], -3, 1)), d.maybe(d.like(x, [], -1, 3))])


def operands(d, dtypes, count=2):
    shape, dtype = d.shape(most_rank=5), d.pick(*dtypes)
    return [d.array(d.narrowed(shape), dtype) for _ in range(count)]


@generates("Add Sub Mul")
def arithmetic(d):
    return Node([with_specials(d, x) for x in operands(d, NUMBERS if d.opset >= 14 else COMMON)])


@generates("Equal Less Greater")
@generates("LessOrEqual GreaterOrEqual", since=12)
def comparison(d):
    pair = operands(d, NUMBERS if d.opset >= 13 else COMMON)
    return Node([with_specials(d, np.array(x.round())) for x in pair])


@generates("Div")
@generates("Mod", since=10)
def division(d):
    a, b = operands(d, NUMBERS if d.opset >= 14 else COMMON)
    b[b == 0] = 3
    fmod = 1 if a.dtype.kind == "f" else d.flag()
    return Node([d.like(a, a.shape, -100, 100), b], {"fmod": fmod} if d.op == "Mod" else {})


@generates("Pow")
def power(d):
    base, exponent = operands(d, COMMON if d.opset >= 12 else FLOATS)
    dtype = d.pick(*COMMON) if d.opset >= 12 else base.dtype
    exponent = d.array(exponent.shape, dtype, 0, 3)
    return Node([base, np.array(exponent.round()) if base.dtype.kind == "i" else exponent])


@generates("Sum Mean Min Max", since=8)
def variadic(d):
    dtypes = COMMON if d.op in ("Min", "Max") and d.opset >= 12 else FLOATS
    return Node(operands(d, dtypes, d.int(1, 4)))


@generates("And Or Xor Not")
def logic(d):
    return Node(operands(d, ["bool"], 1 if d.op == "Not" else 2))


@generates("BitwiseAnd BitwiseOr BitwiseXor BitwiseNot", since=18)
def bitwise(d):
    shaped = operands(d, [*SIGNED, *UNSIGNED[:3]], 1 if d.op == "BitwiseNot" else 2)
    return Node([d.full_range(x.shape, x.dtype) for x in shaped])


@generates("BitShift", since=11)
def bit_shift(d):
    a, b = operands(d, UNSIGNED)
    return Node([d.like(a, a.shape, 0, 255), b], {"direction": d.pick("LEFT", "RIGHT")})


@generates("PRelu")
def prelu(d):
    x = d.tensor(FLOATS)
    return Node([x, d.like(x, d.narrowed(x.shape))])


@generates("Where", since=9)
def where(d):
    condition, a, b = operands(d, [*COMMON, "uint8"], 3)
    return Node([d.array(condition.shape, "bool"), a, b])


@generates("Cast")
def cast(d):
    source, target = np.dtype(d.pick(*ANY)), np.dtype(d.pick(*ANY))
    # A float outside an integer type's range has no defined result.
    low = 0 if source.kind == "f" and target.kind == "u" else -120
    return Node([d.array(d.shape(), source, low, 120)], {"to": np_dtype_to_tensor_dtype(target)})


@generates("ReduceSum ReduceMean ReduceMax ReduceMin ReduceProd ReduceL1 ReduceL2")
@generates("ReduceSumSquare ReduceLogSum ReduceLogSumExp")
def reduction(d):
    x = d.tensor(FLOATS if "Log" in d.op else COMMON, least_rank=1, empty=False)
    if d.op in ("ReduceLogSum", "ReduceProd"):
        x = d.like(x, x.shape, 0.9, 1.1)
    if d.op in ("ReduceSum", "ReduceL1", "ReduceSumSquare") and d.chance(0.1):
        x = x[:0]
    node = Node([x], {"keepdims": d.flag()})
    since = 13 if d.op == "ReduceSum" else 18
    node.attributes["noop_with_empty_axes"] = d.flag(since)
    return d.moved(node, since, axes=d.axes(x.ndim) if d.chance(0.8) else None)


@generates("ArgMax ArgMin")
def arg_extreme(d):
    x = d.tensor([*COMMON, "int8", "uint8"], least_rank=1, empty=False).round()
    flags = {"keepdims": d.flag(), "select_last_index": d.flag(12)}
    return Node([x], {"axis": d.maybe(d.axis(x.ndim)), **flags})


@generates("TopK")
def top_k(d):
    x = d.tensor(COMMON if d.opset >= 11 else FLOATS, least_rank=1, empty=False).round()
    axis = d.axis(x.ndim)
    k = d.int(1, x.shape[axis])
    if d.opset < 10:
        return Node([x], {"axis": axis, "k": k}, 2)
    return Node([x, int64([k])], {"axis": axis, "largest": d.flag(11)}, 2)


@generates("CumSum", since=11)
def cumulative_sum(d):
    x = d.tensor(["float32", "float64", "int32", "int64"], least_rank=1)
    return Node([x, int64(d.axis(x.ndim))], {"exclusive": d.flag(), "reverse": d.flag()})


@generates("Softmax LogSoftmax Hardmax")
def softmax(d):
    x = d.tensor(FLOATS, least_rank=2)
    return Node([x * d.pick(1, 1, 40)], {"axis": d.maybe(d.axis(x.ndim))})


def matrix_sizes(d):
    return [d.pick(1, d.int(0, 9), d.int(1, 9), d.int(1, 40), d.int(190, 310)) for _ in range(3)]


@generates("MatMul")
def matmul(d):
    (m, k, n), batch = matrix_sizes(d), d.ints(d.int(0, 2), 1, 3)
    k = max(k, 1)
    a = d.array([k] if d.chance(0.15) else [*d.narrowed(batch), m, k], d.pick(*COMMON), -1, 1)
    return Node([a, d.like(a, [k] if d.chance(0.15) else [*d.narrowed(batch), k, n], -1, 1)])


@generates("Gemm")
def gemm(d):
    (m, k, n), flip_a, flip_b = matrix_sizes(d), d.flag(), d.flag()
    a = d.array([k, m] if flip_a else [m, k], d.pick(*FLOATS), -1, 1)
    b = d.like(a, [n, k] if flip_b else [k, n], -1, 1)
    c = d.like(a, d.narrowed([m, n])) if d.opset < 11 or d.chance(0.7) else None
    factors = {"alpha": d.maybe(d.real(-2, 2)), "beta": d.maybe(d.real(-2, 2))}
    return Node([a, b, c], {"transA": flip_a, "transB": flip_b, **factors})


@generates("Einsum", since=12)
def einsum(d):
    sizes = dict(zip("abcde", d.ints(5, 1, 4), strict=True))
    batch = d.ints(d.pick(0, 0, 1, 2), 1, 3)
    dots = "..." if batch else ""
    terms = ["".join(d.pick(*sizes) for _ in range(d.int(1, 3))) for _ in range(d.int(1, 4))]
    letters = sorted(set("".join(terms)))
    output = "".join(d.rng.permutation(letters)[: d.int(0, len(letters))])
    equation = ",".join(dots + term for term in terms) + d.pick("", f"->{dots}{output}")
    dtype = d.pick("float32", "float64", "int64")
    inputs = [d.array([*batch, *(sizes[c] for c in term)], dtype) for term in terms]
    return Node(inputs, {"equation": equation})


@generates("Det", since=11)
def determinant(d):
    n = d.int(1, 5)
    return Node([d.array([*d.ints(d.int(0, 2), 1, 3), n, n], low=-1, high=1)])


@generates("DFT", since=17)
def dft(d):
    x = d.array([*d.shape(2, 3, empty=False), d.int(1, 2)], "float64", -1, 1)
    inverse, axis = d.flag(), d.int(1, x.ndim - 2)
    onesided = d.flag() if x.shape[-1] == 1 and not inverse else None
    node = Node([x, d.maybe(int64(d.int(2, 20)))], {"inverse": inverse, "onesided": onesided})
    return d.moved(node, 20, axis=axis)


@generates("STFT", since=17)
def stft(d):
    frame = d.int(2, 20)
    signal = d.array([d.int(1, 3), frame + d.int(0, 40), *d.pick([1], [])], low=-1, high=1)
    window = d.maybe(d.array([frame], low=0, high=1))
    return Node([signal, int64(d.int(1, 9)), window, int64(frame)], {"onesided": d.flag()})


@generates("HannWindow HammingWindow BlackmanWindow", since=17)
def window_function(d):
    return Node([int64(d.int(2, 40))], {"periodic": d.flag(), "output_datatype": d.maybe(11)})


@generates("MelWeightMatrix", since=17)
def mel_weights(d):
    sizes = [int64(d.int(1, 20)), int64(d.int(8, 200)), int64(16000)]
    return Node([*sizes, d.array([], low=1, high=300), d.array([], low=3000, high=7900)])
