import json
import pickle
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import tenon
from helpers import DIGITS, IMAGES, RELU, ROWS, SUM_AND_GAP, add_vendor, model
from numpy.testing import assert_allclose, assert_array_equal

CPU = "CPUExecutionProvider"


def described(session):
    return [(arg.name, arg.type, arg.shape) for arg in session.get_inputs() + session.get_outputs()]


def ordinary_script(ort, source):
    options = ort.SessionOptions()
    options.intra_op_num_threads = 2
    options.inter_op_num_threads = 1
    options.log_severity_level = 3
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.execution_mode = ort.ExecutionMode.ORT_SEQUENTIAL
    assert CPU in ort.get_available_providers()
    session = ort.InferenceSession(source, sess_options=options, providers=[CPU])
    assert CPU in session.get_providers()
    feed = {session.get_inputs()[0].name: np.load(IMAGES)}
    return described(session), session.run([session.get_outputs()[0].name], feed)


@pytest.mark.parametrize("source", [DIGITS, str(DIGITS), DIGITS.read_bytes()], ids=type)
def test_an_ordinary_script_works_with_either_import(source):
    (description, outputs), expected = (ordinary_script(o, source) for o in (tenon, onnxruntime))
    assert description == expected[0]
    assert_allclose(outputs, expected[1], atol=1e-5, strict=True)


def test_types_and_shapes_are_spelled_as_onnx_runtime_does():
    source = model("""(double[?, n, 3] a, int64 b, float16[1] c, bool[0] d, float8e4m3fn[1] e)
        => (int64 y) { y = Neg(b) }""")
    assert described(tenon.InferenceSession(source)) == described(
        onnxruntime.InferenceSession(source)
    )


def test_outputs_come_in_the_order_asked_for():
    session, feed = tenon.InferenceSession(SUM_AND_GAP), {"a": 3 * ROWS, "b": ROWS}
    assert_array_equal(session.run(["gap", "sum"], feed), [2 * ROWS, 4 * ROWS])
    assert_array_equal(session.run(None, feed), [4 * ROWS, 2 * ROWS])
    assert_array_equal(session.run([], input_feed=feed), [4 * ROWS, 2 * ROWS])
    with pytest.raises(tenon.InvalidArgumentError, match="no output 'gab'.*'gap'"):
        session.run(["gab"], feed)


def test_providers_choose_backends_and_carry_options():
    for arguments in (
        {"providers": [("portable", {"threads": "1", "trap_nan": True})]},
        {"providers": ["portable"], "provider_options": [{"threads": 1, "trap_nan": "true"}]},
    ):
        session = tenon.InferenceSession(RELU, **arguments)
        assert session.get_providers() == ["portable", CPU]
        assert session.module.get_option("portable", "threads") == 1
        assert session.module.get_option("portable", "trap_nan") is True


def test_a_missing_provider_is_skipped_by_name_unless_none_is_left(caplog):
    session = tenon.InferenceSession(RELU, providers=["CUDAExecutionProvider", CPU])
    assert session.get_providers() == ["onednn", "portable", CPU]
    assert "CUDAExecutionProvider" in caplog.text
    with pytest.raises(tenon.BackendUnavailableError, match="CUDAExecutionProvider"):
        tenon.InferenceSession(RELU, providers=["CUDAExecutionProvider"])


def test_the_cpu_provider_means_the_cpu_unless_a_config_says_otherwise(tmp_path, monkeypatch):
    monkeypatch.setenv("TENON_PLUGIN_PATH", str(add_vendor(tmp_path / "vendor", "acme")))
    assert tenon.InferenceSession(RELU).get_providers()[0] == "acme"
    assert tenon.InferenceSession(RELU, providers=[CPU]).get_providers()[0] == "onednn"
    (tmp_path / "deploy.json").write_text('{"use": ["acme"]}')
    monkeypatch.setenv("TENON_CONFIG", str(tmp_path / "deploy.json"))
    assert tenon.InferenceSession(RELU, providers=[CPU]).get_providers()[0] == "acme"


def test_profiling_writes_a_trace(tmp_path):
    options = tenon.SessionOptions(enable_profiling=True, profile_file_prefix=f"{tmp_path}/run")
    session = tenon.InferenceSession(RELU, options, ["portable"])
    session.run(None, {"x": ROWS})
    events = json.loads(Path(session.end_profiling()).read_text())["traceEvents"]
    assert any("Relu" in event["name"] for event in events)


