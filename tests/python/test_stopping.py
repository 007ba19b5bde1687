"""A run that would never end is stopped, and the model stays usable."""

import signal
import threading
import time

import numpy as np
import pytest
import tenon
from helpers import model

COUNT = model("""(int64 trips) => (float total) <float zero = {0}, bool yes = {1}> {
    total = Loop<body = step (int64 i, bool go, float before) => (bool again, float after) {
        again = Identity(go)
        one = Constant<value_float = 1.0>()
        after = Add(before, one)
    }>(trips, yes, zero)
}""")
ENDLESS = {"trips": np.array(2**62)}


@pytest.fixture
def session():
    made = tenon.InferenceSession(COUNT)
    yield made
    assert made.run(None, {"trips": np.array(3)}) == [3]


def test_terminate_stops_runs_in_flight_and_later_ones_until_it_is_cleared(session):
    options = tenon.RunOptions()
    threading.Timer(0.1, setattr, (options, "terminate", True)).start()
    with pytest.raises(tenon.CancelledError):
        session.run(None, ENDLESS, options)
    with pytest.raises(tenon.CancelledError):
        session.module.run(np.array(1), options=options)
    options.terminate = False
    assert session.run(None, {"trips": np.array(2)}, options) == [2]


def test_a_timeout_or_a_deadline_stops_a_run(session):
    with pytest.raises(tenon.TimedOutError):
        session.run(None, ENDLESS, tenon.RunOptions(timeout=0.05))
    with pytest.raises(TimeoutError):
        session.module.method().run(ENDLESS, options=tenon.RunOptions(deadline=time.monotonic()))
    assert session.run(None, {"trips": np.array(2)}, tenon.RunOptions(timeout=np.inf)) == [2]
    with pytest.raises(tenon.InvalidArgumentError, match="not a number"):
        session.run(None, ENDLESS, tenon.RunOptions(timeout=np.nan))


def test_ctrl_c_raises_keyboard_interrupt(session):
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.2, signal.raise_signal, (signal.SIGINT,)).start()
            session.run(None, ENDLESS)
    finally:
        signal.signal(signal.SIGINT, previous)


def test_a_signal_handler_that_returns_lets_the_run_go_on(session):
    options, calls = tenon.RunOptions(), []

    def handle(number, frame):
        calls.append(number)
        if len(calls) == 1:
            threading.Timer(0.1, signal.raise_signal, (number,)).start()
        else:
            options.terminate = True

    previous = signal.signal(signal.SIGUSR1, handle)
    try:
        threading.Timer(0.1, signal.raise_signal, (signal.SIGUSR1,)).start()
        with pytest.raises(tenon.CancelledError):
            session.run(None, ENDLESS, options)
    finally:
        signal.signal(signal.SIGUSR1, previous)
    assert len(calls) == 2
