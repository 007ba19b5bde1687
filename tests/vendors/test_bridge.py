"""The onnxruntime plugin, on operators and providers that are not Tenon's."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime_ep_webgpu
import pytest
import tools
from tools import BUILD, PROVIDER, floats, model_of, tenon, tenon_json, write_case


def on_provider(library: str | Path, name: str, options: str = "") -> list[str]:
    settings = {"provider_library": library, "provider": name, "provider_options": options}
    return [f"--set=onnxruntime.{key}={value}" for key, value in settings.items()]


def test_an_operator_that_only_onnx_runtime_knows_needs_no_config(tmp_path: Path) -> None:
    feeds = [{"x": floats(n, 4) * 9} for n in (1, 3)]
    write_case(tmp_path, tools.with_a_foreign_operator(), feeds)
    assert tenon_json("verify", tmp_path)["passed"] == 1
    shown = tenon("explain", tmp_path / "model.onnx", "--shape=x=1x4").stdout
    assert "onnxruntime.microsoft  SampleOp_2" in shown


def test_strings_cross_both_ways(tmp_path: Path) -> None:
    model = model_of("g (string[3] x) => (string[3] y) { y = StringConcat (x, x) }")
    write_case(tmp_path, model, [{"x": np.array(["", "é", "a b"], object)}])
    assert tenon_json("verify", tmp_path, "--use=onnxruntime", "--no-fallback")["passed"] == 1


def test_nodes_that_a_provider_leaves_to_the_cpu_are_reported_or_declined(tmp_path: Path) -> None:
    """The provider is Tenon's own, with a backend that takes only Relu."""
    onnx.save(
        model_of("g (float[4] x) => (float[4] y) { a = Relu (x) y = Sin (a) }"), tmp_path / "m.onnx"
    )
    inner = f"plugin_dirs={BUILD / 'fixtures/echo'}; use=echo; fallback=0"
    flags = [tmp_path / "m.onnx", "--use=onnxruntime", *on_provider(PROVIDER, "tenon", inner)]
    warned = tenon("run", *flags, "--random-inputs").stderr
    assert "TenonExecutionProvider leaves nodes to ONNX Runtime's CPU provider: 1 Sin" in warned
    shown = tenon("explain", *flags, "--set=onnxruntime.cpu_nodes=decline").stdout
    assert "onnxruntime.onnx  Relu_0" in shown
    assert "TenonExecutionProvider leaves it to the CPU" in shown


def test_a_lost_device_is_named_and_the_run_goes_on_without_it(tmp_path: Path) -> None:
    onnx.save(model_of("g (float[4] x) => (float[4] y) { y = Relu (x) }"), tmp_path / "m.onnx")
    inner = f"plugin_dirs={BUILD / 'fixtures/echo'}; use=echo; set=echo.fail=device"
    flags = ["--prefer=onnxruntime", *on_provider(PROVIDER, "Tenon", inner)]
    done = tenon("run", tmp_path / "m.onnx", "--random-inputs", *flags)
    assert "the device was lost" in done.stderr
    assert "the card fell out; running again without this backend" in done.stderr


def test_a_providers_own_complaint_is_passed_on() -> None:
    row = tools.listed("onnxruntime", *on_provider(PROVIDER, "Tenon", "treads=2"))
    assert row["status"] == "unavailable"
    assert 'option "treads" is not one of' in row["reason"]


def test_it_works_beside_another_onnx_runtime(tmp_path: Path) -> None:
    """Python's is loaded with global symbols, and runs Tenon, which loads its own."""
    onnx.save(tools.convolutional(), tmp_path / "m.onnx")
    script = f"""
import ctypes, glob, os, onnxruntime, tools, test_provider
capi = os.path.dirname(onnxruntime.__file__) + "/capi"
ctypes.CDLL(glob.glob(capi + "/libonnxruntime.so*")[0], ctypes.RTLD_GLOBAL)
model, feed = tools.convolutional(), {{"x": tools.floats(1, 8, 9, 9)}}
session = test_provider.session_of(model, use="onnxruntime", fallback="0")
tools.assert_same(session.run(None, feed), tools.expected(model, feed))
assert {str(tools.PLUGINS / "libonnxruntime.so")!r} in open("/proc/self/maps").read()
"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=Path(__file__).parent)


@pytest.mark.parametrize("isolation", ["none", "process"])
def test_webgpu_runs_a_network(
    isolation: str, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setenv("ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER", "1")
    for driver in BUILD.glob("vendors/lavapipe/share/vulkan/icd.d/lvp*.json"):
        monkeypatch.setenv("VK_ICD_FILENAMES", str(driver))
    write_case(tmp_path, tools.convolutional(), [{"x": floats(n, 8, 9, 9)} for n in (1, 2)])
    config = {"probe_timeout_ms": 60000, "backends": {"onnxruntime": {"isolation": isolation}}}
    flags = [
        *on_provider(onnxruntime_ep_webgpu.get_library_path(), "WebGPU"),
        "--set=onnxruntime.cpu_nodes=decline",
        f"--config={tools.write_json(tmp_path / 'deploy.json', config)}",
    ]
    report = tenon_json("verify", tmp_path, "--use=onnxruntime", "--no-fallback", *flags)
    assert report["passed"] == 1
