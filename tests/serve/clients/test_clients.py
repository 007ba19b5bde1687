"""Other people's clients, unchanged: `./build.sh serve-clients`."""

import asyncio

import kserve
import numpy as np
import pytest
import tritonclient.http as triton
from harness import LOOPBACK, adding
from peers import measure
from prometheus_client.parser import text_string_to_metric_families
from tritonclient.utils import InferenceServerException

X = np.array([[1, 2], [np.inf, np.nan]], np.float32)
ODD_NAME = 'a/b "c"\\'


@pytest.fixture
def address(site):
    site.add_model(adding(1))
    site.add_model(adding(1), ODD_NAME)
    site.add_model("m (float[n, 4] x) => (float[n, 4] y) { y = Relu(x) }", "batched", batching={})
    site.add_model("m (string[n] x) => (string[n] y) { y = StringConcat(x, x) }", "text")
    site.start()
    return f"{LOOPBACK}:{site.port}"


def test_tritonclient_reads_the_metadata(address):
    client = triton.InferenceServerClient(address)
    assert client.is_server_live() and client.is_server_ready() and client.is_model_ready("m", "1")
    assert client.is_model_ready(ODD_NAME) and not client.is_model_ready("other")
    assert client.get_server_metadata()["name"] == "tenon"
    assert client.get_model_metadata("m")["outputs"][0]["shape"] == [-1, -1]
    assert client.get_model_config("batched")["max_batch_size"] == 8
    assert len(client.get_model_repository_index()) == 4
    with pytest.raises(InferenceServerException, match="SIGHUP"):
        client.load_model("m")


@pytest.mark.parametrize("binary_in", [False, True])
@pytest.mark.parametrize("binary_out", [False, True])
def test_tritonclient_infers(address, binary_in, binary_out):
    client = triton.InferenceServerClient(address)

    def infer(model, array, datatype):
        given = triton.InferInput("x", array.shape, datatype).set_data_from_numpy(array, binary_in)
        wanted = triton.InferRequestedOutput("y", binary_out)
        return client.infer(model, [given], outputs=[wanted], timeout=60_000_000).as_numpy("y")

    np.testing.assert_array_equal(infer("m", X, "FP32"), X + 1)
    (text,) = infer("text", np.array(["é".encode()], object), "BYTES")
    assert text == ("éé".encode() if binary_out else "éé")
    with pytest.raises(InferenceServerException, match="the model takes FP32"):
        infer("m", X[:1].astype(np.float64), "FP64")


@pytest.mark.parametrize("binary", [False, True])
def test_kserve(address, binary):
    async def talk():
        client = kserve.InferenceRESTClient(kserve.RESTConfig(protocol="v2"))
        url = f"http://{address}"
        assert await client.is_server_live(url) and await client.is_server_ready(url)
        assert await client.is_model_ready(url, "m") and not await client.is_model_ready(url, "x")
        given = kserve.InferInput("x", [1, 2], "FP32")
        given.set_data_from_numpy(X[:1], binary)
        request = kserve.InferRequest("m", [given], "7", parameters={"binary_data_output": binary})
        reply = await client.infer(url, request, "m")
        await client.close()
        return reply

    reply = asyncio.run(talk())
    assert reply.id == "7" and reply.outputs[0].as_numpy().tolist() == [[2, 3]]


def test_perf_analyzer_and_prometheus(site, address):
    assert measure(site.port, "m", 1, ["--shape", "x:2,3"], 0.3).throughput > 0
    assert measure(site.port, "batched", 4, ["-b", "2"], 0.3).throughput > 0
    families = {
        each.name: each
        for each in text_string_to_metric_families(site.ask("/metrics").body.decode())
    }
    assert families["tenon_batch_size"].type == "histogram"
    assert ODD_NAME in {sample.labels["model"] for sample in families["tenon_requests"].samples}
