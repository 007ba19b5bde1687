"""Each scenario runs on Tenon and on the real ONNX Runtime, and must give the same."""

import queue
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import tenon
import torch
from helpers import RELU, ROWS, SUM_AND_GAP, model
from onnxruntime.capi import onnxruntime_pybind11_state
from tenon._ort import block_quantization, errors, values

CPU = "CPUExecutionProvider"
FEED = {"a": 3 * ROWS, "b": ROWS}
SCENARIOS = []


def scenario(function):
    SCENARIOS.append(function)
    return function


def plain(value):
    """With the types in view, so that == compares them too."""
    if isinstance(value, np.ndarray):
        return "array", value.dtype.name, value.shape, value.tolist()
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    return type(value).__name__, value


def described(arguments):
    return [(one.name, one.type, one.shape) for one in arguments]


def raised(call, *arguments):
    with pytest.raises(Exception) as caught:
        call(*arguments)
    return caught.value


def edited(source, edit):
    proto = onnx.load_from_string(source)
    edit(proto)
    return proto.SerializeToString()


SCALED = model("""(float[n] x, float[1] gain) => (float[n] y) <float[1] gain = {2}> {
    y = Mul(x, gain)
}""")


@scenario
def enums(ort):
    names = """GraphOptimizationLevel ExecutionMode ExecutionOrder OrtAllocatorType
        OrtDeviceMemoryType OrtHardwareDeviceType OrtMemoryInfoDeviceType"""
    for name in names.split():
        yield {key: int(value) for key, value in getattr(ort, name).__members__.items()}


@scenario
def default_settings(ort):
    for ours, theirs in [
        (ort.SessionOptions(), onnxruntime.SessionOptions()),
        (ort.RunOptions(), onnxruntime.RunOptions()),
    ]:
        for name in dir(theirs):
            if name[0] != "_" and name != "profile_file_prefix":
                if not callable(getattr(theirs, name)):
                    yield name, getattr(getattr(ours, name), "name", getattr(ours, name))


@scenario
def hints(ort):
    options, run_options = ort.SessionOptions(), ort.RunOptions()
    options.enable_cpu_mem_arena = options.enable_mem_pattern = options.enable_mem_reuse = False
    options.inter_op_num_threads, options.log_verbosity_level, options.logid = 4, 1, "id"
    options.execution_mode = ort.ExecutionMode.ORT_PARALLEL
    options.execution_order = ort.ExecutionOrder.PRIORITY_BASED
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.use_deterministic_compute = True
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    run_options.add_run_config_entry("a.hint", "1")
    ort.disable_telemetry_events()
    providers = [(CPU, {"arena_extend_strategy": "kSameAsRequested"})]
    session = ort.InferenceSession(SUM_AND_GAP, options, providers, disabled_optimizers=["A"])
    session.disable_fallback()
    yield session.run(["gap"], FEED, run_options)
    yield options.get_session_config_entry("session.intra_op.allow_spinning")
    yield run_options.get_run_config_entry("a.hint")
    yield isinstance(raised(options.get_session_config_entry, "absent"), RuntimeError)
    yield list(session.get_provider_options()) == session.get_providers()
    yield session.get_provider_options()[CPU], session._model_path, session._model_bytes


@scenario
def metadata(ort):
    def describe(proto):
        proto.producer_name, proto.domain, proto.doc_string = "maker", "org.example", "About it"
        proto.model_version, proto.graph.doc_string = 7, "About the graph"
        onnx.helper.set_model_props(proto, {"alphabet": "aé\n字", "empty": ""})

    names = "producer_name domain description version graph_name graph_description"
    for source in (RELU, edited(RELU, describe)):
        meta = ort.InferenceSession(source).get_modelmeta()
        yield [getattr(meta, name) for name in names.split()], meta.custom_metadata_map


@scenario
def shapes_of_outputs_that_declare_none(ort):
    session = ort.InferenceSession(
        model("""(float[] x, float[n, 4] z) => (float[] y, float[] w, float[a, 4] v, int64[] s) {
            y = Relu(x)
            w = Relu(z)
            v = Relu(z)
            s = Shape(z)
        }""")
    )
    yield described(session.get_inputs() + session.get_outputs())


