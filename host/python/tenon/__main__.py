"""The `tenon` command: hands over to the program inside the package."""

import os
import signal
import sys
from pathlib import Path

from ._host import entry_point_folders


def main() -> None:
    program = Path(__file__).parent / "bin" / "tenon"
    environment = os.environ | {"TENON_EXTRA_PLUGIN_PATH": ":".join(entry_point_folders())}
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and that is inherited
    os.execve(program, ["tenon", *sys.argv[1:]], environment)


if __name__ == "__main__":
    main()
