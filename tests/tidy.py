"""Runs clang-tidy on every C and C++ source: `tidy.py BUILD [PART_OF_A_PATH...]`.

A unity build's units are checked whole, since most of the time goes into the headers that their
files share. Sources that this build leaves out are checked with the host's include paths.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import nanobind

ROOT = Path(__file__).resolve().parent.parent


def output_of(*command):
    return subprocess.run(command, cwd=ROOT, check=True, capture_output=True, text=True).stdout


def sources_in(unit):
    if unit.parent.name != "Unity":
        return {unit}
    return {Path(name).resolve() for name in re.findall(r'#include "(.*)"', unit.read_text())}


def commands(build):
    units = {Path(e["file"]) for e in json.loads((build / "compile_commands.json").read_text())}
    tracked = {ROOT / name for name in output_of("git", "ls-files", "*.c", "*.cpp").splitlines()}
    # Clang borrows GCC's omp.h, which has one attribute in a form that Clang lacks.
    compiler_headers = build / "tidy"
    compiler_headers.mkdir(exist_ok=True)
    shutil.copy(output_of("cc", "-print-file-name=include/omp.h").strip(), compiler_headers)
    tidy = ["clang-tidy-19", "--quiet", f"--config-file={ROOT / '.clang-tidy'}"]
    flags = ["-w", f"-idirafter{compiler_headers}", "-D__malloc__(x)=__malloc__"]
    tidy += [f"--extra-arg={flag}" for flag in flags]
    own = ["host/include", "host/src", "plugin_sdk/include", "tests"]
    foreign = [build / "host/generated", nanobind.include_dir(), sysconfig.get_path("include")]
    includes = [f"-I{ROOT / folder}" for folder in own] + [f"-isystem{path}" for path in foreign]

    checked = set()
    for unit in sorted(units, key=lambda unit: (-len(sources_in(unit)), unit)):
        if fresh := sources_in(unit) & tracked - checked:
            checked |= fresh
            yield [*tidy, "-p", str(build), str(unit)]
    for source in sorted(tracked - checked):
        standard = "-std=c99" if source.suffix == ".c" else "-std=c++20"
        yield [*tidy, str(source), "--", standard, *includes]


def passes(command):
    finished = subprocess.run(command, capture_output=True, text=True, check=False)
    if finished.returncode != 0:
        print(finished.stdout + finished.stderr, flush=True)
    return finished.returncode == 0


def main():
    wanted = sys.argv[2:] or [""]
    chosen = [
        command
        for command in commands(Path(sys.argv[1]).resolve())
        if any(part in word for part in wanted for word in command if not word.startswith("-"))
    ]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        failures = list(pool.map(passes, chosen)).count(False)
    print(f"clang-tidy: {len(chosen)} units, {failures} with findings")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
