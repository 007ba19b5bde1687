"""Runs `tenon verify`, for the tests of this folder."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

import pytest

BACKENDS = os.environ.get("TENON_DIFFERENTIAL_USE", "portable onednn").split()


def verify(folder: Path, backends: str, *flags: str) -> list[dict[str, Any]]:
    tenon = os.environ.get("TENON_BIN") or pytest.fail("set TENON_BIN to the tenon command")
    command = [tenon, "verify", str(folder), "--json", "--use", backends, *flags]
    finished = subprocess.run(command, capture_output=True, text=True, check=False)
    assert finished.returncode in (0, 1) and finished.stdout, finished.stderr
    cases: list[dict[str, Any]] = json.loads(finished.stdout)["cases"]
    return cases


def failures_among(cases: list[dict[str, Any]]) -> str:
    return "\n".join(f"{c['path']}: {c['reason']}" for c in cases if c["verdict"] != "passed")
