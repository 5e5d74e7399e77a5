"""What goes wrong, as exceptions, and what the library has to say, as warnings and a log."""

import logging
import sys
import warnings
from types import FrameType
from typing import Any

from . import _core

logger = logging.getLogger("libgpt2")


class Error(Exception):
    """The base of the package's errors. Its message gives the cause and the next step."""

    code = "internal"
    """The library's name for the cause, as in `gpt2::ErrorCode`."""
    index: int | None = None
    """Which item of a call failed."""
    finished: list[Any] | None = None
    """The results that `generate` or `score` had by then, each with its own `index`.

    Any other exception that ends such a call gets this attribute too, Ctrl-C's included.
    """


class InputError(Error, ValueError):
    """An option or a request is wrong."""

    code = "invalid_input"


class ModelError(Error, OSError):
    """The model cannot be found, read or run."""

    code = "bad_model"


class OutOfMemoryError(Error, MemoryError):
    """The work does not fit the budget or the machine."""

    code = "out_of_memory"


class DeviceError(Error, RuntimeError):
    """The device asked for is unusable, or failed."""

    code = "device"


class Notice(UserWarning):
    """The work goes on, but perhaps not as you meant."""


def error_for(code: str, message: str) -> Error:
    """The native module makes its exceptions with this."""
    kinds = {kind.code: kind for kind in (InputError, ModelError, OutOfMemoryError, DeviceError)}
    kinds.update(no_vocabulary=ModelError, no_base=ModelError)
    error = kinds.get(code, Error)(message)
    error.code = code
    return error


def warn(message: str) -> None:
    """Warns at the caller's own line, where Python shows each message once."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_globals.get("__package__") == __package__:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, Notice, stacklevel=level)


def pass_on_log() -> None:
    """Reports what the library has logged on this thread."""
    for level, message in _core.take_log():
        (logger.debug, logger.info, warn)[level](message)
