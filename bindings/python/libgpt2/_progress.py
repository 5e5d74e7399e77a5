"""A progress bar that appears only once the work has proved long."""

import sys
import time
from typing import Any

SECONDS_BEFORE_A_BAR = 2.0


def is_watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


class Progress:
    """`wanted` is True for a bar at once, False for none, and None for one on long work."""

    def __init__(self, wanted: bool | None, action: str, total: int | None, unit: str) -> None:
        self._wanted = wanted
        self._layout = {"desc": action, "total": total, "unit": unit}
        self._due = time.monotonic() + (0 if wanted else SECONDS_BEFORE_A_BAR)
        self._bar: Any = None

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def show(self, done: int) -> None:
        if self._bar is not None:
            self._bar.update(done - self._bar.n)
        elif self._wanted is not False and time.monotonic() >= self._due:
            if self._wanted or is_watched():
                from tqdm.auto import tqdm

                # With miniters=0, the clock goes on while one long text is worked on. tqdm's
                # smoothed rate would leave that time out, so the rate is the plain average.
                self._bar = tqdm(initial=done, miniters=0, smoothing=0, **self._layout)
            else:
                self._wanted = False
