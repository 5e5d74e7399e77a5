"""libgpt2 from Python, with nothing but ctypes.

usage: talk.py PREFIX/lib/libgpt2.so MODEL PROMPT
"""

import sys
from collections.abc import Iterator
from ctypes import (
    CDLL,
    POINTER,
    Structure,
    byref,
    c_char_p,
    c_float,
    c_int32,
    c_size_t,
    c_uint64,
    c_void_p,
    sizeof,
    string_at,
)


# The leading fields of the structs in gpt2.h. Add more in order, up to a blank line there.
class Error(Structure):
    _fields_ = [("code", c_int32), ("message", c_char_p)]


class Request(Structure):
    _fields_ = [
        ("struct_size", c_size_t),
        ("prompt", c_char_p),
        ("seed", c_uint64),
        ("max_tokens", c_int32),
        ("temperature", c_float),
        ("stop", POINTER(c_char_p)),
        ("stop_count", c_size_t),
    ]


class Event(Structure):
    _fields_ = [
        ("struct_size", c_size_t),
        ("request", c_uint64),
        ("text", c_void_p),
        ("text_size", c_size_t),
        ("sample", c_int32),
        ("finish", c_int32),
        ("error", POINTER(Error)),
    ]


def stream(gpt2: CDLL, model: str, prompt: str, max_tokens: int, seed: int) -> Iterator[str]:
    def check(error: int | None) -> None:
        if error:
            message = Error.from_address(error).message.decode(errors="replace")
            gpt2.gpt2_free_error(c_void_p(error))
            raise RuntimeError(message)

    for function in (gpt2.gpt2_open, gpt2.gpt2_submit, gpt2.gpt2_next_event):
        function.restype = c_void_p

    engine = c_void_p()
    check(gpt2.gpt2_open(model.encode(), None, byref(engine)))
    try:
        request = Request()
        gpt2.gpt2_init_request(byref(request), c_size_t(sizeof(request)))
        request.prompt, request.max_tokens, request.seed = prompt.encode(), max_tokens, seed
        check(gpt2.gpt2_submit(engine, byref(request), None))

        while not gpt2.gpt2_idle(engine):
            gpt2.gpt2_step_until_event(engine)
            while address := gpt2.gpt2_next_event(engine):
                event = Event.from_address(address)
                if event.error:
                    raise RuntimeError(event.error.contents.message.decode())
                yield string_at(event.text, event.text_size).decode()
    finally:
        gpt2.gpt2_close(engine)


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    try:
        for text in stream(CDLL(sys.argv[1]), sys.argv[2], sys.argv[3], max_tokens=40, seed=7):
            print(text, end="", flush=True)
        print()
    except (OSError, RuntimeError) as error:
        sys.exit(f"error: {error}")