@scenario
def overridable_initializers(ort):
    session, x = ort.InferenceSession(SCALED), ROWS[0]
    yield described(session.get_inputs()), described(session.get_overridable_initializers())
    yield session.run(None, {"x": x}), session.run(None, {"x": x, "gain": np.float32([5])})
    options, gain = ort.SessionOptions(), ort.OrtValue.ortvalue_from_numpy(np.float32([7]))
    options.add_initializer("gain", gain)
    yield ort.InferenceSession(SCALED, options).run(None, {"x": x})


WEIGHTS = np.arange(512, dtype=np.float32)


def save_weighted(folder):
    """A model with WEIGHTS in a file beside it, after some other bytes."""
    proto = onnx.load_from_string(model("(float[512] x) => (float[512] y) { y = Mul(x, w) }"))
    proto.graph.initializer.append(onnx.numpy_helper.from_array(WEIGHTS, "w"))
    onnx.external_data_helper.set_external_data(proto.graph.initializer[0], "w.bin", 64, 2048)
    proto.graph.initializer[0].ClearField("raw_data")
    Path(folder).mkdir()
    Path(folder, "w.bin").write_bytes(bytes(64) + WEIGHTS.tobytes())
    Path(folder, "model.onnx").write_bytes(proto.SerializeToString())
    return Path(folder, "model.onnx")


@scenario
def weights_from_the_options(ort):
    file, feed = save_weighted(f"{ort.__name__}-given"), {"x": np.ones(512, np.float32)}
    other, data = ort.OrtValue.ortvalue_from_numpy(-WEIGHTS), bytes(64) + (2 * WEIGHTS).tobytes()
    shared, external, in_memory, in_folder = (ort.SessionOptions() for _ in range(4))
    shared.add_initializer("w", other)
    shared.add_initializer("of another model", other)
    yield ort.InferenceSession(file, shared).run(None, feed)
    external.add_external_initializers(["w"], [other])
    in_memory.add_external_initializers_from_files_in_memory(["w.bin"], [data], [len(data)])
    key = "session.model_external_initializers_file_folder_path"
    in_folder.add_session_config_entry(key, str(file.parent))
    for options in (external, in_memory, in_folder):
        session = ort.InferenceSession(file.read_bytes(), options)
        session.set_providers([CPU])
        yield session.run(None, feed)


@scenario
def a_saved_model_takes_its_weights_along(ort):
    file, options = save_weighted(f"{ort.__name__}-first"), ort.SessionOptions()
    options.optimized_model_filepath = f"{ort.__name__}-moved.onnx"
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    data = Path(f"{ort.__name__}-moved.data")
    key = "session.optimized_model_external_initializers_file_name"
    options.add_session_config_entry(key, data.name)
    for _ in range(2):
        ort.InferenceSession(file, options)
    file.with_name("w.bin").unlink()
    yield data.stat().st_size
    yield ort.InferenceSession(options.optimized_model_filepath).run(None, {"x": WEIGHTS})


@scenario
def devices(ort):
    (cpu,) = (one for one in ort.get_ep_devices() if one.ep_name == CPU)
    yield cpu.device.type.name, cpu.ep_options
    options = ort.SessionOptions()
    options.add_provider_for_devices([cpu], {})
    session = ort.InferenceSession(SUM_AND_GAP, options)
    yield options.has_providers(), [one.ep_name for one in session.get_input_epdevices()]
    yield session.get_input_memory_infos()[0].device_mem_type.name, len({*session.get_inputs()})


