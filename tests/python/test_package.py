"""The installed wheel as a whole."""

import itertools
import json
import os
import re
import sys
from importlib import metadata
from pathlib import Path

import pytest
import tenon
from helpers import CHECKOUT, DIGITS, IMAGES, LABELS, PACKAGE, add_vendor, python, run

COMMAND = Path(sys.executable).with_name("tenon")
CLASSIFY = f"""
import numpy
def classify(engine):
    session = engine.InferenceSession({str(DIGITS)!r})
    return session.run(None, {{"image": numpy.load({str(IMAGES)!r})}})[0].argmax(1).tolist()
"""


def test_the_command_runs_a_model_on_the_packages_plugins():
    assert run(COMMAND, "--version").stdout.split() == ["tenon", metadata.version("tenon")]
    assert tenon.__version__ == metadata.version("tenon")
    listed = json.loads(run(COMMAND, "backends", "--json").stdout)["backends"]
    assert {backend["id"] for backend in listed} == {"portable", "onednn", "vulkan"}
    assert all(Path(backend["manifest"]).is_relative_to(PACKAGE) for backend in listed)
    report = json.loads(run(COMMAND, "run", DIGITS, "--input", f"image={IMAGES}", "--json").stdout)
    assert report["outputs"][0]["shape"] == [8, 10]


def test_the_package_carries_the_libraries_that_it_needs():
    binaries = [file for file in PACKAGE.rglob("*") if file.is_file() and os.access(file, os.X_OK)]
    binaries = [file for file in binaries if file.read_bytes()[:4] == b"\x7fELF"]
    needed = {
        pair for file in binaries for pair in re.findall(r"(\S+) => (\S+)", run("ldd", file).stdout)
    }
    outside = {name.split(".")[0] for name, path in needed if not path.startswith(str(PACKAGE))}
    assert any(name.startswith("libdnnl-") for name, _ in needed)
    assert outside <= {"libc", "libm", "libdl", "libgcc_s", "libstdc++", "libvulkan"}


def test_it_carries_the_notices_of_what_it_bundles():
    notices = {file.stem for file in PACKAGE.glob("licenses/*.txt") if file.stat().st_size > 200}
    assert {"boost", "eigen", "highway", "nanobind", "robin-map", "libssl3", "libgomp1"} <= notices
    assert (PACKAGE / "licenses/common-licenses/Apache-2.0").is_file()


def test_a_vendor_needs_only_the_wheel_to_check_and_ship_a_plugin(tmp_path):
    path = f"{COMMAND.parent}:{os.environ['PATH']}"
    assert Path(run(COMMAND, "plugin", "sdk-dir").stdout.strip()) == PACKAGE
    run(COMMAND, "plugin", "new", "my-npu", cwd=tmp_path)
    assert " 0 failed" in run(tmp_path / "my-npu/ci.sh", PATH=path).stdout

    pip = [sys.executable, "-m", "pip"]
    run(*pip, "wheel", tmp_path / "my-npu", "--wheel-dir", tmp_path / "dist")
    (wheel,) = tmp_path.glob("dist/tenon_my_npu_backend-0.1.0-py3-none-*.whl")
    run(*pip, "install", "--target", tmp_path / "site", wheel)
    report = run(COMMAND, "run", DIGITS, "--random-inputs", "--json", PYTHONPATH=tmp_path / "site")
    assert json.loads(report.stdout)["backends"][0]["id"] == "my-npu"


def test_installing_from_a_git_url_gives_a_working_package(tmp_path):
    if not (CHECKOUT / ".git").exists():
        pytest.skip("these sources are not a git checkout")
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--target", tmp_path / "site"]
    run(*pip, f"git+file://{CHECKOUT}")
    moved = (tmp_path / "site").rename(tmp_path / "moved é")
    done = python(
        f"{CLASSIFY}import tenon; print(tenon.__file__, classify(tenon))", PYTHONPATH=moved
    )
    assert done.stdout == f"{moved}/tenon/__init__.py {LABELS}\n"


