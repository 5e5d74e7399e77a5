"""GPT-2 inside your program: text, surprisal, entropy and hidden states.

>>> import libgpt2
>>> engine = libgpt2.Engine("gpt2")
>>> engine.generate("The old map", seed=3, max_tokens=20).text
>>> engine.score("The cat sat.", bos=True).words
"""

from ._core import numerics_version
from ._core import version as __version__
from ._engine import Engine
from ._errors import DeviceError, Error, InputError, ModelError, Notice, OutOfMemoryError
from ._model import Model, ModelShape, Options, Plan, Tokenizer, plan
from ._requests import Controls, ScoreControls
from ._results import Event, Generation, ScoreList, Scores, Word

__all__ = [
    "Controls",
    "DeviceError",
    "Engine",
    "Error",
    "Event",
    "Generation",
    "InputError",
    "Model",
    "ModelError",
    "ModelShape",
    "Notice",
    "Options",
    "OutOfMemoryError",
    "Plan",
    "ScoreControls",
    "ScoreList",
    "Scores",
    "Tokenizer",
    "Word",
    "__version__",
    "numerics_version",
    "plan",
]