@scenario
def vectors_of_values(ort):
    make = (values if ort is tenon else onnxruntime_pybind11_state).OrtValueVector
    feeds, fetches = make(), make()
    held = [ort.OrtValue.ortvalue_from_numpy(rows) for rows in FEED.values()]
    for value in held:
        feeds.push_back(value._get_c_value())
    cpu = ort.OrtDevice.make("cpu", 0)
    cpu = cpu if ort is tenon else cpu._get_c_device()
    session = ort.InferenceSession(SUM_AND_GAP)
    session.run_with_ortvaluevector(ort.RunOptions(), list(FEED), feeds, ["gap"], fetches, [cpu])
    yield [value.numpy() for value in fetches]


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("is_symmetric", [False, True])
@pytest.mark.parametrize("form", "matmul_2bits matmul_4bits matmul_8bits qdq_matmul_4bits".split())
def test_the_weight_quantisers_give_the_same_bytes(form, is_symmetric, dtype):
    rows, columns, blocks, each = 96, 38, 3, 8 // int(form[-5])
    weights = np.random.default_rng(0).normal(size=(rows, columns)).astype(dtype)
    weights[:, 0], weights[:, 1] = 0, abs(weights[:, 1])

    def quantised(module):
        packed, scales = np.zeros(rows * columns // each, "B"), np.zeros(blocks * columns, dtype)
        count = blocks * columns // each if "qdq" in form else -(-blocks // each) * columns
        zeros, quantize = np.zeros(count, "B"), getattr(module, f"quantize_{form}")
        quantize(packed, weights, scales, zeros, 32, columns, rows, is_symmetric)
        return packed, scales, zeros

    engines = (block_quantization, onnxruntime_pybind11_state)
    for ours, theirs in zip(*map(quantised, engines), strict=True):
        np.testing.assert_array_equal(ours, theirs)


@scenario
def free_dimensions(ort):
    def denote(proto):
        proto.graph.input[0].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"

    by_name, by_denotation = ort.SessionOptions(), ort.SessionOptions()
    by_name.add_free_dimension_override_by_name("rows", 2)
    by_denotation.add_free_dimension_override_by_denotation("DATA_BATCH", 2)
    for options in (by_name, by_denotation):
        session = ort.InferenceSession(edited(RELU, denote), options)
        yield described(session.get_inputs() + session.get_outputs())
        yield session.run(None, {"x": ROWS})
        yield type(raised(session.run, None, {"x": ROWS[:1]})).__name__


@scenario
def ort_values(ort):
    rows = ROWS.copy()
    value = ort.OrtValue.ortvalue_from_numpy(rows)
    yield value.shape(), value.data_type(), value.element_type(), value.device_name()
    yield value.is_tensor(), value.has_value(), value.is_tensor_sequence()
    yield value.tensor_size_in_bytes(), value.data_ptr() == rows.ctypes.data
    value.update_inplace(2 * ROWS)
    yield rows, value.numpy(), np.asarray(value), torch.from_dlpack(value).numpy()
    yield isinstance(raised(value.update_inplace, ROWS[0]), RuntimeError)
    for element in (np.int64, onnx.TensorProto.FLOAT16):
        made = ort.OrtValue.ortvalue_from_shape_and_type([2, 3], element)
        yield made.shape(), made.data_type()
    yield ort.OrtValue.from_dlpack(torch.arange(3)).numpy()
    halves = np.uint16([0x3F80])
    yield ort.OrtValue.ortvalue_from_numpy_with_onnx_type(halves, 16).data_type()
    session = ort.InferenceSession(SUM_AND_GAP)
    yield [one.numpy() for one in session.run_with_ort_values(["gap"], {"a": value, "b": value})]
    yield session.run(None, {"a": value, "b": ROWS})


@scenario
def io_binding(ort):
    session = ort.InferenceSession(SUM_AND_GAP)
    binding, a, gap = session.io_binding(), torch.ones(2, 4), torch.zeros(2, 4)
    binding.bind_input("a", "cpu", 0, np.float32, a.shape, a.data_ptr())
    binding.bind_cpu_input("b", ROWS)
    binding.bind_output("gap", "cpu", 0, onnx.TensorProto.FLOAT, (2, 4), gap.data_ptr())
    binding.bind_output("sum")
    for _ in range(2):
        a += 1
        session.run_with_iobinding(binding)
        binding.synchronize_outputs()
        yield gap.numpy().copy(), binding.copy_outputs_to_cpu()
    yield binding.get_outputs()[0].data_ptr() == gap.data_ptr()

    binding.clear_binding_outputs()
    yield isinstance(raised(session.run_with_iobinding, binding), RuntimeError)
    yield isinstance(raised(binding.bind_cpu_input, "absent", ROWS), RuntimeError)
    state = ort.OrtValue.ortvalue_from_numpy(ROWS.copy())
    binding.bind_ortvalue_input("a", state)
    binding.bind_ortvalue_output("sum", state)
    binding.bind_ortvalue_input("b", ort.OrtValue.ortvalue_from_numpy(ROWS))
    other = ort.InferenceSession(SUM_AND_GAP)
    yield isinstance(raised(other.run_with_iobinding, binding), ValueError)
    session.run_with_iobinding(binding)
    yield state.numpy()
    binding.clear_binding_inputs()
    yield isinstance(raised(session.run_with_iobinding, binding), RuntimeError)


@scenario
def run_async(ort):
    options, results = ort.SessionOptions(), queue.Queue()
    options.intra_op_num_threads = 2
    session = ort.InferenceSession(SUM_AND_GAP, options)
    for feed in (FEED, {"a": ROWS, "b": ROWS.astype(float)}):
        session.run_async(["sum"], feed, lambda *given: results.put(given), "mine")
        outputs, user_data, fault = results.get(timeout=60)
        yield outputs, user_data, bool(fault)


@scenario
def strings(ort):
    session = ort.InferenceSession(model("(string[n, 1] x) => (string[n, 1] y) {y = Identity(x)}"))
    yield described(session.get_inputs())
    texts = [["a"], [""], ["字é"]]
    for given in (np.array(texts), np.array(texts, object), texts):
        yield session.run(None, {"x": given})


@scenario
def sequences_and_optionals(ort):
    session = ort.InferenceSession(
        model("""(seq(float[2]) list, optional(float[2]) maybe, float[2] x)
            => (seq(float[2]) longer, bool has) {
            longer = SequenceInsert(list, x)
            has = OptionalHasElement(maybe)
        }""")
    )
    yield [(one.name, one.type) for one in session.get_inputs() + session.get_outputs()]
    x = np.float32([1, 2])
    for feed in ({"list": [2 * x], "maybe": x}, {"list": [x, x], "maybe": None}, {"list": [x]}):
        yield session.run(None, feed | {"x": x})


@scenario
def maps(ort):
    def classical(node, given, made):
        values = [onnx.helper.make_value_info(*pair) for pair in (("x", given), ("y", made))]
        graph = onnx.helper.make_graph([node], "maps", values[:1], values[1:])
        opsets = [onnx.helper.make_opsetid("ai.onnx.ml", 1), onnx.helper.make_opsetid("", 17)]
        proto = onnx.helper.make_model(graph, opset_imports=opsets, ir_version=8)
        return ort.InferenceSession(proto.SerializeToString())

    def node(op, **attributes):
        return onnx.helper.make_node(op, ["x"], ["y"], domain="ai.onnx.ml", **attributes)

    floats = onnx.helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, [None, 2])
    scalar = onnx.helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, [])
    by_text = onnx.helper.make_map_type_proto(onnx.TensorProto.STRING, scalar)
    rows = onnx.helper.make_sequence_type_proto(by_text)
    session = classical(node("ZipMap", classlabels_strings=["no", "yes"]), floats, rows)
    yield described(session.get_outputs()), session.run(None, {"x": ROWS[:, :2].copy()})
    session = classical(node("DictVectorizer", string_vocabulary=["a", "b"]), by_text, floats)
    yield described(session.get_inputs()), session.run(None, {"x": {"b": 2.0}})


