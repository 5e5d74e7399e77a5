"""What an engine gives back. All of it is plain data, which outlives the engine and pickles."""

from __future__ import annotations

import codecs
import functools
import html
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

Finish = Literal["length", "eos", "stop"]

BITS_OF_FULL_SHADE = 20
MOST_TEXTS_SHOWN = 50
MOST_TOKENS_SHOWN = 5000


@dataclass(frozen=True, kw_only=True, eq=False)
class Event:
    """One step of a stream."""

    text: str
    """New text: whole characters, and no part of a stop string. Often empty."""
    token: int | None
    finish: Finish | None = None
    """Set on the last event of each sample."""
    index: int
    """Which of the call's prompts it belongs to."""
    sample: int
    seed: int
    prompt_tokens: int
    truncated_tokens: int
    reused_tokens: int
    healed_tokens: int
    logprob: float | None = None
    """With `logprobs`, as is the next: from the model's own distribution, before any control."""
    top_logprobs: list[tuple[int, float]] | None = None
    choice: int | None = None
    """With `choices`, as is the next: on a sample's last event."""
    choice_logprobs: NDArray[np.float32] | None = None


@dataclass(frozen=True, kw_only=True, eq=False)
class Generation:
    """One sample. `str` gives its text."""

    text: str
    """The continuation alone, as are the tokens."""
    tokens: list[int]
    finish: Finish
    index: int
    """Which of the call's prompts it continues."""
    sample: int
    seed: int
    """Gives the same text again."""
    prompt_tokens: int
    truncated_tokens: int
    """Prompt tokens that did not fit the context."""
    reused_tokens: int
    """Prompt tokens that were already computed."""
    healed_tokens: int
    logprobs: NDArray[np.float32] | None
    """With `logprobs`: one for each token."""
    top_logprobs: list[list[tuple[int, float]]] | None
    """With `logprobs`: the likeliest tokens at each step, and their log-probabilities."""
    choice: int | None
    """With `choices`: which was drawn."""
    choice_logprobs: NDArray[np.float32] | None
    """With `choices`: the log-probability of each, before the temperature."""

    def __str__(self) -> str:
        return self.text


def generation_from(events: Sequence[Event], with_logprobs: bool) -> Generation:
    drawn = [event for event in events if event.token is not None]
    shared = vars(events[-1]).keys() & Generation.__dataclass_fields__.keys()
    fields = {name: getattr(events[-1], name) for name in shared}
    fields.update(
        text="".join(event.text for event in events),
        tokens=[event.token for event in drawn],
        logprobs=np.array([event.logprob for event in drawn], np.float32)
        if with_logprobs
        else None,
        top_logprobs=[event.top_logprobs for event in drawn] if with_logprobs else None,
    )
    return Generation(**fields)


