"""A real cluster of two nodes on 127.0.0.1, each with a plugin folder of its own."""

import json
import os
import signal
import socket
import sys
import time
import urllib.error
import urllib.request
from pathlib import Path

import numpy as np
import psutil
import pytest
import tenon
from helpers import CHECKOUT, DIGITS, IMAGES, LABELS, RELU, ROWS, add_vendor
from numpy.testing import assert_array_equal

LOOPBACK = "127.0.0.1"
NODES = {"east": 1, "west": 2}  # each one's backend, and its CPUs
# Ray's own deadlines are too short for a loaded machine.
PATIENCE = {
    "RAY_DASHBOARD_STARTUP_TIMEOUT_S": 300,
    "RAY_agent_register_timeout_ms": 300_000,
    "RAY_worker_register_timeout_seconds": 300,
}


@pytest.fixture(scope="module")
def ray(tmp_path_factory):
    # No setting stops Ray's DNS query, or a Serve replica from listening on every interface.
    if [name for name, link in psutil.net_if_stats().items() if link.isup] != ["lo"]:
        pytest.skip("needs a network of loopback alone, which ./build.sh test-python makes")
    home = tmp_path_factory.mktemp("home")
    # Without this file Ray asks the cloud metadata address who its provider is, even with usage
    # statistics off.
    (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    assert "ray" not in sys.modules, "Ray reads these settings as it is imported"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(home))
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        # On Linux too, this keeps Ray from trading 127.0.0.1 for the machine's address.
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
        patch.setenv("RAY_DATA_DISABLE_PROGRESS_BARS", "1")
        for deadline, value in PATIENCE.items():
            patch.setenv(deadline, str(value))
        patch.setenv("PYTHONPATH", str(CHECKOUT / "host/python/examples"))
        patch.syspath_prepend(CHECKOUT / "host/python/examples")
        import ray
        from ray.cluster_utils import Cluster

        cluster = Cluster()
        try:
            for backend, cpus in NODES.items():
                patch.setenv("TENON_PLUGIN_PATH", str(add_vendor(home / backend, backend)))
                cluster.add_node(
                    num_cpus=cpus,
                    resources={backend: 1, "TPU": 0},
                    node_ip_address=LOOPBACK,
                    include_dashboard=False,
                    dashboard_agent_listen_port=0,
                )
            patch.delenv("TENON_PLUGIN_PATH")
            ray.init(address=cluster.address, _node_ip_address=LOOPBACK)
            yield ray
        finally:
            ray.shutdown()
            cluster.shutdown()


@pytest.fixture
def config(tmp_path):
    file = tmp_path / "deploy.json"
    file.write_text(json.dumps({"prefer": list(NODES), "threads": 16}))
    return file


def test_every_row_comes_back_once_and_right_though_an_actor_is_killed(ray, config, tmp_path):
    from tenon.ray import Predictor

    count, actors, marks = 240, sum(NODES.values()), tmp_path / "marks"
    marks.mkdir()

    class Witness(Predictor):
        def __call__(self, batch):
            (marks / str(os.getpid())).touch()
            deadline = time.monotonic() + 120
            while len(list(marks.iterdir())) < actors and time.monotonic() < deadline:
                time.sleep(0.05)  # so that the first actor to start does not take every batch
            result = super().__call__(batch)
            if count // 2 in batch["id"] and not (marks / "killed").exists():
                (marks / "killed").touch()
                os.kill(os.getpid(), signal.SIGKILL)
            backends = [name for name in self.module.method().backends if name in NODES]
            served = {"backends": " ".join(backends), "threads": self.host.threads}
            return result | {key: [value] * len(batch["id"]) for key, value in served.items()}

    images = np.load(IMAGES)
    items = [{"id": index, "pixels": images[index % 8]} for index in range(count)]
    rows = (
        ray.data.from_items(items, override_num_blocks=24)
        .map_batches(
            Witness,
            fn_constructor_args=(DIGITS, config),
            fn_constructor_kwargs={"columns": {"image": "pixels"}},
            compute=ray.data.ActorPoolStrategy(size=actors),
            num_cpus=1,
            batch_size=10,
        )
        .take_all()
    )
    assert (marks / "killed").exists()
    assert sorted(row["id"] for row in rows) == list(range(count))
    assert all(row["probabilities"].argmax() == LABELS[row["id"] % 8] for row in rows)
    assert {(row["backends"], row["threads"]) for row in rows} == {("east", 1), ("west", 1)}


def test_a_worker_keeps_to_the_lesser_of_its_cpus_and_the_config(ray, config, tmp_path):
    from tenon.ray import Predictor

    (tmp_path / "one.json").write_text('{"threads": 1}')
    threads = ray.remote(lambda file: Predictor(RELU, file).host.threads)
    west = {"resources": {"west": 1}}
    assert ray.get(threads.options(num_cpus=2, **west).remote(config)) == 2
    assert ray.get(threads.options(num_cpus=0.5, **west).remote(config)) == 1
    assert ray.get(threads.options(num_cpus=2, **west).remote(tmp_path / "one.json")) == 1
    assert Predictor(RELU, config).host.threads == 16


def test_columns_of_lists_are_stacked_and_missing_ones_are_named(ray):
    from tenon.ray import Predictor

    lists = np.empty(2, object)
    lists[:] = list(ROWS)
    result = Predictor(RELU, keep=["x"])({"x": lists, "other": [1, 2]})
    assert list(result) == ["x", "y"]
    assert_array_equal(result["y"], ROWS.clip(0))
    with pytest.raises(tenon.InvalidArgumentError, match=r"lacks \['x'\].*\['z'\]"):
        Predictor(RELU)({"z": ROWS})
    with pytest.raises(tenon.InvalidArgumentError, match="would replace"):
        Predictor(RELU)({"x": ROWS, "y": [1, 2]})


def test_the_cluster_binds_to_loopback_only(ray):
    ours = {process.pid for process in psutil.Process().children(recursive=True)}
    sockets = [entry for entry in psutil.net_connections() if entry.pid in ours]
    addresses = {end.ip for entry in sockets for end in (entry.laddr, entry.raddr) if end}
    assert {address.removeprefix("::ffff:") for address in addresses} == {LOOPBACK}


def test_the_serve_example_answers_over_http(ray, config):
    import serve as example
    from ray import serve

    with socket.create_server((LOOPBACK, 0)) as free:
        port = free.getsockname()[1]
    client = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def post(body):
        with client.open(f"http://{LOOPBACK}:{port}/", json.dumps(body).encode(), 60) as reply:
            return json.load(reply)

    example.deploy(Path(DIGITS), config, port)
    try:
        reply = post({"image": np.load(IMAGES).tolist()})
        assert_array_equal(np.argmax(reply["probabilities"], 1), LABELS)
        with pytest.raises(urllib.error.HTTPError) as refused:
            post({"image": [1, 2]})
        assert refused.value.code == 400
        assert '"image"' in json.load(refused.value)["error"]
    finally:
        serve.shutdown()
