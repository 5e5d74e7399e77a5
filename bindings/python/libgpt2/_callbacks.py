"""A request's `on_logits`, which the thread that steps the engine runs for any call."""

import itertools
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

keys = itertools.count()


class Callback:
    """The native module holds only the key, so a stream in a reference cycle can be collected."""

    def __init__(self, function: Callable[[Any, NDArray[np.float32]], Any]) -> None:
        self.function = function
        self.raised: Exception | None = None
        self.key = next(keys)
        in_use[self.key] = self


in_use: weakref.WeakValueDictionary[int, Callback] = weakref.WeakValueDictionary()


def run_callback(key: int, place: int | NDArray[np.int32], logits: NDArray[np.float32]) -> bool:
    """`place` is a scored position, or the tokens in view. False ends the sample.

    A failure is kept for the callback's own call. Ctrl-C passes through, to this thread's.
    """
    if (callback := in_use.get(key)) is None:
        return True  # Its call has ended, and the engine has not yet seen the cancellation.
    try:
        returned = callback.function(place, logits)
        if returned is not None and not isinstance(place, int):
            logits[...] = returned
    except Exception as error:
        callback.raised = error
        return False
    return True
