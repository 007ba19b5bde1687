"""Unpacks the vendors' SDKs, at pinned versions and checksums: `fetch.py FOLDER`.

It also writes FOLDER/sdks.cmake, which tells CMake where they are. No code of theirs runs, so
neither does their telemetry.
"""

import asyncio
import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import rattler
from rattler.package_streaming import download_and_extract


@dataclass(frozen=True)
class Pin:
    name: str
    version: str
    sha256: str


OPENVINO = Pin(
    "openvino", "2026.5.1", "edbdf0c106b3bd6c303efb890994cb3c9e5d603c0b694aa4b5e18f7205ac99e6"
)
ONNXRUNTIME = Pin(
    "onnxruntime", "1.32.0", "5a34fc4dfeb5a7b4a74c95dcba1e773d722abda720b474edf1b0c419dc6d163d"
)
# The wheel has no headers. Those of the oldest release that Tenon supports keep it from using more.
HEADERS = Pin(
    "onnxruntime-cpp",
    "1.24.2-hc421db2_0_cpu",
    "b7bfb985994f2fd5efec3e513e07f4ee54b5b452db93f9e3c377fbffc4a1561c",
)

CMAKE_CACHE = """\
set(sdks "${{CMAKE_CURRENT_LIST_DIR}}")
set(OpenVINO_DIR "${{sdks}}/openvino/openvino/cmake" CACHE PATH "" FORCE)
set(TENON_ONNXRUNTIME_INCLUDE_DIR "${{sdks}}/onnxruntime-cpp/include/onnxruntime/core/session"
  CACHE PATH "" FORCE)
set(TENON_ONNXRUNTIME_LIBRARY "${{sdks}}/onnxruntime/onnxruntime/capi/libonnxruntime.so.{ort}"
  CACHE FILEPATH "" FORCE)
set(TENON_openvino_LICENCES "${{sdks}}/openvino/openvino-{openvino}.dist-info/licenses"
  CACHE PATH "" FORCE)
set(TENON_onnxruntime_LICENCES "${{sdks}}/onnxruntime/licences" CACHE PATH "" FORCE)
set(TENON_BUNDLE_RUNTIMES ON CACHE BOOL "" FORCE)
"""


def unpack_wheel(pin: Pin, folder: Path) -> None:
    """The same wheel whatever Python this is, since only its C libraries are used."""
    with tempfile.TemporaryDirectory() as scratch:
        wanted = Path(scratch, "wanted.txt")
        wanted.write_text(f"{pin.name}=={pin.version} --hash=sha256:{pin.sha256}\n")
        pip = [sys.executable, "-m", "pip", "download", "--quiet", "--disable-pip-version-check"]
        which = ["--no-deps", "--python-version=3.11", "--platform=manylinux_2_28_x86_64"]
        subprocess.run([*pip, *which, "--dest", scratch, "-r", wanted], check=True)
        with zipfile.ZipFile(next(Path(scratch).glob("*.whl"))) as wheel:
            wheel.extractall(folder)


def unpack_onnxruntime(pin: Pin, folder: Path) -> None:
    unpack_wheel(pin, folder)
    (folder / "licences").mkdir()
    for name in ("LICENSE", "ThirdPartyNotices.txt"):
        shutil.copy(folder / "onnxruntime" / name, folder / "licences")


def unpack_conda_package(pin: Pin, folder: Path) -> None:
    url = f"{rattler.Channel('conda-forge').base_url}linux-64/{pin.name}-{pin.version}.conda"

    async def download() -> bytes:
        return bytes((await download_and_extract(rattler.Client(), url, folder))[0])

    if (found := asyncio.run(download()).hex()) != pin.sha256:
        sys.exit(f"{url} has the checksum {found}, not {pin.sha256}")


def fetch(pin: Pin, unpack: Callable[[Pin, Path], None], root: Path) -> None:
    folder = root / pin.name
    stamp = folder / "fetched.txt"
    if stamp.exists() and stamp.read_text() == pin.sha256:
        return
    print(f"Fetching {pin.name} {pin.version}", file=sys.stderr)
    shutil.rmtree(folder, ignore_errors=True)
    unpack(pin, folder)
    stamp.write_text(pin.sha256)


def main() -> None:
    root = Path(sys.argv[1]).resolve()
    root.mkdir(parents=True, exist_ok=True)
    fetch(OPENVINO, unpack_wheel, root)
    fetch(ONNXRUNTIME, unpack_onnxruntime, root)
    fetch(HEADERS, unpack_conda_package, root)
    cache = CMAKE_CACHE.format(ort=ONNXRUNTIME.version, openvino=OPENVINO.version)
    (root / "sdks.cmake").write_text(cache)


if __name__ == "__main__":
    main()
    # One of rattler's threads may still be leaving Python, and would crash its shutdown.
    os._exit(0)
