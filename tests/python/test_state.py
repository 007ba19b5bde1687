"""Module.session."""

import json
import os
import signal

import numpy as np
import psutil
import pytest
import tenon
from decoders import CARRY, decoder, feed, plain_run
from helpers import model

TOTAL = model("""(float[batch, 2] x, float[batch, 2] total)
    => (float[batch, 2] doubled, float[batch, 2] next) {
    next = Add(x, total)
    doubled = Add(next, next)
}""")
LOG = model("""(float[batch, n] x, float[batch, m] log)
    => (float[batch, 1] sum, float[batch, k] more)
    <int64[1] axis = {1}> {
    more = Concat<axis = -1>(log, x)
    sum = ReduceSum(more, axis)
}""")
ONES = np.ones((3, 2), np.float32)
IDS = np.random.default_rng(1).integers(0, 48, 300)


def close(actual, expected):
    np.testing.assert_allclose(actual, expected, atol=1e-4 * np.abs(expected).max())


def isolating(tmp_path, **arguments):
    config = {"backends": {"onednn": {"isolation": "process"}}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    return tenon.Host(tmp_path / "config.json", **arguments)


def test_state_starts_as_zeros_and_can_be_rewound_cloned_and_reset():
    session = tenon.Module(tenon.Host(), TOTAL).session(carry={"next": "total"})
    assert [info.name for info in session.meta.inputs + session.meta.outputs] == ["x", "doubled"]
    assert [session.run(ONES)[0][2, 1] for _ in range(4)] == [2, 4, 6, 8]
    twin = session.clone()
    session.rewind(3)
    assert session.run({"x": ONES})[0][0, 0] == 4
    assert twin.run([ONES])[0][0, 0] == 10
    twin.state["total"][:] = 0  # a copy
    assert twin.state["total"][0, 0] == 5
    session.reset()
    assert session.state == {}
    assert session.run(ONES[:1])[0].tolist() == [[2, 2]]


def test_a_given_state_is_copied_and_ends_the_history():
    session = tenon.Module(tenon.Host(), TOTAL).session({"next": "total"}, history=2)
    for _ in range(3):
        session.run(ONES)
    with pytest.raises(tenon.InvalidArgumentError, match="cannot undo 3 runs: .* remembers 2"):
        session.rewind(3)
    given = 7 * ONES
    assert session.run({"x": ONES, "total": given})[0][0, 0] == 16
    given[:] = 0
    session.rewind()
    assert session.state["total"][0, 0] == 7
    with pytest.raises(tenon.InvalidArgumentError, match="remembers 0"):
        session.rewind()
    with pytest.raises(tenon.UnsupportedError, match='"total" is made anew'):
        session.truncate(0)


def test_an_input_that_becomes_state_is_not_kept_by_reference():
    delay = model("""(float[2] x, float[2] old) => (float[2] y, float[2] new) {
        y = Identity(old)
        new = Identity(x)
    }""")
    session = tenon.Module(tenon.Host(), delay).session({"new": "old"})
    x = np.ones(2, np.float32)
    session.run(x)
    x[:] = 5
    session.run(x)[0][:] = 9
    session.rewind()
    assert session.run(x)[0].tolist() == [1, 1]


@pytest.mark.parametrize("isolated", [False, True])
def test_state_that_grows_starts_empty_and_can_be_cut(tmp_path, isolated):
    host = isolating(tmp_path) if isolated else tenon.Host()
    session = tenon.Module(host, LOG).session({"more": "log"})
    rows = np.arange(2 * 40_000, dtype=np.float32).reshape(2, -1) % 7
    for end in range(5000, 40_001, 5000):
        assert session.run(rows[:, end - 5000 : end])[0][1, 0] == rows[1, :end].sum()
    session.rewind(2)
    assert session.length == 30_000
    session.truncate(11)
    assert np.array_equal(session.state["log"], rows[:, :11])
    with pytest.raises(tenon.InvalidArgumentError, match="cannot keep 12 positions"):
        session.truncate(12)


@pytest.mark.parametrize(
    "arguments, message",
    [
        ({"carry": {"nxet": "total"}}, 'no output "nxet"; did you mean "next"'),
        ({"carry": {"next": "y"}}, 'no input "y"'),
        ({"carry": {"next": "x", "doubled": "x"}}, "two outputs"),
        ({"carry": ["next"]}, "carry maps names"),
        ({"carry": {}, "last_position": ["next"]}, "has no last position"),
        ({"carry": {}, "history": -1}, "history must be"),
    ],
)
def test_bad_settings_are_named(arguments, message):
    with pytest.raises(tenon.InvalidArgumentError, match=message):
        tenon.Module(tenon.Host(), TOTAL).session(**arguments)


@pytest.mark.parametrize("window", [0, 5])
@pytest.mark.parametrize("backend", ["onednn", "portable"])
def test_a_cache_gives_the_logits_of_one_long_run(backend, window):
    module = tenon.Module(tenon.Host(use=[backend]), decoder(window))
    logits, keys, _ = plain_run(module, IDS, 300 if window else 0)
    session = module.session(CARRY, last_position=["logits"])
    assert session.caches == list(CARRY.values())
    for end in (250, 251, 252, 270, 300):
        (last,) = session.run(feed(IDS[session.length : end], session.length))
        close(last, logits[:, end - 1 : end])
    close(session.state["past_key_values.0.key"], keys)
    session.truncate(100)
    close(session.run(feed(IDS[100:102], 100))[0], logits[:, 101:102])


def test_a_batch_with_padding_goes_on_from_each_sequences_end():
    module = tenon.Module(tenon.Host(), decoder())
    session = module.session(CARRY)
    mask = np.array([[1, 1, 1, 1, 1], [1, 1, 0, 0, 1]])
    session.run({"input_ids": np.array([IDS[:4], IDS[:4]]), "attention_mask": mask[:, :4]})
    (logits,) = session.run({"input_ids": np.array([IDS[4:5], IDS[2:3]]), "attention_mask": mask})
    close(logits[:, 0], plain_run(module, IDS[:5])[0][0, [4, 2]])


def test_a_run_that_fails_leaves_the_cache():
    module = tenon.Module(tenon.Host(), decoder())
    session = module.session(CARRY)
    session.run(feed(IDS[:9]))
    stopped = tenon.RunOptions()
    stopped.terminate = True
    for inputs, options, message in [
        (feed([99], 9), None, "out of range"),
        (feed([1], 12), None, "put 12 tokens before the new ones, and the session holds 9"),
        (feed([[1], [1]], 9), None, "batch of 2"),
        (feed(np.ones(595, np.int64), 9), None, "outside the 600 of cos_cache"),
        ({"input_ids": IDS[None]}, None, '"attention_mask" is missing'),
        (feed([1], 9), stopped, "cancelled"),
    ]:
        with pytest.raises(tenon.TenonError, match=message):
            session.run(inputs, options=options)
    close(session.run(feed(IDS[9:10], 9))[0], plain_run(module, IDS[:10])[0][:, 9:])


def test_a_worker_maps_the_cache_and_its_death_loses_nothing(tmp_path):
    others = set(psutil.Process().children(recursive=True))
    module = tenon.Module(isolating(tmp_path), decoder())
    session = module.session(CARRY)
    session.run(feed(IDS[:20]))

    def writable_files(process):
        lines = open(f"/proc/{process.pid}/maps").read().splitlines()
        return {line.split()[4] for line in lines if "memfd:tenon" in line and "rw-s" in line}

    ours = writable_files(psutil.Process())
    workers = [p for p in set(psutil.Process().children(True)) - others if writable_files(p)]
    assert len(workers) == 1
    assert len(writable_files(workers[0]) & ours) == 2  # the lane's outputs, and the caches
    os.kill(workers[0].pid, signal.SIGKILL)
    expected = plain_run(tenon.Module(tenon.Host(), decoder()), IDS[:22])[0]
    for at in (20, 21):
        close(session.run(feed(IDS[at : at + 1], at))[0], expected[:, at : at + 1])
