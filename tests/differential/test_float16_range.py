"""Between nodes, a float16 may be larger than the type can hold, as in ONNX Runtime."""

from pathlib import Path

import numpy as np
import onnx.parser
import pytest
from cases import BACKENDS, failures_among, verify
from onnx import numpy_helper

X = np.float16([[[[300, 512], [1000, 2]]]])
#: What happens to the squares of X, and the roots of the result.
STEPS = {
    "Clip(squares, one)": X,
    "Resize(squares, , scales)": X.repeat(2, axis=3),
    # With onednn first, these are portable's alone, and so cut the model into regions.
    "Trilu(squares)": np.triu(X),
    "CumSum(squares, first)": X,
    "GatherElements <axis = 3> (squares, places)": X[..., ::-1],
    'Einsum <equation = "abcd->abdc"> (squares)': X.swapaxes(2, 3),
    "Identity(largest)": X.max(axis=3, keepdims=True),
    "Identity(folded)": np.float16(400),
}


@pytest.mark.parametrize("backends", BACKENDS)
@pytest.mark.parametrize("step", STEPS)
def test_squares_pass_through_unharmed(step: str, backends: str, tmp_path: Path) -> None:
    data = tmp_path / "case/test_data_set_0"
    data.mkdir(parents=True)
    model = onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["": 21]>
        g (float16[1, 1, 2, 2] x) => (float16[] y)
        <float real = {{1}}, float[4] scales = {{1, 1, 1, 2}}, int64 first = {{0}},
         int64[1, 1, 2, 2] places = {{1, 0, 1, 0}}, int64[1] count = {{1}},
         float large = {{400}}> {{
            one = Cast<to = 10>(real)
            squares = Mul(x, x)
            largest, where = TopK(squares, count)
            half = Cast<to = 10>(large)
            folded = Mul(half, half)
            result = {step}
            y = Sqrt(result)
        }}""")
    onnx.save(model, data.parent / "model.onnx")
    onnx.save_tensor(numpy_helper.from_array(X), data / "input_0.pb")
    onnx.save_tensor(numpy_helper.from_array(np.array(STEPS[step])), data / "output_0.pb")
    cases = verify(tmp_path, backends)
    assert len(cases) == 1 and not failures_among(cases), cases