@scenario
def optimized_model_filepath(ort):
    options = ort.SessionOptions()
    options.optimized_model_filepath = f"{ort.__name__}-saved.onnx"
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    ort.InferenceSession(RELU, options)
    yield ort.InferenceSession(options.optimized_model_filepath).run(None, {"x": ROWS})


@scenario
def a_second_saved_copy_has_the_new_weights(ort):
    file, feed = save_weighted(f"{ort.__name__}-twice"), {"x": np.ones(512, np.float32)}
    options = ort.SessionOptions()
    options.optimized_model_filepath = f"{ort.__name__}-twice/out/model.onnx"
    Path(options.optimized_model_filepath).parent.mkdir()
    options.add_session_config_entry(
        "session.optimized_model_external_initializers_file_name", "w.bin"
    )
    for factor in (1, 2):
        file.with_name("w.bin").write_bytes(bytes(64) + (factor * WEIGHTS).tobytes())
        ort.InferenceSession(file, options)
        yield ort.InferenceSession(options.optimized_model_filepath).run(None, feed)


@scenario
def a_constant_node_is_replaced_in_a_hubs_cache(ort):
    stored = save_weighted(f"{ort.__name__}-blobs")
    proto = onnx.load(stored, load_external_data=False)
    proto.graph.node[0].input[0] = "sum"
    proto.graph.node.insert(0, onnx.helper.make_node("Add", ["x", "c"], ["sum"]))
    ones = onnx.numpy_helper.from_array(np.ones(512, np.float32))
    proto.graph.node.insert(0, onnx.helper.make_node("Constant", [], ["c"], value=ones))
    stored.write_bytes(proto.SerializeToString())
    snapshot = Path(f"{ort.__name__}-snapshot")
    snapshot.mkdir()
    for name in ("model.onnx", "w.bin"):
        (snapshot / name).symlink_to(stored.with_name(name).absolute())
    options, value = ort.SessionOptions(), ort.OrtValue.ortvalue_from_numpy(WEIGHTS)
    options.add_initializer("c", value)
    yield ort.InferenceSession(snapshot / "model.onnx", options).run(None, {"x": WEIGHTS})


