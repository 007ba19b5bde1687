"""The routes and the bodies of the Open Inference Protocol."""

import json
import struct
import subprocess
import urllib.parse

import numpy as np
import pytest
from harness import CHECKOUT, LOOPBACK, TENON, Site, adding, reply_on, tensor

# By datatype: ONNX's name, NumPy's, and values at the ends of the range.
TYPES = {
    "BOOL": ("bool", "?", [True, False]),
    **{f"UINT{n}": (f"uint{n}", f"u{n // 8}", [0, 2**n - 1]) for n in (8, 16, 32, 64)},
    **{
        f"INT{n}": (f"int{n}", f"i{n // 8}", [-(2 ** (n - 1)), 2 ** (n - 1) - 1])
        for n in (8, 16, 32, 64)
    },
    "FP16": ("float16", "f2", [65504.0, -(2.0**-24)]),
    "FP32": ("float", "f4", [3.4028235e38, 0.1]),
    "FP64": ("double", "f8", [5e-324, 0.30000000000000004]),
}
ODD_NAME = '<b onclick="x">é\\/\n\x1b[31m'


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("site"))
    names = {key: value[0] for key, value in TYPES.items()} | {
        "BYTES": "string",
        "BF16": "bfloat16",
    }
    for datatype, name in names.items():
        site.add_model(f"m ({name}[n] x) => ({name}[n] y) {{ y = Identity(x) }}", datatype)
    site.add_model(
        "m (float[n, 2] a, float b) => (float[n, 2] sum, float[n, 2] product)"
        "{ sum = Add(a, b) product = Mul(a, b) }"
    )
    site.add_model(adding(1), ODD_NAME)
    site.add_model(adding(1), "batched", batching={"max_size": 4})
    site.add_model(
        "m (float[n, 2] x) => (seq(map(int64, float)) y)"
        "{ y = ai.onnx.ml.ZipMap<classlabels_int64s = [3, 4]>(x) }",
        "maps",
    )
    site.config["models"]["settings only"] = {}
    site.start(log_requests=True)
    yield site
    site.close()


A, B = tensor([[1, 2]], "a"), tensor(3, "b")


def test_health_and_metadata(served):
    assert served.ask("/v2/health/live").json()["live"]
    assert served.ask("/v2/health/ready").json()["ready"]
    assert "binary_tensor_data" in served.ask("/v2").json()["extensions"]
    for path in ("/v2/models/m", "/v2/models/m/versions/1"):
        assert served.ask(f"{path}/ready").json() == {"name": "m", "ready": True}
        assert served.ask(path).json()["inputs"] == [
            {"name": "a", "datatype": "FP32", "shape": [-1, 2]},
            {"name": "b", "datatype": "FP32", "shape": []},
        ]
    index = {row["name"]: row["state"] for row in served.ask("/v2/repository/index", b"").json()}
    assert index["m"] == "READY" and "settings only" not in index


def test_the_config_leaves_out_the_axis_that_is_batched(served):
    plain, batched = (served.ask(f"/v2/models/{name}/config").json() for name in ("m", "batched"))
    assert (plain["max_batch_size"], plain["input"][0]["dims"]) == (0, [-1, 2])
    assert (batched["max_batch_size"], batched["input"][0]["dims"]) == (4, [-1])


def test_what_is_not_there_is_an_error_in_the_protocols_form(served):
    for path in ("/nothing", "/v2/models/x/ready", "/v2/models/m/versions/2", "/v2/models/%"):
        assert served.ask(path).error[0] == 404
    assert served.ask("/v2/models/m/infer").headers["Allow"] == "POST"
    assert served.ask("/", b"").error[0] == 405
    assert served.ask("/v2/repository/models/m/load", b"").error[0] == 403


def test_outputs_come_as_they_were_asked_for(served):
    reply = served.infer(B, A, id="42", outputs=[{"name": "product"}, {"name": "sum"}]).json()
    assert (reply["id"], reply["model_name"]) == ("42", "m")
    assert [(each["name"], each["data"]) for each in reply["outputs"]] == [
        ("product", [3, 6]),
        ("sum", [4, 5]),
    ]
    assert served.infer(A, B, outputs=[{"name": "product"}]).data == [3, 6]


def test_keys_may_come_in_any_order_with_nulls_and_a_byte_order_mark(served):
    body = {"inputs": [A | {"parameters": None}, B], "id": None, "other": {"inputs": [[1]]}}
    text = json.dumps(body, sort_keys=True, indent=2).replace("\n", "\r\n")
    assert served.ask("/v2/models/m/infer", text.encode("utf-8-sig")).data == [4, 5]


@pytest.mark.parametrize("datatype", TYPES)
def test_each_type_crosses_exactly_as_json_and_as_bytes(served, datatype):
    _, code, values = TYPES[datatype]
    raw = np.array(values, code).tobytes()
    given = tensor(values, "x", datatype)
    assert np.array(served.infer(given, model=datatype).data, code).tobytes() == raw
    assert through_bytes(served, datatype, raw) == raw


def through_bytes(site, datatype, raw):
    given = {
        "name": "x",
        "shape": [2],
        "datatype": datatype,
        "parameters": {"binary_data_size": len(raw)},
    }
    head = json.dumps({"inputs": [given], "parameters": {"binary_data_output": True}}).encode()
    header = "Inference-Header-Content-Length"
    reply = site.ask(f"/v2/models/{datatype}/infer", head + raw, {header: len(head)})
    length = int(reply.headers[header])
    assert json.loads(reply.body[:length])["outputs"][0]["parameters"] == given["parameters"]
    return reply.body[length:]


