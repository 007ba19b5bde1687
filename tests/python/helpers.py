"""Small models, vendors' folders and child interpreters for the tests of the installed package."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx.parser
import tenon

CHECKOUT = Path(__file__).parents[2]
PACKAGE = Path(tenon.__file__).parent
DIGITS = CHECKOUT / "packaging/demo/digits.onnx"
IMAGES = CHECKOUT / "packaging/demo/digits.npy"
LABELS = [2, 3, 4, 5, 6, 7, 8, 9]
ROWS = np.arange(-4, 4, dtype=np.float32).reshape(2, 4)


def model(text, opset=21):
    header = f'<ir_version: 10, opset_import: ["": {opset}]> graph'
    return onnx.parser.parse_model(f"{header} {text}").SerializeToString()


RELU = model("(float[rows, 4] x) => (float[rows, 4] y) { y = Relu(x) }")
SUM_AND_GAP = model("""(float[n, 4] a, float[n, 4] b) => (float[n, 4] sum, float[n, 4] gap) {
    sum = Add(a, b)
    gap = Sub(a, b)
}""")


def add_vendor(folder, backend, version="1.0.0"):
    """A backend of another id and a higher priority, on the package's `portable` library."""
    shipped = next(PACKAGE.glob("lib/tenon/plugins/**/portable.json"))
    manifest = json.loads(shipped.read_text())
    library = str(shipped.parent / manifest["library"])
    manifest.update(id=backend, version=version, priority=90, library=library)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{backend}-{version}.json").write_text(json.dumps(manifest))
    return folder


def run(*command, cwd=None, **variables):
    environment = os.environ | {key: str(value) for key, value in variables.items()}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def python(code, **arguments):
    return run(sys.executable, "-c", code, **arguments)
