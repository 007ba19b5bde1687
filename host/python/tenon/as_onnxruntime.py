"""Runs Python with Tenon in ONNX Runtime's place.

usage: python -m tenon.as_onnxruntime SCRIPT [ARG...]
       python -m tenon.as_onnxruntime -m MODULE [ARG...]
       python -m tenon.as_onnxruntime -c CODE [ARG...]
       python -m tenon.as_onnxruntime --path     print the folder to put in PYTHONPATH instead
"""

import os
import runpy
import sys
import types
from pathlib import Path

from ._ort.stand_in import FOLDER, install_as_onnxruntime


def _fail(message: str) -> int:
    print(f"tenon.as_onnxruntime: {message}\n\n{__doc__}", file=sys.stderr)
    return 2


def _run_as_main(code: types.CodeType, **names: str) -> None:
    script = sys.modules["__main__"] = types.ModuleType("__main__")
    vars(script).update(names)
    exec(code, vars(script))


def main(arguments: list[str]) -> int:
    if arguments in (["-h"], ["--help"], ["--path"]):
        print(FOLDER if arguments == ["--path"] else __doc__)
        return 0
    flag = arguments.pop(0) if arguments[:1] in (["-m"], ["-c"]) else ""
    if not arguments:
        return _fail("there is nothing to run")
    target = arguments[0]
    if not flag:
        if not os.path.exists(target):
            return _fail(f"there is no script {target!r}")
        # As Python does for a script, in place of the working folder that it added for -m.
        if not sys.flags.isolated and not getattr(sys.flags, "safe_path", False):
            sys.path[sys.path.index(os.getcwd())] = os.path.dirname(os.path.realpath(target))
    install_as_onnxruntime()
    sys.argv[:] = arguments
    if flag == "-m":
        runpy.run_module(target, run_name="__main__", alter_sys=True)
    elif flag == "-c":
        sys.argv[0] = flag
        _run_as_main(compile(target, "<string>", "exec"))
    elif target.endswith(".py"):
        # runpy would leave __file__ relative, and take __main__ from threads that outlive it.
        file = Path(target).absolute()
        _run_as_main(compile(file.read_bytes(), file, "exec"), __file__=str(file))
    else:
        runpy.run_path(target, run_name="__main__")
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