def test_a_raw_request_is_the_only_input(served):
    header = "Inference-Header-Content-Length"

    def raw(model, body):
        return served.ask(f"/v2/models/{model}/infer", body, {header: 0})

    def answer(model, body):
        reply = raw(model, body)
        length = int(reply.headers[header])
        return json.loads(reply.body[:length])["outputs"][0]["shape"], reply.body[length:]

    three = struct.pack("<3f", 1, 2, 3)
    assert answer("FP32", three) == ([3], three)
    assert answer("batched", three) == ([1, 3], struct.pack("<3f", 2, 3, 4))
    assert answer("BYTES", b"\xff\0a") == ([1], b"\3\0\0\0\xff\0a")
    assert raw("maps", three).error == (
        400,
        'input "x": it needs a multiple of 8 bytes, and the raw request has 12',
    )
    assert "one input, and the model has 2" in raw("m", three).error[1]


def test_strings_special_floats_empty_tensors_and_maps(served):
    texts = ["", 'é"\n\0😀' * 3000]
    assert served.infer(tensor(texts, "x", "BYTES"), model="BYTES").data == texts
    raw = struct.pack("<I2sI", 2, b"\xff\0", 0)
    assert through_bytes(served, "BYTES", raw) == raw
    specials = ["NaN", "Infinity", "-Infinity"]
    assert served.infer(specials, model="FP32").data == specials
    bare = served.infer(list(map(float, specials)), model="FP32", id='\\" NaN')
    assert (bare.data, bare.json()["id"]) == (specials, '\\" NaN')
    assert served.infer(tensor([1.001, -2], "x", "BF16"), model="BF16").data == [1, -2]
    assert served.infer([], model="FP32").data == []
    assert list(map(json.loads, served.infer([[1, 2]], model="maps").data)) == [{"3": 1, "4": 2}]


def test_chunks_pipelines_head_and_expect(served):
    body = json.dumps({"inputs": [A, B]}).encode()
    assert served.ask("/v2/models/m/infer", iter([body[:9], body[9:]])).data == [4, 5]
    head = b"POST /v2/models/m/infer HTTP/1.1\r\nContent-Length: %d\r\n" % len(body)
    with served.connect(head + b"Expect: 100-continue\r\n\r\n") as connection:
        assert connection.recv(100).startswith(b"HTTP/1.1 100 ")
        connection.sendall(body)
        assert reply_on(connection).data == [4, 5]
        connection.sendall(head + b"\r\n" + body + b"\r\nHEAD /v2 HTTP/1.0\r\n\r\n")
        both = connection.makefile("rb").read()
    assert both.count(b" 200 OK") == 2 and both.endswith(b"\r\n\r\n")


def test_names_stay_text(served):
    assert served.infer([[1]], model=urllib.parse.quote(ODD_NAME), id=ODD_NAME).data == [2]
    page = served.ask("/").body.decode()
    assert "<b onclick" not in page and "\x1b" not in page and "&#60;b onclick" in page
    label = ODD_NAME.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
    assert served.metric("tenon_requests_total", model=label, outcome="success") == 1
    assert served.infer([[1]], model="made-up").status == 404
    assert b"made-up" not in served.ask("/metrics").body
    (line,) = [line for line in served.log if line.get("id") == ODD_NAME]
    assert line["model"] == ODD_NAME and line["message"].isprintable()


def test_the_demo_classifies_a_digit(site):
    demo = CHECKOUT / "packaging/demo"
    path = json.loads((demo / "serve.json").read_text())["models"]["digits"]["path"]
    site.config["models"]["digits"] = {"path": str(demo / path)}
    site.start()
    reply = site.ask("/v2/models/digits/infer", (demo / "request.json").read_bytes())
    assert np.argmax(reply.data) == 2
    assert b"/softmax/" in site.ask("/").body


def test_config_show_has_the_servers_settings(site):
    site.add_model(adding(1))
    site.config["server"] = {"listen": "[::1]:9", "max_queue": 3}
    show = [TENON, "config", "show", "--json"]
    shown = json.loads(subprocess.check_output([*show, "--config", site.save()]))["server"]
    assert (shown["listen"]["value"], shown["max_queue"]["value"]) == ("[::1]:9", 3)
    assert "deploy.json:1:" in shown["max_queue"]["source"]
    assert shown["max_body_mb"] == {"value": 64, "source": "default"}
    mistaken = subprocess.run([*show, site.save()], capture_output=True, text=True)
    assert mistaken.returncode == 2 and "name a config with --config" in mistaken.stderr


def test_what_cannot_start_says_why(site, served):
    def start(address=f"{LOOPBACK}:0"):
        command = [TENON, "serve", "--config", site.save(), "--listen", address]
        done = subprocess.run(command, capture_output=True, text=True, timeout=120)
        return done.returncode, done.stderr.splitlines()[-1]

    assert start()[0] == 2 and "nothing to serve" in start()[1]
    site.config["models"]["m"] = {"path": "missing.onnx"}
    assert start() == (1, "tenon: error: no model loaded")
    assert start("8000")[0] == 2
    status, message = start(f"{LOOPBACK}:{served.port}")
    assert status == 1 and "already in use" in message
