"""Opening a model: its options, its memory plan and its tokenizer."""

from __future__ import annotations

import functools
import operator
import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypedDict, TypeVar

from . import _core, _hub
from ._errors import InputError, ModelError, logger, pass_on_log
from ._progress import Progress

if TYPE_CHECKING:
    from typing_extensions import Unpack

T = TypeVar("T")
Name = str | os.PathLike[str]
Precision = Literal["int8", "f16", "f32"]

# The cache is cleared as an engine opens, so a larger batch makes the first result later.
DEFAULT_BATCH_SIZE = 8
SIZE = re.compile(r"\s*(\d+\.?\d*|\.\d+)\s*(?:(%)|([kmgt])(?:i?b)?|b)?\s*", re.IGNORECASE)


class Options(TypedDict, total=False):
    """The keyword arguments of `Engine`, `Model` and `plan`. None stands for the default."""

    precision: Precision | None
    """Of the weights. The default is "f32", or what a converted file holds. "int8" is fastest."""
    device: str | None
    """"cpu" (the default), "cuda", "cuda:1" or "auto"."""
    memory: int | str | None
    """The budget: bytes, "256M", "1.5 GiB", or "80%" of what is free."""
    batch_size: int | None
    """Most samples and texts in flight, 8 by default. The others wait their turn."""
    context: int | None
    """Tokens kept for each request. The default is the model's limit."""
    threads: int | None
    """The default is the usable physical cores, up to 8."""
    cache_tokens: int | None
    """Room in the prefix cache for texts that have ended."""
    draft: bool | None
    """False computes one token in each pass. The text is the same."""
    cudnn: bool | None
    """On a GPU, prompts use cuDNN's attention."""
    tokenizer: Name | None
    """The path or name of the vocabulary, if it is not with the model."""
    base: Name | None
    """The path or name of a LoRA adapter's base, if not the one that it names."""
    models_dir: Name | None
    """Where a name is looked for before Hugging Face's cache. The default is "models"."""
    progress: bool | None
    """Whether loading shows a bar. By default it does if it is long, and someone is watching."""


@dataclass(frozen=True)
class ModelShape:
    """The sizes of a model."""

    layers: int
    heads: int
    width: int
    inner_width: int
    vocabulary: int
    positions: int


@dataclass(frozen=True)
class Plan:
    """The memory that a model or an engine takes, and the settings that it ended up with."""

    fits: bool
    refusal: str
    """Unless it fits: the numbers, and settings that would."""
    total_bytes: int
    weights_bytes: int
    kv_bytes: int
    scratch_bytes: int
    other_bytes: int
    minimum_bytes: int
    """The least budget that runs one request at the full context."""
    free_bytes: int
    host_bytes: int
    driver_bytes: int
    queue_bytes: int
    batch_size: int
    context: int
    threads: int
    cache_tokens: int
    draft: bool
    device: str
    precision: Precision
    model: ModelShape


def plan_from(fields: dict[str, Any]) -> Plan:
    return Plan(**{**fields, "model": ModelShape(**fields["model"])})


class Tokenizer:
    """Text to tokens and back. It needs no weights, and any thread may use it."""

    def __init__(
        self, model: Name = "gpt2", *, base: Name | None = None, models_dir: Name = "models"
    ) -> None:
        folder = Path(models_dir)
        path = _hub.find(model, folder, weights=False)
        try:
            native = _core.Tokenizer.open(path, find_base(path, base, folder) if base else None)
        except ModelError as error:
            if error.code == "no_base":
                native = _core.Tokenizer.open(path, find_base(path, base, folder))
            elif error.code == "no_vocabulary":
                native = _core.Tokenizer.open(find_standard_vocabulary(folder), None)
            else:
                raise
        self._native = native

    @classmethod
    def _around(cls, native: _core.Tokenizer) -> Tokenizer:
        tokenizer = cls.__new__(cls)
        tokenizer._native = native
        return tokenizer

    def encode(
        self, text: str, *, special_tokens: bool = True, whole_text: bool = True
    ) -> list[int]:
        """`special_tokens=False` reads <|endoftext|> as plain text.

        `whole_text=False` leaves out what some tokenizers put around a text, such as [CLS].
        """
        return self._native.encode(text, special_tokens, whole_text)

    def decode(self, tokens: Iterable[int], *, errors: str = "replace") -> str:
        """`errors` is as in `bytes.decode`, since a token may be part of a character."""
        return self._native.decode(list(map(operator.index, tokens))).decode(errors=errors)

    def __len__(self) -> int:
        return self._native.size()

    @property
    def start_token(self) -> int | None:
        """What a text without a prompt follows."""
        return self._native.start_token()

    @property
    def end_tokens(self) -> list[int]:
        """Any of these ends a generated text."""
        return self._native.end_tokens()

    @functools.cached_property
    def _compile(self) -> Callable[[str, str], _core.Grammar]:
        """Takes the control's name and the rule, and remembers the latest rules."""
        vocabulary = _core.Vocabulary.prepare(self._native)
        return functools.lru_cache(32)(lambda kind, rule: getattr(vocabulary, kind)(rule))


