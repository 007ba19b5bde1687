import gc

import ml_dtypes
import numpy as np
import onnx
import pytest
import tenon
import torch
from helpers import RELU, ROWS, SUM_AND_GAP, model
from numpy.testing import assert_array_equal


def load(source):
    return tenon.Module(tenon.Host(use="portable"), source)


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__ = array.__dlpack__
        self.__dlpack_device__ = array.__dlpack_device__


def read_only(array):
    view = array.view()
    view.flags.writeable = False
    return view


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


@pytest.mark.parametrize("wrap", [np.asarray, read_only, torch.from_numpy, OnlyDLPack])
def test_dense_inputs_are_not_copied(wrap):
    module, rows = load(RELU), ROWS.copy()
    assert_array_equal(module.run(wrap(rows))[0], ROWS.clip(0))
    # The host can see that the two overlap only if it was given the caller's own memory.
    with pytest.raises(tenon.InvalidArgumentError, match="overlap"):
        module.run(wrap(rows), out=[rows])


@pytest.mark.parametrize(
    "given",
    [
        np.asfortranarray(ROWS),
        np.repeat(ROWS, 2, axis=1)[:, ::2],
        ROWS[::-1].copy()[::-1],
        ROWS.astype(">f4"),
        unaligned(ROWS),
        torch.from_numpy(ROWS.T.copy()).T,
        OnlyDLPack(np.asfortranarray(ROWS)),
        torch.tensor(ROWS, requires_grad=True),
        ROWS.tolist(),
        ROWS.astype(int).tolist(),
    ],
)
def test_other_layouts_give_the_same_answer(given):
    assert_array_equal(load(RELU).run({"x": given})[0], ROWS.clip(0), strict=True)


@pytest.mark.parametrize(
    ("onnx_type", "dtype"),
    [
        ("float", np.float32),
        ("double", np.float64),
        *((name, np.dtype(name)) for name in ("bool", "float16")),
        *((f"{u}int{bits}", f"{u}int{bits}") for u in ("", "u") for bits in (8, 16, 32, 64)),
        ("bfloat16", ml_dtypes.bfloat16),
        ("float8e4m3fn", ml_dtypes.float8_e4m3fn),
        ("int4", ml_dtypes.int4),
        ("uint4", ml_dtypes.uint4),
    ],
)
def test_every_type_goes_in_and_comes_out(onnx_type, dtype):
    number = getattr(onnx.TensorProto, onnx_type.upper())
    module = load(
        model(f"""({onnx_type}[n] x, float[n] real) => (float[n] wide, {onnx_type}[n] narrow) {{
            wide = Cast<to = 1>(x)
            narrow = Cast<to = {number}>(real)
        }}""")
    )
    values = np.array([0, 1, 7, 3, 2 if onnx_type[0] == "u" else -2]).astype(dtype)
    wide, narrow = module.run([values, values.astype(np.float32)])
    assert_array_equal(wide, values.astype(np.float32), strict=True)
    assert_array_equal(narrow, values, strict=True)


def test_torch_bfloat16_goes_in():
    module = load(model("(bfloat16[2] x) => (float[2] y) { y = Cast<to = 1>(x) }"))
    assert_array_equal(module.run(torch.tensor([1.5, -2], dtype=torch.bfloat16))[0], [1.5, -2])


def test_scalars_and_empty_tensors_keep_their_shapes():
    negate = load(model("(int32 x) => (int32 y) { y = Neg(x) }"))
    for given in (3, np.int32(3), np.array(3, np.int32), torch.tensor(3, dtype=torch.int32)):
        assert_array_equal(negate.run({"x": given})[0], np.array(-3, np.int32), strict=True)
    assert load(RELU).run(ROWS[:0])[0].shape == (0, 4)


def test_outputs_own_their_memory():
    module = load(
        model("""(float[2, 4] x) => (float[2, 4] same, float[1] fixed) {
            same = Identity(x)
            fixed = Constant<value = float[1] {5}>()
        }""")
    )
    rows = ROWS.copy()
    for output in module.run(rows):
        output[...] = 99
    same, fixed = module.run(rows)
    del module
    gc.collect()
    assert_array_equal(same, ROWS)
    assert_array_equal(fixed, [5])


def test_run_writes_into_the_callers_buffers():
    gap = np.empty_like(ROWS)
    outputs = load(SUM_AND_GAP).run({"b": ROWS, "a": 3 * ROWS}, out=[None, gap])
    assert outputs[1] is gap
    assert_array_equal(outputs, [4 * ROWS, 2 * ROWS])


@pytest.mark.parametrize("buffer", [read_only(ROWS.copy()), np.asfortranarray(ROWS), [0.0] * 8])
def test_a_buffer_that_would_need_a_copy_is_refused(buffer):
    with pytest.raises(tenon.InvalidArgumentError, match=r"out\[0\] must be a writable"):
        load(RELU).run(ROWS, out=[buffer])


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (ROWS.astype(np.int32), "int32"),
        (ROWS.astype(np.int64), "int64"),
        (ROWS[:, :3], "4"),
        (ROWS.astype(np.complex64), "not complex64"),
        (np.array([["a"] * 4]), "must be an array of numbers"),
        (None, "not NoneType"),
        ([[1, 2], [3]], "cannot be read"),
        (torch.ones(2, 4, device="meta"), "cannot be read"),
    ],
)
def test_a_bad_input_is_named_with_its_cause(given, cause):
    with pytest.raises(tenon.InvalidArgumentError, match=f'"x".*{cause}'):
        load(RELU).run({"x": given})


@pytest.mark.parametrize("given", [[1.5], [2**40]])
def test_python_numbers_are_never_cut_to_fit(given):
    with pytest.raises(tenon.InvalidArgumentError, match="int32"):
        load(model("(int32[1] x) => (int32[1] y) { y = Neg(x) }")).run({"x": given})
