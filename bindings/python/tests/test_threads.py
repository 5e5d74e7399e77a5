import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import libgpt2
import pytest

SHORT = {"seed": 3, "max_tokens": 8, "ignore_eos": True}
ENDLESS = {"max_tokens": 2**30, "ignore_eos": True}


@pytest.fixture(autouse=True)
def usual_ctrl_c():
    """A shell starts a background job with the signal ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def test_threads_on_one_engine_each_get_their_own_results(engine):
    def work(number):
        text = "ab" * number
        streamed = [event.token for event in engine.stream(text, **SHORT)]
        return engine.generate(text, **SHORT).tokens, streamed, engine.score(text).logprob

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(1, 25))) == list(map(work, range(1, 25)))


def test_the_engine_can_be_used_in_the_middle_of_a_stream(engine):
    expected = engine.generate("a", **SHORT).tokens, engine.score("b c").logprob
    tokens = []
    for event in engine.stream("a", **SHORT):
        tokens += [event.token] * (event.token is not None)
        assert engine.score("b c").logprob == expected[1]
    assert tokens == expected[0]


def test_leaving_a_stream_gives_its_place_to_the_next_request(tiny):
    engine = libgpt2.Engine(tiny, threads=1, batch_size=1)
    for _ in engine.stream("a", **ENDLESS):
        break
    assert len(engine.generate("a", **SHORT).tokens) == 8


def test_ctrl_c_ends_the_work_and_leaves_the_engine_usable(tiny):
    engine = libgpt2.Engine(tiny, threads=1, batch_size=1)
    expected = engine.generate("a", **SHORT).tokens
    for work in (lambda: engine.generate("a", **ENDLESS), lambda: engine.score("ab " * 100_000)):
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
            work()
        assert engine.generate("a", **SHORT).tokens == expected


def test_ctrl_c_ends_a_load_at_its_next_report(tiny, monkeypatch):
    reports = []

    def show(_, done):
        reports.append(done)
        signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr("libgpt2._progress.Progress.show", show)
    with pytest.raises(KeyboardInterrupt):
        libgpt2.Engine(tiny)
    assert reports == [0]


def test_other_threads_run_during_a_step(engine):
    # No bytecode runs between the step and its entry, so only the step can give up the GIL.
    call = libgpt2._core.Call(engine._native)
    call.add_score_request({"text": "ab " * 200_000}, None)
    order = []
    timer = threading.Timer(0.05, order.append, ["other"])
    timer.start()
    list(map(order.append, map(call.advance, [0.5])))
    call.close()
    timer.join()
    assert order == ["other", []]


def test_the_process_ends_cleanly_while_a_daemon_thread_generates(tiny):
    script = f"""
import threading, time, libgpt2
engine = libgpt2.Engine({str(tiny)!r}, threads=2)
class Late:
    def __del__(self, sleep=time.sleep): sleep(0.3)
import sys; sys.modules["late"] = Late()
threading.Thread(target=engine.generate, kwargs={ENDLESS}, daemon=True).start()
time.sleep(0.1)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, b"")


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system has no fork")
def test_a_forked_child_can_replace_the_engine_that_it_inherited(tiny):
    script = f"""
import os, signal, libgpt2
engine = libgpt2.Engine({str(tiny)!r}, threads=2)
if os.fork() == 0:
    signal.alarm(20)
    engine = libgpt2.Engine({str(tiny)!r}, threads=2)
    os._exit(0 if engine.score("a b").logprob < 0 else 1)
raise SystemExit(os.waitstatus_to_exitcode(os.wait()[1]))
"""
    assert subprocess.run([sys.executable, "-c", script], timeout=120).returncode == 0


def test_a_closed_or_forked_engine_says_so(engine, monkeypatch):
    with monkeypatch.context() as forked, pytest.raises(libgpt2.InputError, match="fork"):
        forked.setattr(os, "getpid", lambda: -1)
        engine.score("a")
    with engine:
        stream = engine.stream("a", **SHORT)
        next(stream)
    assert list(stream)[-1].finish == "length"
    with pytest.raises(libgpt2.InputError, match="closed"):
        engine.score("a")
