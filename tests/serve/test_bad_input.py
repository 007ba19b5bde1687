"""Each bad request gets an error that names its fault, and the server goes on."""

import json
import random
import select
import socket

import pytest
from harness import Site, adding, eventually, reply_on, tensor

INFER = "/v2/models/m/infer"
GOOD = tensor([[1, 2]])
LENGTH = "Inference-Header-Content-Length"


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("site"))
    site.add_model(adding(1))
    for name in ("int8", "bool", "string"):
        site.add_model(f"m ({name}[n] x) => ({name}[n] y) {{ y = Identity(x) }}", name)
    site.start(max_body_mb=8)
    yield site
    assert site.infer(GOOD).data == [2, 3]
    site.close()


def head_of(length, more=b""):
    return b"POST %s HTTP/1.1\r\nContent-Length: %d\r\n%s\r\n" % (INFER.encode(), length, more)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"shape": [2, 2]}, 'input "x": its shape [2, 2] needs 4 elements, and its data has 2'),
        ({"shape": [1, 1]}, "more than the 1 element"),
        ({"shape": [2, 3], "data": [[1, 2]] * 3}, "nested as [3, 2]"),
        ({"shape": [2, 2], "data": [[1], [2, 3, 4]]}, "ragged"),
        ({"data": [1, [2]]}, "mixes lists and values"),
        ({"shape": [2]}, "expected float32 [n, k]"),
        ({"shape": [2**40, 2**40]}, "larger than a body"),
        ({"shape": [0, 2**40], "data": []}, "larger than a body"),
        ({"shape": [1] * 100}, "more than 64 axes"),
        ({"shape": [-1, 2]}, 'each item of "shape" must be a whole number, 0 or more, not -1'),
        ({"shape": [1.5, 2]}, "not 1.5"),
        ({"shape": "1x2"}, '"shape" must be a list'),
        ({"shape": None}, 'no "shape"'),
        ({"datatype": "INT64"}, "its datatype is INT64, and the model takes FP32"),
        ({"datatype": "float"}, '"float" is not a datatype'),
        ({"name": "z" * 10**6}, 'the model has no input "zzz'),
        ({"data": ["1", 2]}, 'element 0 is "1", which FP32 cannot hold'),
        ({"data": [1, None]}, "element 1 is null"),
        ({"data": [1, 1e39]}, "element 1 is 1e+39"),
        ({"data": {}}, "holds an object"),
        ({"data": None}, 'no "data"'),
        ({"parameters": {"binary_data_size": 8}}, "both"),
        ({"parameters": {"shared_memory_region": "a"}}, "not supported"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_bad_input(served, change, cause):
    status, message = served.infer(GOOD | change).error
    assert status == 400 and cause in message and len(message) < 400


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"", "empty"),
        (b"[]", "must be a JSON object"),
        (b"{}", 'no "inputs"'),
        (b'{"inputs": []}', 'input "x" is missing'),
        (b'{"inputs": [], "inputs": []}', "twice"),
        (b'{"inputs": [{"name": "x"', "cut short"),
        (b'{"id": "\xff"}', "not valid JSON at byte 8"),
        (b'{"a":' + b"[" * 10**6, "nested more than 32"),
        ({"inputs": [GOOD, GOOD]}, "twice"),
        ({"inputs": [GOOD], "outputs": [{"name": "z"}]}, 'no output "z"; it has "y"'),
        ({"inputs": [GOOD], "outputs": [{}]}, 'no "name"'),
        ({"inputs": [GOOD], "parameters": {"timeout": "1"}}, '"timeout" must be'),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_body(served, body, cause):
    status, message = served.ask(INFER, body).error
    assert status == 400 and cause in message


def test_values_that_the_type_cannot_hold(served):
    for model, datatype, value in [
        ("int8", "INT8", 128),
        ("int8", "INT8", 0.5),
        ("bool", "BOOL", 1),
        ("string", "BYTES", 1),
    ]:
        assert "cannot hold" in served.infer(tensor([value], "x", datatype), model=model).error[1]
    assert served.infer(tensor([-3.0], "x", "INT8"), model="int8").data == [-3]