def test_a_vendors_package_adds_a_plugin_folder(tmp_path):
    add_vendor(tmp_path / "acme_tenon", "acme")
    add_vendor(tmp_path / "other folder", "zenith")
    (tmp_path / "acme_tenon/__init__.py").write_text(
        f"def folder(): return {str(tmp_path / 'other folder')!r}"
    )
    record = tmp_path / "acme_tenon-1.0.dist-info"
    record.mkdir()
    (record / "METADATA").write_text("Metadata-Version: 2.1\nName: acme-tenon\nVersion: 1.0\n")
    (record / "entry_points.txt").write_text(
        "[tenon.plugins]\nabsent = no_such_module\nacme = acme_tenon\nzenith = acme_tenon:folder\n"
    )
    code = "import tenon; print(tenon.Host().available_backends()[:2], classify(tenon))"
    done = python(CLASSIFY + code, PYTHONPATH=tmp_path)
    assert done.stdout == f"['acme', 'zenith'] {LABELS}\n"
    assert "no_such_module is skipped" in done.stderr
    report = run(COMMAND, "run", DIGITS, "--random-inputs", "--json", PYTHONPATH=tmp_path).stdout
    assert json.loads(report)["backends"][0]["id"] == "acme"


USES = {
    "tenon": f"assert classify(tenon) == {LABELS}",
    "onnxruntime": f"assert classify(onnxruntime) == {LABELS}",
    "onnx": f"onnx.checker.check_model({str(DIGITS)!r})",
    "torch": "assert torch.conv2d(torch.ones(4, 8, 32, 32), torch.ones(8, 8, 3, 3)).min() == 72",
}
# Tenon before and after each subset of the others, which is all that it can affect.
ORDERS = [
    (*before, "tenon", *(name for name in ("onnx", "onnxruntime", "torch") if name not in before))
    for count in range(4)
    for before in itertools.combinations(("torch", "onnxruntime", "onnx"), count)
]


@pytest.mark.parametrize("order", ORDERS, ids="-".join)
def test_it_shares_a_process_with_torch_onnx_and_onnxruntime(order):
    first_uses = [f"import {name}\n{USES[name]}" for name in order]
    assert python("\n".join([CLASSIFY, *first_uses, *USES.values()])).stderr == ""


def test_another_openmp_runtime_in_the_process_starts_no_threads_for_it():
    code = f"""
import ctypes, os
ctypes.CDLL("libgomp.so.1", ctypes.RTLD_GLOBAL)
{CLASSIFY}
import tenon
before = len(os.listdir("/proc/self/task"))
module = tenon.Module(tenon.Host(threads=2), {str(DIGITS)!r})
images = numpy.tile(numpy.load({str(IMAGES)!r}), (64, 1, 1, 1))
labels = module.run(images)[0].argmax(1).tolist()
print(labels[:8], len(os.listdir("/proc/self/task")) - before <= 1)
"""
    done = python(code, OMP_NUM_THREADS=16, OPENBLAS_NUM_THREADS=1)
    assert done.stdout == f"{LABELS} True\n"


def test_the_manuals_examples_run():
    examples = re.findall(r"```python\n(.*?)```", (CHECKOUT / "docs/python.md").read_text(), re.S)
    assert examples
    for example in examples:
        python(example, cwd=CHECKOUT)


def test_mypy_checks_a_script_against_the_shipped_types(tmp_path):
    (tmp_path / "script.py").write_text(
        "import tenon\n"
        "module = tenon.Module(tenon.Host(), 'a.onnx', {'onednn': {'threads': 2}})\n"
        "names: list[str] = [given.name for given in module.meta.inputs]\n"
        # Under --strict, each of these fails unless there is an error to ignore.
        "tenon.Host(threads='2')  # type: ignore[arg-type]\n"
        "tenon.InferenceSession('a.onnx').io_bindings()  # type: ignore[attr-defined]\n"
    )
    run(sys.executable, "-m", "mypy", "--strict", tmp_path / "script.py")


def test_the_extensions_stub_declares_all_of_it():
    stub = (PACKAGE / "_core.pyi").read_text()
    scopes = [tenon._core, *(v for v in vars(tenon._core).values() if isinstance(v, type))]
    names = [name for scope in scopes for name in vars(scope) if not name.startswith("_")]
    assert sorted(names) == sorted(re.findall(r"(?:def|class) (\w+)", stub))
