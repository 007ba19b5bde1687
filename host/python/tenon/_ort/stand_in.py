"""Making `import onnxruntime` give Tenon."""

import importlib
import os
import sys
from pathlib import Path

from .._reports import TenonError

#: Holds a package named onnxruntime, and the record that makes it look installed.
#: That is an .egg-info, since a wheel cannot hold a second .dist-info.
FOLDER = str(Path(__file__).absolute().parents[1] / "_stand_in")


class AlreadyImportedError(TenonError, ImportError, RuntimeError):
    """The real onnxruntime was imported first."""


def install_as_onnxruntime(*, children: bool = True) -> None:
    """Afterwards `import onnxruntime`, and its submodules, give Tenon.

    With `children`, the Python processes that this one starts do the same, through PYTHONPATH.
    """
    loaded = sys.modules.get("onnxruntime")
    origin = getattr(loaded, "__file__", None) or "an unknown place"
    if loaded is not None and Path(origin).parent.parent.resolve() != Path(FOLDER).resolve():
        raise AlreadyImportedError(
            f"the real onnxruntime was already imported, from {origin}; call "
            "tenon.install_as_onnxruntime() before importing any library that uses it, or start "
            "the script with `python -m tenon.as_onnxruntime`"
        )
    sys.path[:] = [FOLDER, *(entry for entry in sys.path if entry != FOLDER)]
    if children:
        inherited = os.environ.get("PYTHONPATH", "")
        if inherited.split(os.pathsep)[0] != FOLDER:
            os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [FOLDER, inherited]))
    if loaded is None:
        sys.modules.pop("onnxruntime", None)  # an entry of None blocks the import
    # Now, so that no later change to the path can bring the real one.
    importlib.import_module("onnxruntime")
