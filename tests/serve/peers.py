"""NVIDIA's perf_analyzer and Triton, from their Python packages. Both stay on loopback."""

import contextlib
import csv
import http.client
import os
import shutil
import socket
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import onnx
from harness import LOOPBACK, eventually

PACKAGES = Path(sysconfig.get_path("purelib"))
LIBRARIES = [
    PACKAGES / "nvidia/cuda_runtime/lib",
    PACKAGES / "nvidia_pytriton.libs",
    sysconfig.get_config_var("LIBDIR"),
]
ENVIRONMENT = os.environ | {
    "LD_LIBRARY_PATH": ":".join(map(str, LIBRARIES)),
    "ORT_DISABLE_TELEMETRY": "1",
    "no_proxy": LOOPBACK,
}

# The package has Triton's Python backend alone, so that is how it reaches ONNX Runtime.
TRITON_MODEL = """
import sys
sys.path.append({packages!r})
import onnxruntime
import triton_python_backend_utils as triton

class TritonPythonModel:
    def initialize(self, arguments):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = {threads}
        self.session = onnxruntime.InferenceSession({file!r}, options)
        self.names = [output.name for output in self.session.get_outputs()]

    def execute(self, requests):
        responses = []
        for request in requests:
            feed = {{given.name(): given.as_numpy() for given in request.inputs()}}
            outputs = map(triton.Tensor, self.names, self.session.run(None, feed))
            responses.append(triton.InferenceResponse(list(outputs)))
        return responses
"""


class Measurement(NamedTuple):
    throughput: float
    p50_ms: float
    p99_ms: float


def measure(port: int, model: str, clients: int, flags: list[str], seconds: float) -> Measurement:
    """Over three windows that last `seconds` together."""
    with tempfile.NamedTemporaryFile("r") as table:
        command = [Path(sys.executable).parent / "perf_analyzer", "-u", f"{LOOPBACK}:{port}"]
        command += ["-m", model, "--concurrency-range", str(clients), "--input-data", "zero"]
        command += ["-p", str(round(seconds * 1000 / 3.6)), "-s", "999", "-f", table.name, *flags]
        done = subprocess.run(command, env=ENVIRONMENT, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stdout + done.stderr
        (row,) = csv.DictReader(table)
    return Measurement(
        float(row["Inferences/Second"]),
        int(row["p50 latency"]) / 1000,
        int(row["p99 latency"]) / 1000,
    )


def _model_config(file: Path, instances: int) -> str:
    graph = onnx.load(file).graph
    lines = ['backend: "python"', f"instance_group {{ count: {instances} kind: KIND_CPU }}"]
    for kind, values in (("input", graph.input), ("output", graph.output)):
        for value in values:
            declared = value.type.tensor_type
            datatype = {1: "FP32", 7: "INT64"}[declared.elem_type]
            dims = [axis.dim_value or -1 for axis in declared.shape.dim]
            lines.append(
                f'{kind} {{ name: "{value.name}" data_type: TYPE_{datatype} dims: {dims} }}'
            )
    return "\n".join(lines)


def _is_ready(port: int) -> bool:
    with contextlib.closing(http.client.HTTPConnection(LOOPBACK, port, 10)) as connection:
        try:
            connection.request("GET", "/v2/health/ready")
            return connection.getresponse().status == 200
        except ConnectionError:
            return False


@contextlib.contextmanager
def triton_serving(folder: Path, models: dict[str, tuple[Path, int]], cores: int) -> Iterator[int]:
    """Gives its port. Each model has a file, and a number of instances that share the cores."""
    installed = PACKAGES / "pytriton/tritonserver"
    backend = folder / "backends/python"
    shutil.copytree(installed / "backends/python", backend)
    version = sysconfig.get_python_version()
    shutil.copy(
        installed / "python_backend_stubs" / version / "triton_python_backend_stub", backend
    )
    for name, (file, instances) in models.items():
        (folder / "models" / name / "1").mkdir(parents=True)
        code = TRITON_MODEL.format(
            packages=str(PACKAGES), file=str(file), threads=cores // instances
        )
        (folder / "models" / name / "1/model.py").write_text(code)
        (folder / "models" / name / "config.pbtxt").write_text(_model_config(file, instances))
    with socket.create_server((LOOPBACK, 0)) as free:
        port = free.getsockname()[1]
    command = [installed / "bin/tritonserver", f"--model-repository={folder / 'models'}"]
    command += [f"--backend-directory={backend.parent}", f"--http-address={LOOPBACK}"]
    command += [f"--http-port={port}", "--allow-grpc=false", "--allow-metrics=false"]
    command += ["--allow-sagemaker=false", "--allow-vertex-ai=false", "--exit-timeout-secs=3"]
    environment = ENVIRONMENT | {"PYTHONHOME": sys.base_prefix}
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(command, env=environment, stdout=log, stderr=log) as server,
    ):
        try:
            eventually(lambda: server.poll() is not None or _is_ready(port))
            assert server.poll() is None, (folder / "log").read_text()
            yield port
        finally:
            server.terminate()
