"""A real `tenon serve` on loopback, with the models and plugins that a test gives it."""

import http.client
import json
import os
import shutil
import signal
import socket
import subprocess
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
import onnx.parser

CHECKOUT = Path(__file__).resolve().parents[2]
TENON = Path(os.environ.get("TENON_BIN") or CHECKOUT / "build/bin/tenon")
LOOPBACK = "127.0.0.1"
PATIENCE = 120


def eventually(condition: Callable[[], Any]) -> Any:
    deadline = time.monotonic() + PATIENCE
    while not (outcome := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.005)
    return outcome


def adding(addend: float) -> str:
    return f"m (float[n, k] x) => (float[n, k] y) <float w = {{{addend}}}> {{ y = Add(x, w) }}"


def tensor(data: Any, name: str = "x", datatype: str = "FP32") -> dict[str, Any]:
    return {"name": name, "shape": list(np.shape(data)), "datatype": datatype, "data": data}


def children_of(pid: int) -> list[int]:
    found = []
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        try:
            found += map(int, listing.read_text().split())
        except OSError:  # the thread has ended
            continue
    return found


class Reply(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    def json(self) -> Any:
        return json.loads(self.body)

    @property
    def data(self) -> Any:
        assert self.status == 200, self.body
        return self.json()["outputs"][0]["data"]

    @property
    def error(self) -> tuple[int, str]:
        assert self.headers["Content-Type"] == "application/json"
        return self.status, self.json()["error"]


def reply_on(connection: socket.socket) -> Reply:
    response = http.client.HTTPResponse(connection)
    response.begin()
    return Reply(response.status, response.headers, response.read())


class Site:
    """A folder with a config, and the server that runs on it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        (folder / "plugins").mkdir()
        self.config: dict[str, Any] = {
            "plugin_dirs": ["plugins"],
            "cache_dir": "cache",
            "probe_timeout_ms": 60000,
            "backends": {"onednn": {"enabled": False}, "vulkan": {"enabled": False}},
            "server": {"drain_delay_ms": 0},
            "models": {},
        }
        self.log: list[dict[str, Any]] = []
        self.process: subprocess.Popen[bytes] | None = None
        self.port = 0

    def write(self, name: str, content: bytes) -> None:
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / ".staged").write_bytes(content)
        (self.folder / ".staged").rename(self.folder / name)

    def add_model(self, graph: str, name: str = "m", **settings: Any) -> None:
        file = f"{name.encode().hex()}.onnx"
        head = '<ir_version: 10, opset_import: ["": 21, "ai.onnx.ml": 3]>'
        self.write(file, onnx.parser.parse_model(head + graph).SerializeToString())
        self.config["models"].setdefault(name, {}).update(path=file, **settings)

    def add_canary(self, given: Any, expected: Any, name: str = "m") -> None:
        for kind, value in (("input", given), ("output", expected)):
            proto = onnx.numpy_helper.from_array(np.array(value, np.float32))
            self.write(f"canary/test_data_set_0/{kind}_0.pb", proto.SerializeToString())
        self.config["models"][name]["canary"] = "canary"

    def add_plugin(self, fault: str = "", version: str = "1.0.0") -> None:
        """tests/fixtures/trial, as "acme". Its fault happens while the file `armed` exists."""
        folder = self.folder / "plugins" / version
        folder.mkdir(exist_ok=True)
        shutil.copy(TENON.parents[1] / "fixtures/trial/libtrial.so", folder / ".staged")
        (folder / ".staged").rename(folder / "libacme.so")
        defaults = {
            "fault": fault,
            "trigger": self.folder / "armed",
            "journal": self.folder / "journal",
        }
        options = {
            key: {"type": "string", "stage": "open", "default": str(value)}
            for key, value in defaults.items()
        }
        manifest = {"manifest_version": 1, "id": "acme", "version": version, "abi": 1}
        content = json.dumps(manifest | {"library": "libacme.so", "options": options})
        self.write(f"plugins/{version}/acme.json", content.encode())

    def arm(self, armed: bool = True) -> None:
        (self.folder / "armed").touch()
        if not armed:
            (self.folder / "armed").unlink()

    def journal(self, event: str) -> list[int]:
        (self.folder / "journal").touch()
        rows = map(str.split, (self.folder / "journal").read_text().splitlines())
        return [int(row[1]) for row in rows if row[0] == event]

    def save(self) -> Path:
        self.write("deploy.json", json.dumps(self.config).encode())
        return self.folder / "deploy.json"

    def start(self, **server: Any) -> None:
        self.config["server"].update(server)
        command = [TENON, "serve", "--config", self.save(), "--listen", f"{LOOPBACK}:0", "--json"]
        self.process = subprocess.Popen(command, stderr=subprocess.PIPE)
        self.reader = threading.Thread(target=self._read_log)
        self.reader.start()
        eventually(lambda: self.said("listening on") or not self.reader.is_alive())
        assert self.said("listening on"), self.log
        self.port = int(self.said("listening on")[0]["url"].rpartition(":")[2])

    def _read_log(self) -> None:
        assert self.process and self.process.stderr
        with self.process.stderr as lines:
            for line in lines:
                is_json = line.startswith(b"{")
                self.log.append(json.loads(line) if is_json else {"message": repr(line)})

    def said(self, part: str) -> list[dict[str, Any]]:
        return [line for line in self.log if part in line["message"]]

    def signal(self, number: int) -> None:
        assert self.process
        self.process.send_signal(number)

    def reload(self, save: bool = True) -> dict[str, str]:
        """The outcome for each model, or for "" if the config was refused."""
        start = len(self.log)
        if save:
            self.save()
        self.signal(signal.SIGHUP)
        eventually(lambda: any("reload done" in line["message"] for line in self.log[start:]))
        return {line["model"]: line["outcome"] for line in self.log[start:] if "outcome" in line}

    def wait(self) -> int:
        assert self.process
        try:
            return self.process.wait(PATIENCE)
        finally:
            self.process.kill()
            self.reader.join()
            self.process = None

    def close(self) -> None:
        self.arm(False)
        if self.process:
            self.signal(signal.SIGTERM)
            assert self.wait() == 0, self.log
        assert all("time" in line for line in self.log), self.log

    def connect(self, first: bytes = b"") -> socket.socket:
        connection = socket.create_connection((LOOPBACK, self.port), PATIENCE)
        connection.sendall(first)
        return connection

    def ask(self, path: str, body: Any = None, headers: Any = None, method: str = "") -> Reply:
        connection = http.client.HTTPConnection(LOOPBACK, self.port, PATIENCE)
        try:
            content = json.dumps(body) if isinstance(body, dict) else body
            connection.request(
                method or ("GET" if body is None else "POST"), path, content, headers or {}
            )
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read())
        finally:
            connection.close()

    def infer(self, *inputs: Any, model: str = "m", **more: Any) -> Reply:
        given = [each if isinstance(each, dict) else tensor(each) for each in inputs]
        return self.ask(f"/v2/models/{model}/infer", {"inputs": given, **more})

    def metric(self, name: str, **labels: str) -> float:
        """The sum of the samples that have these labels."""
        wanted = [f'{key}="{value}"' for key, value in labels.items()]
        return sum(
            float(line.rpartition(" ")[2])
            for line in self.ask("/metrics").body.decode().split("\n")
            if line.startswith(name + "{") and all(label in line for label in wanted)
        )

    def status_kib(self, field: str) -> int:
        assert self.process
        lines = Path(f"/proc/{self.process.pid}/status").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith(field))

    def workers(self) -> list[int]:
        assert self.process
        return [pid for warden in children_of(self.process.pid) for pid in children_of(warden)]
