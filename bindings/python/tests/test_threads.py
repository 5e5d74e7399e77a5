import gc
import os
import signal
import subprocess
import sys
import threading
import warnings
import weakref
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


def run_script(script):
    """In a process of its own, which must end cleanly."""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=120)
    assert (done.returncode, done.stderr.decode()) == (0, "")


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


def test_ctrl_c_keeps_the_results_that_were_finished(tiny):
    def texts():
        yield from ["ab"] * 100
        signal.raise_signal(signal.SIGINT)

    engine = libgpt2.Engine(tiny, threads=1, batch_size=1)
    for work in (engine.score, lambda items: engine.generate(items, **SHORT)):
        with pytest.raises(KeyboardInterrupt) as caught:
            work(texts())
        assert [result.index for result in caught.value.finished[:96]] == list(range(96))


def test_ctrl_c_in_another_threads_callback_ends_only_the_main_threads_call(engine):
    struck = []

    def double(_, logits):
        logits *= 2
        if threading.current_thread() is threading.main_thread() and not struck:
            struck.append(True)
            signal.raise_signal(signal.SIGINT)

    controls = {**SHORT, "max_tokens": 1000, "on_logits": double}
    with ThreadPoolExecutor(1) as other:
        expected = other.submit(engine.generate, "a", **controls).result().tokens
        stream = engine.stream("a", **controls)
        events = [other.submit(next, stream).result()]
        with pytest.raises(KeyboardInterrupt):
            engine.generate("b", **ENDLESS)
        events += other.submit(list, stream).result()
    assert [event.token for event in events if event.token is not None] == expected


def test_ctrl_c_ends_a_call_that_waits_behind_another_threads_callback(engine):
    entered, released = threading.Event(), threading.Event()

    def wait(*_):
        entered.set()
        assert released.wait(30)

    with ThreadPoolExecutor(1) as other:
        stuck = other.submit(engine.generate, "a", on_logits=wait, **SHORT)
        entered.wait()
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
            engine.score("b c")
        released.set()
        assert len(stuck.result().tokens) == 8


def test_a_callbacks_failure_goes_to_its_own_call_whoever_runs_it(engine):
    divisor = 1
    stream = engine.stream("a", on_logits=lambda _, logits: logits * (1 / divisor), **ENDLESS)
    next(stream)
    divisor = 0
    assert len(engine.generate("b", **SHORT).tokens) == 8
    with pytest.raises(ZeroDivisionError):
        list(stream)


def test_a_warning_goes_to_the_thread_that_earned_it(engine):
    def has_warning(prompt):
        try:
            engine.generate(prompt, **SHORT)
        except libgpt2.Notice:
            return True
        return False

    with warnings.catch_warnings(), ThreadPoolExecutor(4) as pool:
        warnings.simplefilter("error")
        assert list(pool.map(has_warning, ["a", "a "] * 50)) == [False, True] * 50


def test_a_stream_in_a_reference_cycle_is_collected_and_cancelled(tiny):
    class Speaker:
        def __init__(self):
            self.stream = engine.stream("a", on_logits=self.steer, **ENDLESS)
            next(self.stream)

        def steer(self, *_):
            pass

    engine = libgpt2.Engine(tiny, threads=1, batch_size=1)
    speaker = weakref.ref(Speaker())
    gc.collect()
    assert speaker() is None
    assert len(engine.generate("a", **SHORT).tokens) == 8


@pytest.mark.skipif(sys.platform != "linux", reason="it exhausts memory through Linux's limits")
def test_a_call_that_runs_out_of_memory_loses_no_event_of_another(tiny):
    run_script(f"""
import ctypes, resource, libgpt2, pytest
libc = ctypes.CDLL(None)
libc.malloc.restype = ctypes.c_void_p
engine = libgpt2.Engine({str(tiny)!r}, threads=1)
controls = dict(seed=3, max_tokens=600, ignore_eos=True, logprobs=8)
stream = engine.stream("a", **controls)
events = [next(stream)]
limits = resource.getrlimit(resource.RLIMIT_AS)

def exhaust(_, logits):
    global never_freed
    never_freed = logits
    resource.setrlimit(resource.RLIMIT_AS, (0, limits[1]))
    for size in (2**20, *range(2**10, 100, -16)):
        while libc.malloc(size): pass

with pytest.raises(MemoryError):
    try:
        engine.score([1], on_logits=exhaust)
    finally:
        resource.setrlimit(resource.RLIMIT_AS, limits)
events += stream
tokens = [event.token for event in events if event.token is not None]
assert tokens == engine.generate("a", **controls).tokens
""")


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
    call.add_score_request(0, {"text": "ab " * 200_000}, None)
    order = []
    timer = threading.Timer(0.05, order.append, ["other"])
    timer.start()
    list(map(order.append, map(call.advance, [0.5], [print])))
    timer.join()
    assert order == ["other", []]


@pytest.mark.parametrize(
    "work",
    [
        "engine.generate(**ENDLESS)",
        "engine.generate(**ENDLESS, on_logits=lambda *_: None)",
        "engine.generate(**ENDLESS, on_logits=lambda *_: time.sleep(0.05))",
        "engine.score('abc', on_logits=lambda *_: time.sleep(0.05))",
        "libgpt2.Engine(model, threads=1)",
    ],
)
def test_the_process_ends_cleanly_while_a_daemon_thread_works(tiny, work):
    run_script(f"""
import sys, threading, time, libgpt2
model, ENDLESS = {str(tiny)!r}, {ENDLESS}
engine = libgpt2.Engine(model, threads=2)
class Late:
    def __del__(self, sleep=time.sleep): sleep(0.2)
sys.modules["late"] = Late()
def work():
    while True: {work}
threading.Thread(target=work, daemon=True).start()
time.sleep(0.1)
""")


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system has no fork")
def test_a_forked_child_can_replace_the_engine_that_it_inherited(tiny):
    run_script(f"""
import os, signal, warnings, libgpt2
warnings.simplefilter("ignore", DeprecationWarning)
engine = libgpt2.Engine({str(tiny)!r}, threads=2)
if os.fork() == 0:
    signal.alarm(20)
    engine = libgpt2.Engine({str(tiny)!r}, threads=2)
    os._exit(0 if engine.score("a b").logprob < 0 else 1)
raise SystemExit(os.waitstatus_to_exitcode(os.wait()[1]))
""")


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
