"""tiktoken, on the model's own vocabulary files."""

import os
import timeit
from functools import partial
from importlib.metadata import version
from pathlib import Path

import tiktoken
from tiktoken.load import data_gym_to_mergeable_bpe_ranks
from tiktoken_ext.openai_public import r50k_pat_str

VERSION = version("tiktoken")


def tokenize(folder: Path, file: Path, tries: int) -> tuple[list[int], float]:
    """The ids, and the least seconds that either of its two calls took."""
    # Otherwise it keeps copies of the files.
    os.environ["TIKTOKEN_CACHE_DIR"] = ""
    ranks = data_gym_to_mergeable_bpe_ranks(str(folder / "merges.txt"), str(folder / "vocab.json"))
    encoding = tiktoken.Encoding(
        "gpt2", pat_str=r50k_pat_str, mergeable_ranks=ranks, special_tokens={}
    )
    text = file.read_bytes().decode()
    calls = (encoding.encode_ordinary, partial(encoding.encode_to_numpy, disallowed_special=()))
    seconds = min(min(timeit.repeat(partial(call, text), number=1, repeat=tries)) for call in calls)
    return encoding.encode_ordinary(text), seconds
