"""A model for lm-evaluation-harness. It needs the extra: pip install "libgpt2[lm-eval]".

Importing this module registers the model "libgpt2". Running it is the harness's own command line:

    python -m libgpt2.lm_eval --model libgpt2 --model_args pretrained=gpt2 --device cpu ...
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from lm_eval.api.model import TemplateLM
from lm_eval.api.registry import register_model
from lm_eval.models.utils import normalize_gen_kwargs
from lm_eval.utils import get_rolling_token_windows, make_disjoint_window

from . import Engine, InputError

# The request's two texts, if it has any, then the context's tokens and the continuation's.
Pair = tuple[tuple[str, str] | None, list[int], list[int]]


class GPT2LM(TemplateLM):  # type: ignore[misc]
    """Cuts, scores and generates as the harness's own model "hf" does.

    `pretrained` is an `Engine`, or what `Engine` takes, with `options`. As in "hf", `max_length`
    is the context.
    """

    def __init__(
        self,
        pretrained: Any = "gpt2",
        *,
        batch_size: int | str | None = None,
        max_batch_size: int | None = None,
        max_length: int | None = None,
        **options: Any,
    ) -> None:
        super().__init__()
        if isinstance(pretrained, Engine):
            self.engine = pretrained
            return
        automatic = batch_size is None or str(batch_size).startswith("auto")
        options["batch_size"] = max_batch_size if automatic else int(str(batch_size))
        options.setdefault("context", max_length)
        self.engine = Engine(pretrained, **options)

    @property
    def max_length(self) -> int:
        return self.engine.plan.context

    @property
    def eot_token_id(self) -> int:
        if not (ends := self.engine.tokenizer.end_tokens):
            raise InputError("the harness needs an end-of-text token, and this vocabulary has none")
        return ends[0]

    @property
    def prefix_token_id(self) -> int:
        start = self.engine.tokenizer.start_token
        return self.eot_token_id if start is None else start

    def tok_encode(self, string: str, add_special_tokens: bool | None = None) -> list[int]:
        return self.engine.tokenizer.encode(string, whole_text=bool(add_special_tokens))

    def _item_for(self, pair: Pair) -> dict[str, Any]:
        texts, before, after = pair
        if len(after) > self.max_length:
            raise InputError(f"a continuation has {len(after)} tokens, more than the context")
        context = texts[0].rstrip() if texts else ""
        fits = len(before) + len(after) <= self.max_length + 1
        # A context that is given as text is not scored, and is computed once for all its endings.
        if fits and context and after and self.tok_encode(context, True) == before:
            return {"context": context, "tokens": after}
        return {"tokens": (before + after)[-self.max_length - 1 :]}

    def _loglikelihood_tokens(
        self, requests: Sequence[Pair], disable_tqdm: bool = False
    ) -> list[tuple[float, bool]]:
        scored = self.engine.score(
            [self._item_for(pair) for pair in requests],
            stride=self.max_length,
            words=False,
            progress=not disable_tqdm,
        )
        results = []
        for (texts, _, after), scores in zip(requests, scored, strict=True):
            first = len(scores.tokens) - len(after)
            results.append((math.fsum(scores.logprobs[first:]), all(scores.ranks[first:] == 1)))
            if texts:
                self.cache_hook.add_partial("loglikelihood", texts, results[-1])
        return results

    def loglikelihood_rolling(
        self, requests: Sequence[Any], disable_tqdm: bool = False
    ) -> list[float]:
        owners, pairs = [], list[Pair]()
        for number, request in enumerate(requests):
            tokens = self.tok_encode(request.args[0])
            for window in get_rolling_token_windows(
                tokens, self.prefix_token_id, self.max_length, 1
            ):
                before, after = make_disjoint_window(window)
                owners.append(number)
                pairs.append((None, before, after))
        sums = [0.0] * len(requests)
        scored = self._loglikelihood_tokens(pairs, disable_tqdm)
        for number, (logprob, _) in zip(owners, scored, strict=True):
            sums[number] += logprob
        for request, total in zip(requests, sums, strict=True):
            self.cache_hook.add_partial("loglikelihood_rolling", request.args, total)
        return sums

    def generate_until(self, requests: Sequence[Any], disable_tqdm: bool = False) -> list[str]:
        items = []
        for context, settings in (request.args for request in requests):
            controls = dict(normalize_gen_kwargs(settings))
            length = controls.pop("max_gen_toks")
            if length >= self.max_length:
                raise InputError(f"`max_gen_toks` is {length}, which leaves no room for a prompt")
            sampled = controls.pop("do_sample", False)
            controls["temperature"] = controls.get("temperature", 1.0) if sampled else 0.0
            controls["stop"] = [stop for stop in controls.pop("until") if stop]
            tokens = self.tok_encode(context)[length - self.max_length :]
            # transformers samples from the 50 likeliest tokens unless it is told otherwise.
            items.append({"top_k": 50, **controls, "tokens": tokens, "max_tokens": length})
        texts = [result.text for result in self.engine.generate(items, progress=not disable_tqdm)]
        for request, text in zip(requests, texts, strict=True):
            self.cache_hook.add_partial("generate_until", request.args, text)
        return texts


register_model("libgpt2")(GPT2LM)

if __name__ == "__main__":
    from lm_eval.__main__ import cli_evaluate

    cli_evaluate()
