"""load.py URL REQUEST: asks for one answer until SIGTERM, and fails if it ever changes.

Prints each version of `acme` as it comes to serve.
"""

import http.client
import json
import math
import re
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

CLIENTS = 3
PAUSE = 0.002  # leaves the cores to the compiler that runs beside it


def ask(server: http.client.HTTPConnection, path: str, body: bytes | None = None) -> str:
    server.request("POST" if body else "GET", path, body)
    response = server.getresponse()
    text = response.read().decode()
    assert response.status == 200, text
    return text


def keep_asking(address: str, request: bytes, stop: threading.Event) -> int:
    server = http.client.HTTPConnection(address, timeout=120)
    first: list[float] = []
    count = 0
    while not stop.wait(PAUSE):
        answer = json.loads(ask(server, "/v2/models/digits/infer", request))["outputs"][0]["data"]
        first = first or answer
        assert all(math.isclose(a, b, abs_tol=1e-4) for a, b in zip(answer, first, strict=True))
        count += 1
    return count


def main() -> None:
    address, request = urlsplit(sys.argv[1]).netloc, Path(sys.argv[2]).read_bytes()
    stop = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stop.set())
    server = http.client.HTTPConnection(address, timeout=120)
    seen = ""
    with ThreadPoolExecutor(CLIENTS) as pool:
        clients = [pool.submit(keep_asking, address, request, stop) for _ in range(CLIENTS)]
        try:
            while not stop.wait(0.05):
                serving = r'tenon_backend_serving\{.*backend="acme",version="(.*)"\} 1'
                for version in re.findall(serving, ask(server, "/metrics")):
                    if version != seen:
                        print("acme", seen := version, flush=True)
        finally:
            stop.set()
    print(sum(client.result() for client in clients), "right answers")


if __name__ == "__main__":
    main()
