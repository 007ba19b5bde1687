"""Installs a software Vulkan device for the WebGPU provider: `lavapipe.py FOLDER`.

Debian 12's Mesa is too old for it.
"""

import asyncio
import os
import sys
from pathlib import Path

import rattler


async def install(folder: Path) -> None:
    machine = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], ["mesa-lavapipe 26.*"], virtual_packages=machine)
    await rattler.install(records, folder, show_progress=False)
    (folder / "installed.txt").touch()


if __name__ == "__main__":
    if not Path(sys.argv[1], "installed.txt").exists():
        asyncio.run(install(Path(sys.argv[1]).resolve()))
    os._exit(0)  # see packaging/vendors/fetch.py