class Word(NamedTuple):
    """A row of a word table. `pandas.DataFrame` takes a list of these as it is."""

    text_index: int
    word_number: int
    """From 1."""
    word: str
    tokens: int
    surprisal_bits: float
    """NaN if one of its tokens has no score."""
    entropy_bits: float
    """With `entropy`: its first token's, which is how uncertain the model was before the word."""
    first_token: int
    """Where its tokens start in the arrays of its `Scores`."""
    list_index: int | None
    """With "word_list": the entry that it is, or is part of."""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Scores:
    """A scored text. The arrays have a row for each token. A notebook shades it by surprisal."""

    index: int
    """Which of the call's texts it is."""
    tokens: NDArray[np.int32]
    """<|endoftext|> with `bos`, then the context's, then the text's."""
    logprobs: NDArray[np.float32]
    """Natural logs. NaN where a token has no score."""
    ranks: NDArray[np.int32]
    """1 is the likeliest token. 0 where there is no score."""
    entropies: NDArray[np.float32] | None
    """With `entropy`: in bits, of the distribution that each token was drawn from."""
    hidden: dict[int, NDArray[np.float32]]
    """For each of `hidden_layers`, by the number given: [tokens, width]."""
    logprob: float
    """The sum over the scored tokens."""
    scored: int
    perplexity: float
    greedy: bool
    """Whether every scored token has rank 1."""
    offsets: NDArray[np.int64]
    """Token i is the bytes of the text, in UTF-8, from offset i up to offset i + 1."""
    _bytes: bytes
    _words: list[tuple[int, int, int, int, float]]
    _list_indices: list[int] = field(default_factory=list)

    @property
    def text(self) -> str:
        """What the tokens spell, the context included."""
        return self._bytes.decode(errors="replace")

    @property
    def surprisal_bits(self) -> NDArray[np.float32]:
        """Each token's, and NaN where it has no score."""
        return self.logprobs / np.float32(-math.log(2))

    @functools.cached_property
    def pieces(self) -> list[str]:
        """Each token's text. A character that takes several tokens goes with the last of them."""
        decode = codecs.getincrementaldecoder("utf-8")("replace").decode
        return [
            decode(self._bytes[start:end], end == len(self._bytes))
            for start, end in itertools.pairwise(self.offsets.tolist())
        ]

    @functools.cached_property
    def words(self) -> list[Word]:
        """The words between whitespace, or those of the item's "word_list"."""
        rows = []
        for number, (offset, size, first_token, tokens, bits) in enumerate(self._words):
            word = self._bytes[offset : offset + size].decode(errors="replace")
            entry = self._list_indices[number] if self._list_indices else None
            entropy = math.nan
            if self.entropies is not None and tokens > 0:
                entropy = float(self.entropies[first_token])
            rows.append(
                Word(self.index, number + 1, word, tokens, bits, entropy, first_token, entry)
            )
        return rows

    def __repr__(self) -> str:
        text = self.text if len(self.text) <= 60 else self.text[:57] + "..."
        return f"<Scores of {text!r}: logprob {self.logprob:.3f} over {self.scored} tokens>"

    def _repr_html_(self) -> str:
        spans, bits = [], 0.0
        shown = self.surprisal_bits[:MOST_TOKENS_SHOWN].tolist()
        for number, (piece, own) in enumerate(zip(self.pieces, shown, strict=False)):
            if self.offsets[number] < self.offsets[number + 1]:
                bits += own
            if piece:
                spans.append(shaded(piece, bits))
                bits = 0.0
        if len(shown) < len(self.tokens):
            spans.append(f"<i> and {len(self.tokens) - len(shown)} more tokens</i>")
        # The classes keep a notebook from reading dollar signs as mathematics.
        return (
            '<div class="tex2jax_ignore mathjax_ignore" style="white-space:pre-wrap">'
            f"{''.join(spans)}</div>"
        )


def shaded(text: str, bits: float) -> str:
    if math.isnan(bits):
        return f'<span title="no score" style="opacity:0.6">{html.escape(text)}</span>'
    colour = f"rgba(255,90,0,{0.7 * min(abs(bits) / BITS_OF_FULL_SHADE, 1):.2f})"
    return f'<span title="{bits:.2f} bits" style="background:{colour}">{html.escape(text)}</span>'


def scores_from(index: int, fields: dict[str, Any], request: dict[str, Any]) -> Scores:
    for name, private in [
        ("text", "_bytes"),
        ("words", "_words"),
        ("list_indices", "_list_indices"),
    ]:
        fields[private] = fields.pop(name)
    rows = len(fields["tokens"])
    layers = zip(request.get("hidden_layers", []), fields["hidden"], strict=True)
    fields["hidden"] = {int(n): states.reshape(rows, -1 if rows else 0) for n, states in layers}
    if not request.get("entropy"):
        fields["entropies"] = None
    return Scores(index=index, **fields)


class ScoreList(list[Scores]):
    """The scores of several texts, in the order given."""

    @property
    def words(self) -> list[Word]:
        """One table for all the texts."""
        return [word for scores in self for word in scores.words]

    def _repr_html_(self) -> str:
        rest = len(self) - MOST_TEXTS_SHOWN
        shown = "".join(scores._repr_html_() for scores in self[:MOST_TEXTS_SHOWN])
        return shown + (f"<i>and {rest} more texts</i>" if rest > 0 else "")