@pytest.mark.parametrize(
    ("model", "datatype", "size", "raw", "cause"),
    [
        ("int8", "INT8", 3, b"abc", "needs 2 bytes"),
        ("int8", "INT8", 2**62, b"ab", "has 2 bytes left"),
        ("int8", "INT8", 2, b"abc", "the last 1 byte"),
        ("bool", "BOOL", 2, b"\1\2", "0 or 1"),
        ("string", "BYTES", 8, b"\xff" * 8, "needs 2 strings"),
    ],
)
def test_bad_bytes(served, model, datatype, size, raw, cause):
    given = {
        "name": "x",
        "shape": [2],
        "datatype": datatype,
        "parameters": {"binary_data_size": size},
    }
    head = json.dumps({"inputs": [given]}).encode()
    path = f"/v2/models/{model}/infer"
    assert cause in served.ask(path, head + raw, {LENGTH: len(head)}).error[1]
    for length in (-1, "x", 10**6, 10**30):
        assert LENGTH in served.ask(path, head + raw, {LENGTH: length}).error[1]


def test_mutated_requests_get_an_answer_or_a_400(served):
    good = json.dumps({"inputs": [GOOD], "outputs": [{"name": "y"}], "id": "a"}).encode()
    chance = random.Random(1)
    for _ in range(300):
        start = chance.randrange(len(good))
        part = chance.choice([b"", b"[", b"]", b"{}", b"0", b"-", b"null", b'"', b"1e999"])
        reply = served.ask(INFER, good[:start] + part + good[start + chance.randrange(6) :])
        assert reply.status == 200 or reply.error[0] == 400


@pytest.mark.parametrize(
    ("sent", "status"),
    [
        (b"\x16\x03\x01 not HTTP\r\n\r\n", 400),
        (head_of(10**12), 413),
        (head_of(-1), 400),
        (head_of(2, b"X: " + b"x" * 20000 + b"\r\n"), 431),
        (head_of(2, b"Content-Encoding: gzip\r\n") + b"{}", 415),
        (head_of(100) + b"{", 400),
        (b"POST /v2 HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\nffffffff\r\n", 413),
        (b"POST /v2 HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1;" + b"x" * 200000, 400),
    ],
    ids=range(8),
)
def test_bad_http(served, sent, status):
    with served.connect(sent) as connection:
        connection.shutdown(socket.SHUT_WR)
        assert reply_on(connection).error[0] == status


def test_a_client_that_sends_all_of_a_large_body_can_read_why_not(served):
    assert served.ask(INFER, b" " * (20 << 20)).error == (
        413,
        "the body is over 8 MiB (max_body_mb)",
    )


def test_slow_and_idle_clients_are_let_go(site):
    site.add_model(adding(1))
    site.start(read_timeout_ms=300, idle_timeout_ms=1000)
    with (
        site.connect() as idle,
        site.connect(head_of(10**6)) as dripping,
        site.connect(b"PO") as stalled,
    ):
        while not select.select([dripping], [], [], 0.05)[0]:
            dripping.sendall(b" ")
        assert reply_on(dripping).error[0] == reply_on(stalled).error[0] == 408
        assert idle.recv(1) == b""


def test_connections_and_the_bytes_that_they_hold_are_limited(site):
    site.add_model(adding(1))
    site.start(max_connections=2, max_body_mb=1, max_buffered_mb=1, read_timeout_ms=100000)
    most = head_of(10**6) + b" " * 900_000
    with site.connect(b"G") as first, site.connect(b"G"):
        status, message = site.infer(GOOD).error
        assert status == 503 and "max_connections" in message
        first.sendall(b"ET /v2 HTTP/1.1\r\n\r\n")
        assert reply_on(first).status == 200
    site.config["server"]["max_connections"] = 10
    site.reload()
    with site.connect(most) as one, site.connect(most) as other:
        refused = select.select([one, other], [], [], 100)[0][0]
        assert "max_buffered_mb" in reply_on(refused).error[1]
    eventually(
        lambda: site.ask(INFER, json.dumps({"inputs": [GOOD]}) + " " * 900_000).status == 200
    )
