"""How models/ was made, with the release's own binaries: `make.py TENON PLUGIN_FOLDER`."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
from onnx.reference import ReferenceEvaluator

CONVNET = """(float[1, 3, 12, 12] x) => (float[1, 5] y) {
    a = Conv<pads=[1, 1, 1, 1]>(x, w1, b1)
    b = BatchNormalization(a, scale, shift, mean, variance)
    c = Relu(b)
    d = Conv<pads=[1, 1, 1, 1], group=8>(c, w2)
    e = Conv(d, w3)
    f = Add(e, c)
    g = Sigmoid(f)
    h = Mul(f, g)
    i = MaxPool<kernel_shape=[2, 2], strides=[2, 2]>(h)
    j = GlobalAveragePool(i)
    k = Flatten(j)
    ["/head/fc"] l = Gemm(k, w4, b4)
    ["/head/softmax"] y = Softmax(l)
}"""
CONVNET_WEIGHTS = {"w1": (8, 3, 3, 3), "w2": (8, 1, 3, 3), "w3": (8, 8, 1, 1), "w4": (8, 5)}
CONVNET_WEIGHTS |= {"b4": (5,)} | dict.fromkeys(["b1", "scale", "shift", "mean", "variance"], (8,))


def linear(x: str, y: str) -> str:
    return f"{y}_product = MatMul({x}, {y}_w)\n {y} = Add({y}_b, {y}_product)\n"


def norm(x: str, y: str) -> str:
    return f"""{y}_mean = ReduceMean<axes=[-1]>({x})
        {y}_centred = Sub({x}, {y}_mean)
        {y}_squared = Pow({y}_centred, two)
        {y}_variance = ReduceMean<axes=[-1]>({y}_squared)
        {y}_padded = Add({y}_variance, epsilon)
        {y}_deviation = Sqrt({y}_padded)
        {y}_unit = Div({y}_centred, {y}_deviation)
        {y}_scaled = Mul({y}_unit, {y}_w)
        {y} = Add({y}_scaled, {y}_b)\n"""


def heads(y: str, order: list[int]) -> str:
    return f"""{linear("x", y)} {y}_split = Reshape({y}, split)
        {y}_heads = Transpose<perm={order}>({y}_split)\n"""


ENCODER = f"""(float[batch, length, 16] x) => (float[batch, length, 16] y)
    <float one = {{1}}, float two = {{2}}, float half = {{0.5}}, float root = {{1.41421356}},
     float epsilon = {{0.00001}}, int64[2] leading = {{0, 1}}, int64[2] tail = {{4, 4}}> {{
    shape = Shape(x)
    outer = Gather(shape, leading)
    split = Concat<axis=0>(outer, tail)
    {heads("q", [0, 2, 1, 3])} {heads("k", [0, 2, 3, 1])} {heads("v", [0, 2, 1, 3])}
    scores = MatMul(q_heads, k_heads)
    scaled = Div(scores, two)
    weights = Softmax<axis=-1>(scaled)
    mixed = MatMul(weights, v_heads)
    turned = Transpose<perm=[0, 2, 1, 3]>(mixed)
    merged = Reshape(turned, shape)
    {linear("merged", "o")}
    first = Add(o, x)
    {norm("first", "middle")} {linear("middle", "up")}
    ratio = Div(up, root)
    error = Erf(ratio)
    shifted = Add(error, one)
    product = Mul(up, shifted)
    active = Mul(product, half)
    {linear("active", "down")}
    second = Add(down, middle)
    {norm("second", "y")}
}}"""
LAYERS = dict.fromkeys("qkvo", (16, 16)) | {"up": (16, 32), "down": (32, 16)}
LAYERS |= {"middle": (16,), "y": (16,)}
ENCODER_WEIGHTS = {f"{name}_w": shape for name, shape in LAYERS.items()}
ENCODER_WEIGHTS |= {f"{name}_b": shape[-1:] for name, shape in LAYERS.items()}

FOLDER = Path(__file__).parent / "models"
RANDOM = np.random.default_rng(0)


def tenon(*arguments: str) -> None:
    subprocess.run([sys.argv[1], *arguments], cwd=FOLDER, check=True)


def make(name: str, text: str, weights: dict, cases: dict[str, tuple[int, ...]]) -> None:
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 15]> {name} {text}')
    for key, shape in weights.items():
        values = RANDOM.uniform(0.1 if key == "variance" else -0.5, 0.5, shape).astype(np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(values, key))
    onnx.save(model, FOLDER / f"{name}.onnx")
    for case, shape in cases.items():
        x = RANDOM.uniform(-1, 1, shape).astype(np.float32)
        np.save(FOLDER / f"{case}.x.npy", x)
        tenon("run", f"{name}.onnx", "--input", f"x={case}.x.npy", "--output-dir", ".")
        y = (FOLDER / "output_0.npy").rename(FOLDER / f"{case}.y.npy")
        expected = ReferenceEvaluator(model).run(None, {"x": x})[0]
        np.testing.assert_allclose(np.load(y), expected, atol=1e-5)


make("convnet", CONVNET, CONVNET_WEIGHTS, {"image": (1, 3, 12, 12)})
sequences = {"short": (1, 4, 16), "long": (2, 9, 16), "unplanned": (3, 6, 16)}
make("encoder", ENCODER, ENCODER_WEIGHTS, sequences)
shapes = ["--shape", "x=1x4x16", "--shape", "x=2x9x16"]
tenon("compile", "convnet.onnx", "-o", "convnet.tenon", "--use", "onednn")
tenon("compile", "encoder.onnx", "-o", "encoder.tenon", "--use", "onednn", *shapes)
both = ["classify=convnet.onnx", "encode=encoder.onnx"]
tenon("compile", *both, "-o", "both.tenon", "--name", "both", "--use", "portable")
vendor = ["--plugin-dir", sys.argv[2], "--use", "vendor", "--no-fallback"]
vendor += ["--set", "vendor.compiler=true", "--set", "vendor.card=0"]
tenon("compile", "encoder.onnx", "-o", "offline.tenon", "--name", "offline", *vendor, *shapes)
