"""Checks that each source of a unity build compiles alone: `alone.py BUILD [PART_OF_A_PATH...]`.

In a unity build a file can lean on what its neighbours include. Parsing the libraries' headers is
most of the cost, so those that several files include anyway are precompiled for them.
"""

import collections
import functools
import hashlib
import re
import sys
import tempfile
from pathlib import Path

from units import CLANG, ROOT, Check, Unit, complaints_of, in_parallel, output_of, units_of

# Precompiling costs about as much as it saves two files.
FEWEST_TO_SHARE = 3


@functools.cache
def _named_in(file: Path) -> list[str]:
    return re.findall(r"^#include <(?!tenon/|hwy/)(.*)>", file.read_text(), re.M)


def libraries_of(unit: Unit) -> frozenset[str]:
    """The libraries' headers that the project's files in this unit name."""
    own = [file for file in unit.inputs if file.is_relative_to(ROOT)]
    return frozenset(name for file in own for name in _named_in(file))


def share_headers(units: list[Unit]) -> dict[Unit, frozenset[str]]:
    """Gives units of the same flags a set of headers that each of them includes."""
    needs = {unit: libraries_of(unit) for unit in units}
    shared: dict[Unit, frozenset[str]] = {}
    while needs:
        choices = {a & b for a in set(needs.values()) for b in set(needs.values())}
        users = {choice: [unit for unit in needs if choice <= needs[unit]] for choice in choices}
        best = max(choices, key=lambda one: len(one) ** 3 * (len(users[one]) - FEWEST_TO_SHARE + 1))
        if not best or len(users[best]) < FEWEST_TO_SHARE:
            break
        for unit in users[best]:
            shared[unit] = best
            del needs[unit]
    return shared


def main(folder: Path) -> int:
    wanted = sys.argv[2:] or [""]
    # The first file of a unit has no neighbour before it.
    units = [
        Unit(source, joined.flags)
        for joined in units_of(Path(sys.argv[1]).resolve(), wanted)
        for source in joined.sources[1:]
        if source.suffix == ".cpp" and any(part in str(source) for part in wanted)
    ]
    check = Check("each file alone", output_of(CLANG, "--version"))
    by_flags = collections.defaultdict(list)
    for unit, due in zip(units, in_parallel(check.is_due, units), strict=True):
        if due:
            by_flags[unit.flags].append(unit)
    shared: dict[Unit, tuple[tuple[str, ...], frozenset[str]]] = {}
    for flags, group in by_flags.items():
        shared |= {unit: (flags, headers) for unit, headers in share_headers(group).items()}

    def precompile(job: tuple[tuple[str, ...], frozenset[str]]) -> Path:
        flags, headers = job
        text = "".join(f"#include <{name}>\n" for name in sorted(headers))
        header = folder / f"{hashlib.sha256(repr((flags, text)).encode()).hexdigest()}.hpp"
        header.write_text(text)
        made = header.with_suffix(".pch")
        complaints_of(CLANG, *flags, "-fpch-instantiate-templates", header, "-o", made)
        return made

    jobs = list(set(shared.values()))
    precompiled = dict(zip(jobs, in_parallel(precompile, jobs), strict=True))

    def complain(unit: Unit) -> str:
        command = [CLANG, *unit.flags, "-fsyntax-only", str(unit.file)]
        if unit in shared and not complaints_of(
            *command, "-include-pch", precompiled[shared[unit]]
        ):
            return ""
        # A header may depend on a macro that the file defines first, so this has the last word.
        return complaints_of(*command)

    return check.run(units, complain)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(Path(scratch)))
