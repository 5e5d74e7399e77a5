"""What `generate`, `stream` and `score` take, and how it becomes the library's requests."""

from __future__ import annotations

import json
import numbers
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypedDict

import numpy as np
from numpy.typing import NDArray

from ._errors import InputError

if TYPE_CHECKING:
    from ._model import Tokenizer

Item = str | Sequence[int] | NDArray[np.integer[Any]] | Mapping[str, Any]
"""A text, its tokens, or a dictionary with either and with controls of its own."""

LISTS = ("tokens", "resume", "stop", "ban", "choices", "hidden_layers", "word_list")


class Controls(TypedDict, total=False):
    """The keyword arguments of `generate` and `stream`. None stands for the default."""

    max_tokens: int | None
    """128 by default."""
    min_tokens: int | None
    """So many tokens come before an end token, a sentence or a word may end the text."""
    seed: int | None
    """Without one, each result reports the one chosen."""
    temperature: float | None
    """0.8 by default. 0 is greedy."""
    top_k: int | None
    """40 by default. 0 is off."""
    top_p: float | None
    min_p: float | None
    repetition_penalty: float | None
    no_repeat_ngram: int | None
    logit_bias: Mapping[int, float] | None
    """Added to tokens' logits. Minus infinity rules a token out."""
    stop: str | Iterable[str] | None
    """The text ends before the first of these."""
    ban: str | Iterable[str] | None
    """Whole words or phrases, in any case, that never come."""
    end_at_sentence: bool | None
    end_at_word: bool | None
    ignore_eos: bool | None
    heal: bool | None
    """Lets the model finish the prompt's last word."""
    distinct: bool | None
    """Samples differ in their first word."""
    first_sample: int | None
    """Samples are numbered from here, so that one of several can be replayed."""
    keep: int | None
    """Leading tokens that stay in view when the text outgrows the context."""
    special_tokens: bool | None
    """False reads <|endoftext|> in the prompt as plain text."""
    logprobs: int | None
    """Reports each token's log-probability, and so many of the likeliest tokens."""
    choices: Iterable[str] | None
    """The text is exactly one of these, drawn by its whole probability."""
    regex: str | re.Pattern[str] | None
    """The whole text matches this pattern."""
    json_schema: Mapping[str, Any] | str | bool | None
    """The text is JSON that is valid for this schema."""
    grammar: str | None
    """The text derives from these GBNF rules."""
    resume: Iterable[int] | None
    """The tokens that this same request has already given."""
    priority: int | None
    """Higher goes first, among the calls that share an engine."""
    on_logits: Callable[[NDArray[np.int32], NDArray[np.float32]], object] | None
    """Gets the tokens in view and the logits, and changes those in place or returns new ones."""


class ScoreControls(TypedDict, total=False):
    """The keyword arguments of `score`. None stands for the default."""

    bos: bool | None
    """Puts <|endoftext|> first, so that the first token has a score."""
    context: str | None
    """Comes before the text, and is not scored."""
    entropy: bool | None
    """Fills `Scores.entropies`."""
    hidden_layers: int | Iterable[int] | None
    """Fills `Scores.hidden`. As in transformers, 0 is the embedding and -1 the last layer."""
    logprobs: bool | None
    """False scores nothing, and skips the layers after the deepest of `hidden_layers`."""
    words: bool | None
    """False leaves `Scores.words` empty."""
    word_boundary_correction: bool | None
    """Pimentel and Meister's (2024)."""
    split_punctuation: bool | None
    """Punctuation before and after a word is a word of its own."""
    word_separator: str | None
    """Joins the words of an item's "word_list". A space by default."""
    stride: int | None
    """How far the windows of a long text lie apart. The default is half a context."""
    special_tokens: bool | None
    """False reads <|endoftext|> as plain text."""
    priority: int | None
    """Higher goes first, among the calls that share an engine."""
    on_logits: Callable[[int, NDArray[np.float32]], object] | None
    """Gets each position and the logits that follow it, for a text within one context."""


def plain(value: Any) -> Any:
    """An array, a tensor or a Series as a list."""
    return value.tolist() if hasattr(value, "tolist") else value


def is_tokens(value: object) -> bool:
    return isinstance(value, list | tuple | range) and all(
        isinstance(token, numbers.Integral) for token in value[:1]
    )


def items_of(given: Any) -> tuple[Iterable[Any], bool]:
    """The items, and whether `given` is one item rather than any number of them."""
    if hasattr(given, "columns"):
        raise TypeError("give a column of the table, or its rows as to_dict('records')")
    given = plain(given)
    single = not isinstance(given, Iterable) or isinstance(given, str | bytes | bytearray | Mapping)
    if single or (is_tokens(given) and len(given) > 0):
        return [given], True
    return given, False


def tidy(controls: Mapping[str, Any]) -> dict[str, Any]:
    """Reads each iterable into a list, since every item of a call needs it."""
    fields = {name: plain(value) for name, value in controls.items() if value is not None}
    for name in fields.keys() & LISTS:
        value = fields[name]
        many = isinstance(value, Iterable) and not isinstance(value, str | bytes)
        fields[name] = list(value) if many else [value]
    if isinstance(fields.get("logit_bias"), Mapping):
        fields["logit_bias"] = list(fields["logit_bias"].items())
    return fields


def fields_for(item: Any, controls: dict[str, Any], text_field: str) -> dict[str, Any]:
    item = plain(item)
    if isinstance(item, str):
        return {**controls, text_field: item}
    if is_tokens(item):
        return {**controls, "tokens": item}
    if isinstance(item, Mapping):
        return {**controls, **tidy(item)}
    raise TypeError(f"an item must be a string, a list of tokens or a dictionary, not {item!r:.60}")


def request_for(item: Any, controls: dict[str, Any], tokenizer: Tokenizer) -> dict[str, Any]:
    fields = fields_for(item, controls, "prompt")
    if fields.get("choices") == []:
        raise InputError("`choices` is empty; give at least one, or leave it out")
    kinds = [kind for kind in ("regex", "json_schema", "grammar") if kind in fields]
    if len(kinds) > 1:
        raise InputError(f"give `{kinds[0]}` or `{kinds[1]}`, not both")
    for kind in kinds:
        fields["constraint"] = tokenizer._compile(kind, text_of_rule(kind, fields.pop(kind)))
    return fields


def text_of_rule(kind: str, rule: object) -> str:
    if kind == "regex" and isinstance(rule, re.Pattern):
        if rule.flags & ~re.UNICODE:
            raise InputError("`regex` cannot have flags; spell out what they mean in the pattern")
        rule = rule.pattern
    if isinstance(rule, str):
        return rule
    if kind == "json_schema":
        return json.dumps(rule)
    raise TypeError(f"`{kind}` must be a string, not {rule!r:.60}")


def score_request_for(item: Any, controls: dict[str, Any]) -> dict[str, Any]:
    fields = {"words": True, **fields_for(item, controls, "text")}
    given = fields.keys() & {"text", "continuation", "tokens", "word_list"}
    if len(given) != 1:
        raise InputError("an item needs one of `text`, `continuation`, `tokens` and `word_list`")
    if ("continuation" in given or "context" in fields) and not fields.get("context"):
        # The start token stands for an empty context, so that the first token has a score.
        fields.setdefault("bos", True)
    if "continuation" in given:
        fields["text"] = fields.pop("continuation")
    return fields
