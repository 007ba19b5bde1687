"""Tenon as an execution provider of an unmodified ONNX Runtime."""

import functools
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import pytest
import tools
from tools import assert_same, expected, floats, model_of

NAME = "TenonExecutionProvider"


@functools.cache
def device() -> Any:
    onnxruntime.register_execution_provider_library("tenon", str(tools.PROVIDER))
    [found] = [each for each in onnxruntime.get_ep_devices() if each.ep_name == NAME]
    return found


def session_of(model: onnx.ModelProto | Path, alone: bool = True, **options: object) -> Any:
    settings = onnxruntime.SessionOptions()
    settings.add_session_config_entry("session.disable_cpu_ep_fallback", str(int(alone)))
    settings.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    settings.add_provider_for_devices([device()], {k: str(v) for k, v in options.items()})
    source = str(model) if isinstance(model, Path) else model.SerializeToString()
    return onnxruntime.InferenceSession(source, settings, enable_fallback=False)


def left_by_tenon(session: Any) -> list[str]:
    parts = session.get_provider_graph_assignment_info()
    return sorted(n.op_type for part in parts if part.ep_name != NAME for n in part.get_nodes())


def test_shapes_change_and_runs_overlap() -> None:
    model = tools.convolutional()
    session = session_of(model)
    feeds = [{"x": floats(1 + i % 3, 8, 6 + i % 4, 9)} for i in range(24)]
    with ThreadPoolExecutor(4) as pool:
        for feed, outputs in zip(
            feeds, pool.map(lambda f: session.run(None, f), feeds), strict=True
        ):
            assert_same(outputs, expected(model, feed))


@pytest.mark.parametrize(
    ("text", "feed"),
    [
        (
            "g (string[2] x) => (string[2] y) { y = StringConcat (x, x) }",
            {"x": np.array(["", "é"], object)},
        ),
        ("g (float[n] x) => (int64[1, k] y) { a = Relu (x) y = NonZero (a) }", {"x": floats(9)}),
        (
            "g (float[n] x) => (float[n] y, float[n] z) { y = Relu (x) z = Neg (y) }",
            {"x": floats(0)},
        ),
        (
            "g (float[n] x) => (float[n] y)"
            "{ s = Shape (x) y = ConstantOfShape <value = float[1] {2}> (s) }",
            {"x": floats(3)},
        ),
        (
            "g (float[n, 2] x) => (float[n, 2] y)"
            "{ s = SplitToSequence (x) y = ConcatFromSequence <axis = 0> (s) }",
            {"x": floats(3, 2)},
        ),
        (
            """g (float[n] x, int64 trips) => (float[n] y) <float[1] step = {2}> {
                a = Abs (x)
                y = Loop (trips, "", x) <body = b (int64 i, bool go, float[n] v)
                => (bool on, float[n] w) {
                    on = Identity (go)
                    u = Mul (v, step)
                    w = Add (u, a)
                }>
            }""",
            {"x": floats(4), "trips": np.array(3)},
        ),
    ],
    ids=["strings", "shape from data", "empty", "tensor attribute", "sequence inside", "loop"],
)
def test_every_kind_of_graph_is_taken_whole(text: str, feed: tools.Feed) -> None:
    model = model_of(text)
    assert_same(session_of(model).run(None, feed), expected(model, feed))


def test_what_tenon_cannot_run_is_left() -> None:
    model, feed = tools.with_a_foreign_operator(), {"x": floats(3, 4) * 9}
    session = session_of(model, alone=False)
    assert left_by_tenon(session) == ["SampleOp"]
    assert_same(session.run(None, feed), expected(model, feed))


def test_a_type_that_the_backend_declines_is_left_though_shapes_are_free() -> None:
    text = """g (float[n] x, double[n] d) => (float[n] y, double[n] e) {
        a = Relu (x)
        b = Sin (a)
        y = Relu (b)
        e = Relu (d)
    }"""
    model, feed = model_of(text), {"x": floats(5), "d": floats(5).astype(float)}
    echo = tools.BUILD / "fixtures/echo"
    session = session_of(model, alone=False, plugin_dirs=echo, use="echo", fallback=0)
    assert left_by_tenon(session) == ["Relu", "Sin"]
    assert_same(session.run(None, feed), expected(model, feed))


def test_the_config_and_its_section_for_the_model_apply(tmp_path: Path) -> None:
    onnx.save(model_of("g (float[2] x) => (float[2] y) { y = Relu (x) }"), tmp_path / "loud.onnx")
    config = {
        "plugin_dirs": [str(tools.BUILD / "fixtures/echo")],
        "models": {"loud": {"backends": {"echo": {"options": {"gain": 3}}}}},
    }
    file = tools.write_json(tmp_path / "deploy.json", config)
    [y] = session_of(tmp_path / "loud.onnx", config=file).run(None, {"x": np.float32([-1, 2])})
    assert y.tolist() == [0, 6]


def test_a_crash_in_an_isolated_backend_does_not_end_the_application(tmp_path: Path) -> None:
    tools.install_mimic(tmp_path / "plugins", "acme", "crash")
    config = {"plugin_dirs": ["plugins"], "backends": {"acme": {"isolation": "process"}}}
    file = tools.write_json(tmp_path / "deploy.json", config)
    model, feed = model_of("g (float[4] x) => (float[4] y) { y = Relu (x) }"), {"x": floats(4)}
    assert_same(session_of(model, config=file).run(None, feed), expected(model, feed))
    with pytest.raises(Exception, match="acme.*SIGSEGV"):
        session_of(model, config=file, use="acme").run(None, feed)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"confg": "a.json"}, 'option "confg" is not one of config'),
        ({"config": "/nowhere.json"}, "/nowhere.json: cannot read"),
        ({"threads": "many"}, '"threads" must be a whole number'),
        ({"use": "acme"}, '"acme" is named in "use", but cannot serve'),
    ],
)
def test_a_bad_option_is_named(options: dict[str, Any], cause: str) -> None:
    with pytest.raises(Exception, match=cause):
        session_of(tools.convolutional(), **options)
