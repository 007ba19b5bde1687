"""Lays a build out inside the Python package, with the shared libraries that it needs.

This runs in every wheel build, so that `pip install .` gives what a released wheel would.
"""

import hashlib
import json
import re
import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]

# What every Linux with Python has, and the Vulkan loader, which must be the machine's own.
FROM_THE_SYSTEM = re.compile(r"(ld-linux.*|lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+|vulkan))\.so")


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def sha256_of(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()


class Bundle:
    def __init__(self, patchelf: str, package: Path) -> None:
        self.patchelf = patchelf
        self.package = package
        self.libraries = package / "lib"

    def add_binary(self, source: Path, target: Path, soname: str | None = None) -> None:
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, target)
        target.chmod(0o755)
        found = dict(re.findall(r"^\s*(\S+) => (/.*) \(0x", output_of("ldd", source), re.M))
        for needed in output_of(self.patchelf, "--print-needed", source).split():
            if FROM_THE_SYSTEM.match(needed):
                continue
            if needed not in found:
                sys.exit(f"{source} needs {needed}, which is not installed")
            private = self._add_library(needed, Path(found[needed]))
            output_of(self.patchelf, "--replace-needed", needed, private, target)
        up = "/.." * (len(target.relative_to(self.package).parts) - 1)
        output_of(self.patchelf, "--set-rpath", f"$ORIGIN{up}/lib", target)
        if soname:
            output_of(self.patchelf, "--set-soname", soname, target)

    def _add_library(self, soname: str, source: Path) -> str:
        """Under a name of its own: a process loads one library of a soname, whoever asks first."""
        private = soname.replace(".so", f"-{sha256_of(source)[:8]}.so", 1)
        if not (self.libraries / private).exists():
            self.add_binary(source, self.libraries / private, private)
            self._add_licence(source.resolve())
        return private

    def _add_licence(self, library: Path) -> None:
        name = ""
        if shutil.which("dpkg-query"):
            query = ["dpkg-query", "--search", f"*/{library.parent.name}/{library.name}"]
            owner = subprocess.run(query, capture_output=True, text=True, check=False).stdout
            name = owner.partition(":")[0]
        notice = Path("/usr/share/doc") / name / "copyright"
        if name and notice.exists():
            self.add_notice(notice, f"{name}.txt")
        else:
            print(f"warning: the wheel lacks the notice of {library}", file=sys.stderr)

    def add_notice(self, notice: Path, name: str) -> None:
        """With the common licences that Debian's notices point to."""
        folder = self.package / "licenses"
        (folder / "common-licenses").mkdir(parents=True, exist_ok=True)
        shutil.copyfile(notice, folder / name)
        text = notice.read_text(errors="replace")
        for cited in map(Path, re.findall(r"/usr/share/common-licenses/[-.\w]*\w", text)):
            if cited.is_file():
                shutil.copyfile(cited, folder / "common-licenses" / cited.name)

    def add_plugin(self, manifest: Path, folder: Path) -> None:
        fields = json.loads(manifest.read_text())
        library = folder / fields["library"]
        self.add_binary(manifest.parent / fields["library"], library)
        fields["sha256"] = sha256_of(library)
        (folder / manifest.name).write_text(json.dumps(fields, indent=2) + "\n")


def main() -> None:
    patchelf, cmake = sys.argv[1:3]
    build, extension, package = map(Path, sys.argv[3:])
    bundle = Bundle(patchelf, package)
    bundle.add_binary(extension, package / extension.name)
    for program in ("bin/tenon", "lib/tenon/tenon-worker"):
        bundle.add_binary(build / program, package / program)
    for manifest in sorted((build / "lib/tenon/plugins").glob("*.json")):
        if json.loads(manifest.read_text()).get("standby"):
            continue  # a vendor's runtime, many times the size of all the rest
        bundle.add_plugin(manifest, package / manifest.parent.relative_to(build))
    output_of(cmake, "--install", build, "--component", "sdk", "--prefix", package)
    (package / "share/tenon/demo").mkdir()
    for name in ("digits.onnx", "digits.npy"):  # the guides run them
        shutil.copyfile(CHECKOUT / "packaging/demo" / name, package / "share/tenon/demo" / name)

    for notice in build.glob("share/doc/*/notices/*.txt"):
        bundle.add_notice(notice, notice.name)
    for file in metadata.files("nanobind") or []:
        if file.name == "LICENSE":
            bundle.add_notice(Path(file.locate()), "nanobind.txt")
        elif file.name == "robin_map.h":  # inside nanobind, with its notice in its first comment
            (package / "licenses/robin-map.txt").write_text(file.read_text().partition("*/")[0])


if __name__ == "__main__":
    main()
