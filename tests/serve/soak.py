"""Sends requests through reloads and killed workers, and checks each answer and the memory."""

import argparse
import http.client
import json
import os
import signal
import sys
import tempfile
import threading
from dataclasses import dataclass, field
from pathlib import Path

from harness import LOOPBACK, PATIENCE, Site, adding, eventually, tensor

CLIENTS = 4


@dataclass
class Outcome:
    sent: int = 0
    lost: list[str] = field(default_factory=list)
    #: After each round.
    resident_kib: list[int] = field(default_factory=list)
    descriptors: list[int] = field(default_factory=list)


class Load:
    """Clients that never pause, and expect the model that serves or the one that is coming."""

    def __init__(self, port: int, outcome: Outcome) -> None:
        self.addends = (0, 0)
        self.stopped = False
        self.outcome = outcome
        self.lock = threading.Lock()
        self.threads = [threading.Thread(target=self._send, args=(port,)) for _ in range(CLIENTS)]
        for thread in self.threads:
            thread.start()

    def _send(self, port: int) -> None:
        connection = http.client.HTTPConnection(LOOPBACK, port, PATIENCE)
        while not self.stopped:
            with self.lock:
                number = self.outcome.sent = self.outcome.sent + 1
            rows = 1 + number % 3
            oldest = self.addends[0]
            try:
                body = json.dumps({"inputs": [tensor([[number] * 8] * rows)]})
                connection.request("POST", "/v2/models/m/infer", body.encode())
                reply = json.load(connection.getresponse())
                right = [
                    [number + addend] * 8 * rows for addend in range(oldest, self.addends[1] + 1)
                ]
                if "error" in reply or reply["outputs"][0]["data"] not in right:
                    self.outcome.lost.append(f"request {number}: {reply}")
            except (OSError, http.client.HTTPException) as error:
                self.outcome.lost.append(f"request {number}: {error!r}")
                connection.close()
        connection.close()

    def stop(self) -> None:
        self.stopped = True
        for thread in self.threads:
            thread.join()


def run(site: Site, requests: int, rounds: int) -> Outcome:
    """Each round kills the worker, waits for its restart, and swaps the model and the plugin."""
    site.add_plugin()
    site.config["backends"]["acme"] = {"isolation": "process"}
    site.add_model(adding(0), batching={"max_size": 4, "max_wait_us": 100})
    site.start()
    assert site.process
    outcome = Outcome()
    load = Load(site.port, outcome)
    try:
        for done in range(1, rounds + 1):
            eventually(lambda: len(site.workers()) == 1)
            os.kill(site.workers()[0], signal.SIGKILL)
            eventually(lambda done=done: site.metric("tenon_worker_restarts_total") == done)
            eventually(lambda done=done: outcome.sent >= requests * done / rounds)
            site.add_plugin()
            site.add_model(adding(done))
            load.addends = (done - 1, done)
            assert site.reload() == {"m": "changed"}, site.log[-3:]
            load.addends = (done, done)
            outcome.resident_kib.append(site.status_kib("VmRSS"))
            outcome.descriptors.append(len(os.listdir(f"/proc/{site.process.pid}/fd")))
    finally:
        load.stop()
    assert site.metric("tenon_requests_total", outcome="success") == outcome.sent - len(
        outcome.lost
    )
    assert site.metric("tenon_fallbacks_total") >= rounds
    return outcome


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=100_000, help="at least this many")
    parser.add_argument("--rounds", type=int, default=100, help="each has a kill and a reload")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        site = Site(Path(folder))
        try:
            outcome = run(site, arguments.requests, arguments.rounds)
        finally:
            site.close()
    print(*outcome.lost[:10], sep="\n")
    print(
        f"{outcome.sent} requests, {arguments.rounds} kills and reloads: {len(outcome.lost)} lost"
    )
    warm = arguments.rounds // 5
    print(
        f"resident KiB, from round {warm + 1}:",
        *outcome.resident_kib[warm :: max(1, warm // 2)],
        outcome.resident_kib[-1],
    )
    print(f"descriptors: {outcome.descriptors[warm]} to {outcome.descriptors[-1]}")
    is_flat = outcome.resident_kib[-1] < outcome.resident_kib[warm] + 2048
    is_flat &= outcome.descriptors[-1] < outcome.descriptors[warm] + 20
    return 0 if is_flat and not outcome.lost else 1


if __name__ == "__main__":
    sys.exit(main())
