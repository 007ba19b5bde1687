"""`import onnxruntime` gives Tenon. Each test has an interpreter of its own."""

import json
import subprocess
import sys
from pathlib import Path

import numpy
import pytest
from helpers import DIGITS, IMAGES, LABELS, PACKAGE, add_vendor, python, run

INSTALL = "import tenon; tenon.install_as_onnxruntime()\n"
APPLICATION = f"""
import numpy
import onnxruntime
from onnxruntime.capi import _pybind_state
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument
from onnxruntime.transformers.io_binding_helper import TypeHelper

session = onnxruntime.InferenceSession({str(DIGITS)!r}, providers=["CUDAExecutionProvider"])
assert TypeHelper.ort_type_to_numpy_type(session.get_inputs()[0].type) is numpy.float32
labels = session.run(None, {{"image": numpy.load({str(IMAGES)!r})}})[0].argmax(1)
assert labels.tolist() == {LABELS}
assert _pybind_state.get_available_providers() == onnxruntime.get_available_providers()
try:
    session.run(["absent"], {{}})
except InvalidArgument:
    is_native = "onnxruntime_pybind" in open("/proc/self/maps").read()
    print(type(session).__module__.split(".")[0], is_native)
"""
ON_TENON = "tenon False\n"
LOOK = """
import importlib.metadata, importlib.util, onnxruntime
assert importlib.util.find_spec("onnxruntime") is not None
assert importlib.metadata.version("onnxruntime") == onnxruntime.__version__
assert tuple(map(int, onnxruntime.__version__.split("."))) >= (1, 24)
"""


def test_importing_tenon_alone_changes_nothing():
    code = "import os, tenon, onnxruntime; print(onnxruntime.InferenceSession.__module__)"
    assert python(code).stdout.startswith("onnxruntime.")


def test_it_stands_in_for_the_installed_package():
    assert python(INSTALL + INSTALL + LOOK + APPLICATION).stdout == ON_TENON


def test_it_stands_in_where_the_package_is_not_installed(tmp_path):
    site = Path(numpy.__file__).parents[1]
    for folder in (PACKAGE, *site.glob("numpy*")):
        (tmp_path / folder.name).symlink_to(folder)
    absent = "import importlib.util; assert not importlib.util.find_spec('onnxruntime')\n"
    code = absent + INSTALL + LOOK + APPLICATION
    assert run(sys.executable, "-S", "-c", code, PYTHONPATH=tmp_path).stdout == ON_TENON


def test_the_real_packages_tools_run_on_tenon(tmp_path):
    code = f"""
from onnxruntime.quantization import quantize_dynamic
from onnxruntime.quantization import matmul_bnb4_quantizer
from onnxruntime.capi._pybind_state import quantize_matmul_4bits
quantize_dynamic({str(DIGITS)!r}, "small.onnx", op_types_to_quantize=["MatMul"])
"""
    assert python(INSTALL + code + APPLICATION, cwd=tmp_path).stdout == ON_TENON
    assert (tmp_path / "small.onnx").exists()


def test_mistakes_in_providers_that_onnx_runtime_forgives_are_forgiven():
    code = f"""
import onnxruntime
for given in (["CPUExecutionProvider"], [["CPUExecutionProvider"], []]):
    print(onnxruntime.InferenceSession({str(DIGITS)!r}, None, *given).get_providers()[0])
"""
    done = python(INSTALL + code)
    assert done.stdout == "onednn\n" * 2 and "providers must be a list" in done.stderr


def test_a_launched_script_has_its_whole_path_and_stays_the_main_module(tmp_path):
    (tmp_path / "script.py").write_text("""
import atexit, sys
atexit.register(lambda: print(sys.argv[0], sys.modules["__main__"].__file__))
""")
    done = run(sys.executable, "-m", "tenon.as_onnxruntime", "script.py", cwd=tmp_path)
    assert done.stdout == f"script.py {tmp_path / 'script.py'}\n"


def test_it_says_so_if_the_real_one_came_first():
    with pytest.raises(AssertionError, match="real onnxruntime was already imported"):
        python("import onnxruntime\n" + INSTALL)


@pytest.mark.parametrize(("children", "engine"), [(True, "tenon"), (False, "onnxruntime")])
def test_a_child_process_can_inherit_it(children, engine):
    child = "import onnxruntime; print(onnxruntime.InferenceSession.__module__)"
    code = f"""
import subprocess, sys, tenon
tenon.install_as_onnxruntime(children={children})
subprocess.run([sys.executable, "-c", {child!r}], check=True)
"""
    assert python(code).stdout.startswith(f"{engine}.")


def test_the_launcher_runs_a_script_as_python_does(tmp_path):
    (tmp_path / "beside.py").write_text(APPLICATION)
    (tmp_path / "script.py").write_text("""
import multiprocessing, sys

def work():
    import beside

if __name__ == "__main__":
    child = multiprocessing.get_context("spawn").Process(target=work)
    child.start()
    child.join()
    print(sys.argv[1:])
    sys.exit(7)
""")
    launcher = [sys.executable, "-m", "tenon.as_onnxruntime"]
    script = [*launcher, tmp_path / "script.py", "--help", "a b"]
    done = subprocess.run(script, capture_output=True, text=True)
    assert (done.stdout, done.returncode) == (f"{ON_TENON}['--help', 'a b']\n", 7), done.stderr
    assert run(*launcher, "-m", "beside", cwd=tmp_path).stdout == ON_TENON
    assert run(*launcher, "-c", APPLICATION).stdout == ON_TENON
    assert python(APPLICATION, PYTHONPATH=run(*launcher, "--path").stdout[:-1]).stdout == ON_TENON
    done = subprocess.run([*launcher, "absent.py"], capture_output=True, text=True)
    assert done.returncode == 2 and "no script 'absent.py'" in done.stderr


@pytest.mark.parametrize(("setting", "threads"), [('"threads": 3,', 3), ('// "threads": 3,', 1)])
def test_the_config_steers_the_application(tmp_path, setting, threads):
    folder = json.dumps(str(add_vendor(tmp_path / "vendor", "acme")))
    config = tmp_path / "deploy.json"
    config.write_text(f'{{\n{setting}\n"plugin_dirs": [{folder}], "use": ["portable",],}}')
    code = f"""
import onnxruntime as ort
options = ort.SessionOptions()
options.intra_op_num_threads = 1
for providers in (None, ["CPUExecutionProvider"], ort.get_available_providers()):
    session = ort.InferenceSession({str(DIGITS)!r}, options, providers)
    print(*session.get_providers(), session._host.threads)
"""
    done = python(INSTALL + code, TENON_CONFIG=config)
    assert done.stdout == f"portable CPUExecutionProvider {threads}\n" * 3
