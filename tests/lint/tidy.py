"""Runs clang-tidy on every C and C++ source: `tidy.py BUILD [PART_OF_A_PATH...]`.

A unity build's units are checked whole, since most of the time goes into the headers that their
files share.
"""

import sys
from pathlib import Path

from units import ROOT, Check, Unit, complaints_of, output_of, units_of

CONFIG = ROOT / ".clang-tidy"
TIDY = "clang-tidy-19"


def complain(unit: Unit) -> str:
    return complaints_of(TIDY, "--quiet", f"--config-file={CONFIG}", unit.file, "--", *unit.flags)


if __name__ == "__main__":
    check = Check("clang-tidy", output_of(TIDY, "--version") + CONFIG.read_text())
    sys.exit(check.run(units_of(Path(sys.argv[1]).resolve(), sys.argv[2:]), complain))