class Model:
    """Weights and a tokenizer, loaded once for any number of engines: `Engine(model)`.

    It takes what `Engine` does, and `memory` bounds the model alone.
    """

    plan: Plan
    tokenizer: Tokenizer

    def __init__(self, model: Name = "gpt2", **options: Unpack[Options]) -> None:
        if isinstance(model, Model):
            raise TypeError("the model is open already; give it to Engine")
        self._native = load(_core.Model.open, model, options)
        self._chose_precision = options.get("precision") is not None
        self.plan = plan_from(self._native.plan())
        self.tokenizer = Tokenizer._around(self._native.tokenizer())

    def __repr__(self) -> str:
        return f"<libgpt2.Model at {self.plan.precision} on {self.plan.device}>"


def plan(model: Name | Model = "gpt2", **options: Unpack[Options]) -> Plan:
    """What `Engine` would take, from the model's headers alone. See `Plan.fits`."""
    return plan_from(with_settings(_core.plan, model, options))


def load(opener: Callable[..., T], model: Name | Model, options: Options) -> T:
    def open_with(source: _core.Model | Path, fields: dict[str, Any]) -> T:
        with Progress(options.get("progress"), "loading", 100, "%") as progress:
            opened = opener(source, fields, lambda done: progress.show(int(done * 100)))
            progress.show(100)
        return opened

    try:
        return with_settings(open_with, model, options)
    finally:
        pass_on_log()


def with_settings(
    work: Callable[[_core.Model | Path, dict[str, Any]], T], model: Name | Model, options: Options
) -> T:
    """Calls `work` with the model's path, and with the options as the library takes them."""
    fields: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    fields.pop("progress", None)
    models_dir = Path(fields.pop("models_dir", "models"))
    fields.setdefault("batch_size", DEFAULT_BATCH_SIZE)
    if card := re.fullmatch(r"cuda:(\d+)", str(fields.get("device"))):
        fields.update(device="cuda", gpu=int(card[1]))
    memory = fields.pop("memory") if isinstance(fields.get("memory"), str) else None
    size = SIZE.fullmatch(memory or "")
    if memory is not None and (not size or not 0 < float(size[1]) <= (100 if size[2] else 2**63)):
        raise InputError(f"`memory` is {memory!r}; give a size such as '256M', '1.5G' or '80%'")

    source: _core.Model | Path
    if isinstance(model, Model):
        source = model._native
    else:
        source = _hub.find(model, models_dir)
        fields["base"] = find_base(source, fields.get("base"), models_dir)
        fields.setdefault("precision", _core.converted_precision(source) or "f32")
    if "tokenizer" in fields:
        fields["tokenizer"] = _hub.find(fields["tokenizer"], models_dir, weights=False)

    def attempt() -> T:
        if not size:
            return work(source, fields)
        if size[2]:
            unit = _core.plan(source, fields)["free_bytes"] / 100
        else:
            unit = 1024 ** " kmgt".index((size[3] or " ").lower())
        # 0 would mean no budget.
        return work(source, {**fields, "memory": max(1, int(float(size[1]) * unit))})

    try:
        return attempt()
    except ModelError as error:
        if error.code != "no_vocabulary" or "tokenizer" in fields:
            raise
    fields["tokenizer"] = find_standard_vocabulary(models_dir)
    return attempt()


def find_base(model: Path, base: Name | None, models_dir: Path) -> Path | None:
    if base is not None:
        return _hub.find(base, models_dir)
    if (named := _core.adapter_base(model)) is None:
        return None
    try:
        return _hub.find(named, models_dir)
    except ModelError as error:
        message = f"{model} is an adapter for '{named}'; `base` names another base\n  {error}"
        raise ModelError(message) from error


def find_standard_vocabulary(models_dir: Path) -> Path:
    logger.info("the model has no vocabulary files; using GPT-2's own, from %s", _hub.GPT2)
    return _hub.find_repository(_hub.GPT2, models_dir, weights=False)