@pytest.mark.parametrize(
    ("statement", "name"),
    [
        ("session.get_provider_graph_assignment_info()", "InferenceSession.get_provider_graph"),
        ("ort.OrtValue.ortvalue_from_numpy(ROWS, 'cuda')", "cuda"),
        ("ort.SparseTensor.sparse_coo_from_numpy()", "SparseTensor"),
        ("ort.register_execution_provider_library", "tenon.register_execution_provider_library"),
        ("ort.RunOptions().add_active_adapter(None)", "RunOptions.add_active_adapter"),
        ("options.intra_op_threads = 1", "SessionOptions.intra_op_threads"),
        ("options.register_custom_ops_library('a')", "register_custom_ops_library"),
        ("options.add_session_config_entry('ep.context_enable', '1')", "ep.context_enable"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(statement, name):
    names = {"session": tenon.InferenceSession(RELU), "options": tenon.SessionOptions()}
    with pytest.raises(tenon.UnsupportedError, match=name):
        exec(statement, globals() | names | {"ort": tenon})
    assert not hasattr(names["session"], "get_provider_graph_assignment_info")


def test_a_given_initializer_of_another_shape_is_an_error():
    source = model("(float[2] x) => (float[2] y) <float[2] w = {1, 2}> { y = Mul(x, w) }")
    options = tenon.SessionOptions()
    options.add_initializer("w", tenon.OrtValue.ortvalue_from_numpy(ROWS))
    with pytest.raises(tenon.InvalidArgumentError, match=r'"w" is float \[2\].* float \[2, 4\]'):
        tenon.InferenceSession(source, options)


def test_a_logger_callback_gets_the_messages_until_it_is_removed(caplog):
    caplog.set_level("WARNING", "tenon")  # which puts the level back afterwards
    messages = []
    for callback in (lambda *given: messages.append(given), None):
        tenon.set_default_logger_callback(callback)
        tenon.InferenceSession(RELU, providers=["absent", CPU])
    assert [(one[0], "absent" in one[4]) for one in messages] == [(2, True)]


def test_outputs_that_are_not_asked_for_are_not_computed():
    source = model("""(float[n] x, int64[1] at) => (float[n] safe, float[1] picked) {
        safe = Neg(x)
        picked = Gather(x, at)
    }""")
    session, feed = tenon.InferenceSession(source), {"x": ROWS[0], "at": np.array([99])}
    assert_array_equal(session.run(["safe", "safe"], feed), [-ROWS[0], -ROWS[0]])
    with pytest.raises(tenon.TenonError, match="Gather"):
        session.run(None, feed)


def test_set_providers_moves_the_session_and_a_failure_leaves_it():
    session = tenon.InferenceSession(RELU)
    session.set_providers(["portable"], [{"threads": 1}])
    with pytest.raises(tenon.BackendUnavailableError):
        session.set_providers(["absent"])
    assert session.get_provider_options() == {"portable": {"threads": "1"}, CPU: {}}
    assert_array_equal(session.run(None, {"x": ROWS})[0], ROWS.clip(0))


def test_an_error_survives_pickling_with_both_its_classes():
    with pytest.raises(tenon.InvalidArgumentError) as caught:
        tenon.InferenceSession(RELU).run(None, {})
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (type(copy), str(copy)) == (caught.type, str(caught.value))


def test_a_bound_buffer_of_another_shape_is_an_error_even_where_it_aliases_an_input():
    session, rows = tenon.InferenceSession(RELU), ROWS.copy()
    binding = session.io_binding()
    binding.bind_cpu_input("x", rows)
    binding.bind_ortvalue_output("y", tenon.OrtValue.ortvalue_from_numpy(rows[:1]))
    with pytest.raises(tenon.InvalidArgumentError, match=r"\[2, 4\].*\[1, 4\]"):
        session.run_with_iobinding(binding)
    assert_array_equal(rows, ROWS)


def test_an_output_whose_shape_is_inferred_equals_a_plain_one():
    source = model("(float[n, 3] x) => (float[n, d] y) { y = Neg(x) }")
    session, plain = tenon.InferenceSession(source), tenon.NodeArg("y", "tensor(float)", ["n", 3])
    assert session.get_outputs() == [plain] == session.get_outputs() == session.get_outputs()
    assert hash(session.get_outputs()[0]) == hash(plain)
