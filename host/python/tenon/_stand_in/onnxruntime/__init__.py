"""Tenon under ONNX Runtime's name. `tenon.install_as_onnxruntime` puts this folder on the path."""

import importlib.machinery as _machinery
import importlib.util as _util
import os as _os
import sys as _sys
import warnings as _warnings

_HERE = _os.path.dirname(__file__)
_others = [entry for entry in _sys.path if not entry.rstrip("/").endswith("tenon/_stand_in")]
_real = _machinery.PathFinder.find_spec(__name__, _others)

if _util.find_spec("tenon") is None and _real is not None and _real.loader is not None:
    # A child process of another Python environment inherited the path.
    _warnings.warn(f"{_sys.executable} has no Tenon, so it gets the real onnxruntime", stacklevel=2)
    _sys.modules[__name__] = _util.module_from_spec(_real)
    _real.loader.exec_module(_sys.modules[__name__])
else:
    from tenon import *
    from tenon import _reports
    from tenon._ort import environment as _environment

    _environment.process.is_standing_in = True
    __version__ = version = _environment.API_VERSION
    package_name = "onnxruntime"
    cuda_version = ""
    SessionIOBinding = IOBinding

    # The real package's tools, such as its quantiser, are plain Python and run on Tenon. Its native
    # code is all under `capi`, which this folder hides.
    if _real is not None:
        __path__.extend(_real.submodule_search_locations or [])
    __path__.append(_os.path.join(_HERE, "_without_package"))

    from . import capi

    def __getattr__(name: str) -> object:
        _reports.refuse(f"onnxruntime.{name}")
