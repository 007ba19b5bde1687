"""Reloads, lost workers and stopping."""

import json
import signal

import pytest
import soak
from harness import adding, eventually, reply_on, tensor


def test_a_reload_adds_changes_and_removes_models(site):
    for name in ("m", "old", "same"):
        site.add_model(adding(1), name)
    site.start()
    site.add_model(adding(2))
    site.add_model(adding(3), "new")
    del site.config["models"]["old"]
    assert site.infer([[0]]).data == [1]
    assert site.reload() == {"m": "changed", "same": "unchanged", "new": "added", "old": "removed"}
    assert [site.infer([[0]], model=name).data for name in ("m", "same", "new")] == [[2], [1], [3]]
    assert site.infer([[0]], model="old").status == 404
    site.config["models"]["m"]["path"] = site.config["models"]["new"]["path"]
    assert site.reload()["m"] == "changed" and site.infer([[0]]).data == [3]
    assert site.metric("tenon_runs_total", model="m") == 3


def test_a_bad_model_or_config_harms_nothing_that_is_serving(site):
    site.add_model(adding(1))
    site.add_model(adding(1), "good")
    site.start()
    site.write(site.config["models"]["m"]["path"], b"<html>")
    site.add_model(adding(2), "good")
    site.config["models"]["new"] = {"path": "missing.onnx"}
    assert site.reload() == {"m": "refused", "good": "changed", "new": "refused"}
    assert site.infer([[0]], model="new").error[0] == site.ask("/v2/models/new/ready").status == 503
    assert [row["name"] for row in site.ask("/v2/repository/index", {"ready": True}).json()] == [
        "good",
        "m",
    ]
    site.write("deploy.json", b'{"modles": {}}')
    assert site.reload(save=False) == {"": "refused"}
    assert b"did you mean" in site.ask("/").body
    assert [site.infer([[0]], model=name).data for name in ("m", "good")] == [[1], [2]]
    assert site.ask("/v2/health/ready").status == 200
    assert site.metric("tenon_reloads_total", outcome="refused") == 2


def test_a_model_that_fails_at_the_start_fails_readiness_until_it_loads(site):
    site.add_model(adding(1), "good")
    site.add_model(adding(5))
    site.add_canary([[1]], [[2]])
    site.start()
    assert site.ask("/v2/health/ready").status == 503
    assert "is wrong" in site.infer([[0]]).error[1] and site.infer([[0]], model="good").data == [1]
    site.add_model(adding(1))
    assert site.reload()["m"] == "added" and site.ask("/v2/health/ready").status == 200


@pytest.mark.parametrize(
    ("fault", "reason"), [("segv@execute", "SIGSEGV"), ("wrong@execute", "is wrong")]
)
def test_a_bad_plugin_never_takes_traffic(site, fault, reason):
    site.add_plugin()
    site.add_model(adding(1))
    site.add_canary([[1]], [[2]])
    site.start()
    site.arm()
    site.add_plugin(fault, "2.0.0")
    site.config["models"]["new"] = site.config["models"]["m"]
    assert site.reload() == {"m": "refused", "new": "refused"}
    assert reason.encode() in site.ask("/").body
    assert site.infer([[1]]).data == [2]
    site.add_plugin("", "3.0.0")
    assert site.reload() == {"m": "changed", "new": "added"}
    assert site.infer([[1]]).data == [2]
    for version, serves in (("1.0.0", 0), ("3.0.0", 1)):
        assert site.metric("tenon_backend_calls_total", model="m", version=version) == 1
        assert site.metric("tenon_backend_serving", model="m", version=version) == serves


def test_no_route_runs_a_plugin_that_is_not_serving(site):
    site.add_model(adding(1))
    site.start()
    site.add_plugin()
    for path in ("/", "/metrics", "/v2/repository/index", "/v2/models/m/config"):
        assert site.ask(path).status == 200
    assert site.infer([[1, 2, 3]]).status == 200
    assert site.journal("probe") == []


def test_sigterm_fails_readiness_and_finishes_what_was_accepted(site, pool):
    site.add_plugin("hang@execute")
    site.add_model(adding(1))
    site.start(max_runs=1)
    site.arm()
    body = json.dumps({"inputs": [tensor([[7]])]}).encode()
    head = b"POST /v2/models/m/infer HTTP/1.1\r\nContent-Length: %d\r\nExpect: 100-continue\r\n\r\n"
    with site.connect(), site.connect(head % len(body)) as uploading:
        assert b" 100 " in uploading.recv(100)
        accepted = [pool.submit(site.infer, [[1]]) for _ in range(3)]
        eventually(lambda: site.journal("hanging") and site.metric("tenon_queue_length") == 2)
        site.signal(signal.SIGTERM)
        eventually(lambda: site.ask("/v2/health/ready").status == 503)
        assert site.ask("/v2/health/live").status == 200
        assert site.infer([[1]]).error == (503, "the server is stopping")
        site.arm(False)
        assert [each.result().data for each in accepted] == [[2]] * 3
        uploading.sendall(body)
        assert reply_on(uploading).data == [8]
        assert site.wait() == 0


def test_sigterm_does_not_wait_for_a_trial_that_hangs(site):
    site.add_model(adding(1), canary_timeout_ms=1_000_000)
    site.start()
    site.add_plugin("hang@execute")
    site.arm()
    site.signal(signal.SIGHUP)
    eventually(lambda: site.journal("hanging"))
    site.signal(signal.SIGTERM)
    assert site.wait() == 0


def test_a_short_soak_loses_no_request(site):
    assert soak.run(site, requests=1000, rounds=4).lost == []
