"""A build's translation units as clang sees them, and a record of those that passed a check."""

import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import sysconfig
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import nanobind

ROOT = Path(__file__).resolve().parents[2]
CLANG = "clang-19"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tenon/lint"
# Frozen releases cannot be edited to suit a newer check.
FROZEN = ":!tests/release/*/*"
# Checked only in a build that `./build.sh vendors` has given their headers.
NEED_AN_SDK = [
    "host/provider",
    "plugin_sdk/examples/onnx_wrapper",
    "plugins/onnxruntime",
    "plugins/openvino",
    "tests/fixtures/vendors",
]

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, cwd=ROOT, check=True, capture_output=True, text=True).stdout


def complaints_of(*command: str | Path) -> str:
    """What a command printed if it failed, or else nothing."""
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    return "" if done.returncode == 0 else f"{done.stdout}{done.stderr}exit {done.returncode}\n"


def in_parallel(work: Callable[[Item], Outcome], items: Iterable[Item]) -> list[Outcome]:
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return list(pool.map(work, items))


def _digest(content: bytes) -> bytes:
    """Equal for checkouts in different folders."""
    return hashlib.sha256(content.replace(bytes(ROOT), b"")).digest()


@functools.cache
def _digest_of_file(file: Path) -> bytes:
    return _digest(bytes(file) + file.read_bytes())


@dataclass(frozen=True)
class Unit:
    file: Path
    flags: tuple[str, ...]

    @functools.cached_property
    def sources(self) -> list[Path]:
        """The files that a unity build joined, or else the file itself."""
        if self.file.parent.name != "Unity":
            return [self.file]
        names = re.findall(r'#include "(.*)"', self.file.read_text())
        return [Path(name).resolve() for name in names]

    @functools.cached_property
    def inputs(self) -> list[Path]:
        """Every file that compiling it reads, or none if one is missing."""
        try:
            rule = output_of(CLANG, *self.flags, "-M", "-MT", "unit", self.file)
        except subprocess.CalledProcessError:
            return []
        names = re.findall(r"(?:\\ |[^\s\\])+", rule)[1:]
        return [Path(name.replace("\\ ", " ")) for name in names]


class Check:
    """Skips a unit that has passed with the same `settings`, flags and inputs."""

    def __init__(self, name: str, settings: str) -> None:
        self.name = name
        self.settings = settings

    def _record(self, unit: Unit) -> Path:
        key = hashlib.sha256(_digest(repr((self.name, self.settings, unit.flags)).encode()))
        for file in unit.inputs:
            key.update(_digest_of_file(file))
        return CACHE / key.hexdigest()

    def is_due(self, unit: Unit) -> bool:
        return not unit.inputs or not self._record(unit).exists()

    def run(self, units: list[Unit], complain: Callable[[Unit], str]) -> int:
        """Checks the units that are due, and gives an exit status."""

        def fails(unit: Unit) -> bool | None:
            if not self.is_due(unit):
                return None
            if complaints := complain(unit):
                print(complaints, flush=True)
                return True
            try:
                CACHE.mkdir(parents=True, exist_ok=True)
                self._record(unit).touch()
            except OSError as error:
                print(f"{self.name}: the pass is not recorded: {error}", file=sys.stderr)
            return False

        outcomes = in_parallel(fails, units)
        unchanged, failed = outcomes.count(None), outcomes.count(True)
        print(f"{self.name}: {len(units)} units, {unchanged} unchanged, {failed} with findings")
        return 1 if failed else 0


def _flags_for_clang(command: str) -> Iterator[str]:
    words = iter(shlex.split(command)[1:])
    for word in words:
        if word == "-isystem":
            yield word + next(words)
        elif word.startswith(("-D", "-I", "-isystem", "-std=", "-m", "-fopenmp", "-O")):
            yield word


def units_of(build: Path, wanted: list[str]) -> list[Unit]:
    """Units that hold each tracked source once, largest first. `wanted` has parts of paths."""
    listed = output_of("git", "ls-files", "*.c", "*.cpp", FROZEN).splitlines()
    left = {ROOT / name for name in listed if any(part in name for part in wanted or [""])}
    # Clang borrows GCC's omp.h, which has one attribute in a form that Clang lacks.
    borrowed = build / "lint"
    borrowed.mkdir(exist_ok=True)
    openmp = Path(output_of("cc", "-print-file-name=include/omp.h").strip())
    (borrowed / "omp.h").write_bytes(openmp.read_bytes())
    common = ("-w", f"-idirafter{borrowed}", "-D__malloc__(x)=__malloc__")

    built = [
        Unit(Path(entry["file"]), (*common, *_flags_for_clang(entry["command"])))
        for entry in json.loads((build / "compile_commands.json").read_text())
    ]
    units = []
    for unit in sorted(built, key=lambda unit: (-len(unit.sources), unit.file)):
        if left.intersection(unit.sources):
            left.difference_update(unit.sources)
            units.append(unit)

    # Sources that this build leaves out get the host's include paths.
    own = ["host/include", "host/src", "plugin_sdk/include", "tests"]
    foreign = [build / "host/generated", nanobind.include_dir(), sysconfig.get_path("include")]
    includes = [f"-I{ROOT / folder}" for folder in own] + [f"-isystem{path}" for path in foreign]
    for source in sorted(left):
        if any(source.is_relative_to(ROOT / folder) for folder in NEED_AN_SDK):
            continue
        standard = "-std=c99" if source.suffix == ".c" else "-std=c++20"
        units.append(Unit(source, (*common, standard, *includes)))
    return units
