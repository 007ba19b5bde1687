"""Batches, the bounded queue, deadlines and clients that leave."""

import json

import numpy as np
import pytest
from harness import adding, eventually, tensor

# Nothing but a full batch ends the wait.
FOUR = {"max_size": 4, "max_wait_us": 60_000_000}


def test_requests_whose_other_dimensions_match_are_joined(site, pool):
    site.add_model(adding(1), batching=FOUR)
    site.start()
    inputs = [np.full(shape, i) for i, shape in enumerate([(1, 2), (2, 3), (3, 2), (2, 3), (5, 2)])]
    for given, reply in zip(
        inputs, pool.map(lambda x: site.infer(x.tolist()), inputs), strict=True
    ):
        assert reply.json()["outputs"][0]["shape"] == list(given.shape)
        assert reply.data == (given + 1).ravel().tolist()
    assert site.metric("tenon_batch_size_count") == 3 and site.metric("tenon_batch_size_sum") == 5
    assert site.metric("tenon_queue_duration_seconds_count") == 5


def test_a_lone_request_waits_no_longer_than_it_may(site):
    site.add_model(adding(1), batching={"max_size": 4, "max_wait_us": 2000})
    site.start()
    assert site.infer([[1]]).data == [2]


def test_strings_are_joined_too(site, pool):
    site.add_model("m (string[n] x) => (string[n] y) { y = StringConcat(x, x) }", batching=FOUR)
    site.start()
    replies = pool.map(lambda text: site.infer(tensor([text], "x", "BYTES")), "abcd")
    assert [reply.data for reply in replies] == [["aa"], ["bb"], ["cc"], ["dd"]]
    assert site.metric("tenon_batch_size_count") == 1


def test_one_bad_request_fails_no_other(site, pool):
    site.add_model(
        "m (int64[n] x) => (float[n] y) <float[3] w = {5, 6, 7}> { y = Gather(w, x) }",
        batching=FOUR,
    )
    site.start()
    replies = list(pool.map(lambda i: site.infer(tensor([i], "x", "INT64")), [0, 99, 1, 2]))
    assert replies.pop(1).error[0] == 400
    assert [reply.data for reply in replies] == [[5], [6], [7]]


@pytest.mark.parametrize(
    ("graph", "alone"),
    [
        ("m (float[n, 1] x) => (float[n, 1] y) { y = Softmax<axis = 0>(x) }", lambda x: 1),
        (
            "m (float[n, 1] x) => (float[n, 1] y) { most = ReduceMax(x) y = Div(x, most) }",
            lambda x: 1,
        ),
        ("m (float[n, 1] x) => (float[a, b] y) { y = Transpose(x) }", lambda x: x),
        ("m (float[1, 1] x) => (float[1, 1] y) { y = Neg(x) }", lambda x: -x),
    ],
    ids=["softmax", "maximum", "transposed", "fixed"],
)
def test_a_model_that_mixes_its_rows_answers_each_as_if_alone(site, pool, graph, alone):
    site.add_model(graph, batching=FOUR)
    site.start()
    for values in ([2, 2, 2, 2], [1, 2, 3, 4]):
        replies = pool.map(lambda x: site.infer([[x]]), values)
        assert [reply.data for reply in replies] == [[alone(x)] for x in values]
    eventually(lambda: site.said("batching is off"))


def test_overload_is_refused_and_other_models_go_on(site, pool):
    site.add_plugin("hang@execute")
    site.add_model(adding(1))
    site.add_model(adding(2), "other", use=["portable"])
    site.start(max_runs=1, max_queue=2)
    site.arm()
    accepted = [pool.submit(site.infer, [[1]]) for _ in range(3)]
    eventually(
        lambda: site.journal("hanging") and site.metric("tenon_queue_length", model="m") == 2
    )
    refused = site.infer([[1]])
    assert refused.error[0] == 429 and refused.headers["Retry-After"]
    assert site.infer([[1]], model="other").data == [3]
    site.arm(False)
    assert [each.result().data for each in accepted] == [[2]] * 3
    assert site.metric("tenon_requests_total", model="m", outcome="overloaded") == 1


@pytest.mark.parametrize("isolation", ["none", "process"])
def test_a_deadline_or_a_client_that_leaves_cancels_the_run(site, isolation):
    site.add_plugin("linger@execute")
    site.config["backends"]["acme"] = {"isolation": isolation}
    site.add_model(adding(1))
    site.start()
    site.arm()
    body = json.dumps({"inputs": [tensor([[1]])]})
    with site.connect(
        f"POST /v2/models/m/infer HTTP/1.1\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()
    ):
        eventually(lambda: site.journal("lingering"))
    eventually(lambda: site.metric("tenon_runs_stopped_total") == 1)
    eventually(lambda: site.metric("tenon_requests_total", outcome="cancelled") == 1)
    assert site.infer([[1]], parameters={"timeout": 500_000}).error[0] == 504
    eventually(lambda: site.metric("tenon_runs_stopped_total") == len(site.journal("lingering")))
    site.arm(False)
    assert site.infer([[1]]).data == [2]


def test_a_deadline_is_kept_in_the_queue_and_if_the_plugin_never_looks(site):
    site.add_plugin("hang@execute")
    site.add_model(adding(1))
    site.start(max_runs=1, request_timeout_ms=200)
    site.arm()
    assert [site.infer([[1]]).status for _ in range(2)] == [504, 504]
    assert site.metric("tenon_queue_length") == 0


def test_a_batch_goes_on_for_those_who_still_wait(site, pool):
    site.add_plugin("linger@execute")
    site.add_model(adding(1), batching=FOUR | {"max_size": 2})
    site.start()
    site.arm()
    patient = pool.submit(site.infer, [[1]])
    eventually(lambda: site.metric("tenon_queue_length") == 1)
    assert site.infer([[5]], parameters={"timeout": 1_000_000}).status == 504
    eventually(lambda: site.journal("lingering"))
    site.arm(False)
    assert patient.result().data == [2]