@scenario
def free_sizes_of_outputs_are_inferred(ort):
    for declared in ("n, d", "?, ?", "n, 3"):
        text = f"(float[n, 3] x) => (float[{declared}] y) {{ y = Neg(x) }}"
        yield described(ort.InferenceSession(model(text)).get_outputs())


@scenario
def one_element_serves_as_a_scalar(ort):
    text = "(float[n, 4] x, float k) => (float[n, 4] y) { y = Mul(x, k) }"
    yield ort.InferenceSession(model(text)).run(None, {"x": ROWS, "k": np.float32([2])})


@pytest.mark.parametrize("play", SCENARIOS, ids=lambda play: play.__name__)
def test_both_engines_give_the_same(play):
    ours, theirs = (plain(list(play(ort))) for ort in (tenon, onnxruntime))
    assert ours and ours == theirs


def stopped(ort):
    options = ort.RunOptions()
    options.terminate = True
    ort.InferenceSession(RELU).run(None, {"x": ROWS}, options)


def load(text):
    return lambda ort: ort.InferenceSession(model(text))


def run(source, names=None, **feed):
    return lambda ort: ort.InferenceSession(source).run(names, feed)


ADD = model("(float[n] x, float[k] z) => (float[] y) { y = Add(x, z) }")
PICK = model("(float[n] x, int64[1] at) => (float[1] y) { y = Gather(x, at) }")
FAULTS = {
    "no file": lambda ort: ort.InferenceSession("absent.onnx"),
    "not a model": lambda ort: ort.InferenceSession(b"junk junk"),
    "empty": lambda ort: ort.InferenceSession(b""),
    "not a path": lambda ort: ort.InferenceSession(3),
    "unknown operator": load("(float[1] x) => (float[1] y) { y = Foo(x) }"),
    "undefined value": load("(float[1] x) => (float[1] y) { y = Relu(q) }"),
    "wrong operand type": load("(bool[1] x) => (bool[1] y) { y = Relu(x) }"),
    "missing input": run(RELU),
    "extra input": run(RELU, x=ROWS, z=ROWS),
    "wrong input type": run(RELU, x=ROWS.astype(float)),
    "wrong rank": run(RELU, x=ROWS[0]),
    "unknown output": run(RELU, ["z"], x=ROWS),
    "no broadcast": run(ADD, x=ROWS[0], z=ROWS[0, :3]),
    "index out of range": run(PICK, x=ROWS[0], at=np.array([9])),
    "terminated": stopped,
}


@pytest.mark.parametrize("fault", FAULTS)
def test_an_except_clause_written_for_onnx_runtime_catches_the_same_fault(fault):
    theirs = type(raised(FAULTS[fault], onnxruntime))
    assert isinstance(raised(FAULTS[fault], tenon), errors.CLASSES.get(theirs.__name__, theirs))


def test_every_exception_class_is_there():
    names = vars(onnxruntime_pybind11_state).items()
    theirs = {name for name, one in names if isinstance(one, type) and issubclass(one, Exception)}
    assert theirs <= errors.CLASSES.keys()
