"""What ONNX Runtime's optimisers write, against the graphs that they started from."""

from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest
from by_command import RefusedError, assert_same, run, run_peer

RANDOM = np.random.default_rng(3)
FIRST, LAST = "Transpose<perm = [0, 3, 1, 2]>", "Transpose<perm = [0, 2, 3, 1]>"
IMAGE = (2, 5, 4, 6)
#: The inputs' shapes, a node that ONNX Runtime runs only on a GPU, and what that node replaced.
FUSIONS = {
    "convolution": (
        {"x": IMAGE, "w": (4, 3, 2, 3), "b": (4,)},
        'y = com.microsoft.NhwcConv<group = 2, auto_pad = "SAME_UPPER">(x, w, b)',
        f"""a = {FIRST}(x) k = {FIRST}(w)
        c = Conv<group = 2, auto_pad = "SAME_UPPER">(a, k, b) y = {LAST}(c)""",
    ),
    "group norm, channels first": (
        {"x": IMAGE, "g": (5,), "b": (5,)},
        "y = com.microsoft.GroupNorm<groups = 1, activation = 0, channels_last = 0>(x, g, b)",
        "y = GroupNormalization<num_groups = 1>(x, g, b)",
    ),
    "group norm of a sum, gated": (
        {"x": IMAGE, "g": (6,), "b": (6,), "skip": IMAGE, "bias": (6,)},
        """n, s = com.microsoft.SkipGroupNorm<groups = 3, activation = 1>(x, g, b, skip, bias)
        y = Sub(n, s)""",
        f"""s = Sum(x, skip, bias) a = {FIRST}(s) c = GroupNormalization<num_groups = 3>(a, g, b)
        d = {LAST}(c) e = Sigmoid(d) n = Mul(d, e) y = Sub(n, s)""",
    ),
    "group norm with a skip for each channel": (
        {"x": IMAGE, "g": (6,), "b": (6,), "skip": (2, 6)},
        "y = com.microsoft.SkipGroupNorm<groups = 2, activation = 0>(x, g, b, skip)",
        f"""axes = Constant<value_ints = [1, 2]>() wide = Unsqueeze(skip, axes) s = Add(x, wide)
        a = {FIRST}(s) c = GroupNormalization<num_groups = 2>(a, g, b) y = {LAST}(c)""",
    ),
    "bias and residual": (
        {"x": (2, 3, 4), "b": (4,), "skip": (2, 3, 4)},
        "y = com.microsoft.BiasAdd(x, b, skip)",
        "y = Sum(x, b, skip)",
    ),
    "gated halves": (
        {"x": (2, 3, 8), "b": (8,)},
        "y = com.microsoft.BiasSplitGelu(x, b)",
        "a = Add(x, b) l, r = Split<axis = 2, num_outputs = 2>(a) g = Gelu(r) y = Mul(l, g)",
    ),
}


def model_of(shapes: dict[str, tuple[int, ...]], nodes: str) -> onnx.ModelProto:
    inputs = ", ".join(f"float{list(shape)} {name}" for name, shape in shapes.items())
    imports = '"": 21, "com.microsoft": 1, "com.microsoft.nchwc": 1'
    header = f"<ir_version: 10, opset_import: [{imports}]>"
    return onnx.parser.parse_model(f"{header} g ({inputs}) => (float[] y) {{ {nodes} }}")


@pytest.mark.parametrize("name", FUSIONS)
def test_a_fusion_gives_what_its_nodes_gave(name: str, tmp_path: Path) -> None:
    shapes, fused, spelled_out = FUSIONS[name]
    feed = {key: RANDOM.standard_normal(shape, np.float32) for key, shape in shapes.items()}
    expected = run_peer(model_of(shapes, spelled_out), feed)
    assert_same(run(model_of(shapes, fused), feed, tmp_path), expected)


def test_a_file_laid_out_for_one_cpu_is_refused_with_the_way_out(tmp_path: Path) -> None:
    model = model_of({"x": IMAGE}, "y = com.microsoft.nchwc.ReorderInput(x)")
    with pytest.raises(RefusedError, match="save it at ORT_ENABLE_EXTENDED"):
        run(model, {"x": np.zeros(IMAGE, np.float32)}, tmp_path)
