"""The engine: generating and scoring, for one item or any number."""

from __future__ import annotations

import itertools
import operator
import os
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Any, overload

from . import _core
from ._callbacks import Callback, run_callback
from ._errors import Error, InputError, pass_on_log, warn
from ._model import Model, Name, Options, Plan, Tokenizer, load, plan_from
from ._progress import Progress
from ._requests import Controls, Item, ScoreControls, items_of, request_for, score_request_for, tidy
from ._results import Event, Generation, ScoreList, Scores, generation_from, scores_from

if TYPE_CHECKING:
    from typing_extensions import Unpack

# Between steps, Python sees Ctrl-C, other threads get their turn, and a stream gets its events.
STEP_SECONDS = 0.05
STREAM_STEP_SECONDS = 0.01
# So many batches of a call's items are queued ahead. Another thread's request waits behind them.
BATCHES_AHEAD = 4

Answer = tuple[int, dict[str, Any], dict[str, Any]]
"""An item's index, its request, and the fields of one event or of its scores."""


class Engine:
    """Runs GPT-2. Any number of threads may use one engine, and their requests share its batch.

    `model` is a folder or file, "owner/name" on Hugging Face, a known name such as "gpt2" or
    "distilgpt2", or a shared `Model`. `Options` has the keyword arguments.

    The weights are held at f32 unless `precision` says otherwise, so that scores are exact.
    `precision="int8"` is the fastest and smallest, and is what the `generate` program uses.
    """

    plan: Plan
    tokenizer: Tokenizer

    def __init__(self, model: Name | Model = "gpt2", **options: Unpack[Options]) -> None:
        native = load(_core.Engine.open, model, options)
        self._native: _core.Engine | None = native
        self._process = os.getpid()
        self._chose_precision = options.get("precision") is not None
        self.plan = plan_from(native.plan())
        if isinstance(model, Model):
            self._chose_precision |= model._chose_precision
            self.tokenizer = model.tokenizer
        else:
            self.tokenizer = Tokenizer._around(native.tokenizer())

    def close(self) -> None:
        """Frees the memory and threads, as soon as the calls under way have ended."""
        self._native = None

    def __enter__(self) -> Engine:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<libgpt2.Engine at {self.plan.precision} on {self.plan.device}>"

    @overload
    def generate(
        self,
        prompt: str | Sequence[int] | Mapping[str, Any] = "",
        *,
        samples: None = None,
        progress: bool | None = None,
        **controls: Unpack[Controls],
    ) -> Generation: ...

    @overload
    def generate(
        self,
        prompt: Item | Iterable[Item] = "",
        *,
        samples: int | None = None,
        progress: bool | None = None,
        **controls: Unpack[Controls],
    ) -> list[Generation]: ...

    def generate(
        self,
        prompt: Item | Iterable[Item] = "",
        *,
        samples: int | None = None,
        progress: bool | None = None,
        **controls: Unpack[Controls],
    ) -> Generation | list[Generation]:
        """Continues a prompt, or each of an iterable of prompts. `Controls` has the controls.

        A prompt is a string, a list of tokens, or a dictionary with "prompt" or "tokens" and
        controls of its own. One prompt gives one `Generation`. With an iterable or with `samples`,
        the result is a list, in the order of prompts and then of samples.
        """
        items, single = items_of(prompt)
        if samples is not None or (isinstance(prompt, Mapping) and prompt.get("samples")):
            single = False
        total = operator.length_hint(items) * (samples if isinstance(samples, int) else 1)
        unfinished: defaultdict[tuple[int, int], list[Event]] = defaultdict(list)
        results: list[Generation] = []
        with (
            in_order_even_on_error(results),
            Progress(progress, "generating", total or None, " samples") as bar,
            closing(self._generate(items, samples, controls, STEP_SECONDS)) as steps,
        ):
            for answers in steps:
                for index, request, fields in answers:
                    event = Event(index=index, **fields)
                    unfinished[index, event.sample].append(event)
                    if event.finish:
                        events = unfinished.pop((index, event.sample))
                        results.append(generation_from(events, "logprobs" in request))
                bar.show(len(results))
        return results[0] if single else results

    def stream(
        self,
        prompt: Item | Iterable[Item] = "",
        *,
        samples: int | None = None,
        **controls: Unpack[Controls],
    ) -> Generator[Event, None, None]:
        """Takes what `generate` does, and gives each `Event` as it comes.

        The events of several prompts and samples are mixed: see `Event.index` and `Event.sample`.
        Closing or dropping the stream cancels what is left of it.
        """
        items, _ = items_of(prompt)
        with closing(self._generate(items, samples, controls, STREAM_STEP_SECONDS)) as steps:
            for index, _request, fields in itertools.chain.from_iterable(steps):
                yield Event(index=index, **fields)

    @overload
    def score(  # type: ignore[overload-overlap]
        self,
        text: str | Sequence[int] | Mapping[str, Any],
        *,
        progress: bool | None = None,
        **controls: Unpack[ScoreControls],
    ) -> Scores: ...

    @overload
    def score(
        self,
        text: Iterable[Item],
        *,
        progress: bool | None = None,
        **controls: Unpack[ScoreControls],
    ) -> ScoreList: ...

    def score(
        self,
        text: Item | Iterable[Item],
        *,
        progress: bool | None = None,
        **controls: Unpack[ScoreControls],
    ) -> Scores | ScoreList:
        """Scores a text of any length, or each of an iterable. `ScoreControls` has the controls.

        A text is a string, a list of tokens, or a dictionary with "text", "continuation", "tokens"
        or "word_list" and controls of its own. One text gives `Scores`, and an iterable a list.
        """
        if self.plan.precision != "f32" and not self._chose_precision:
            warn(
                f"scoring at {self.plan.precision}, which the converted file holds; for exact "
                "scores, use the original model or convert it at f32"
            )
        items, single = items_of(text)
        shared = tidy(controls)
        steps = self._run(
            items,
            lambda item: score_request_for(item, shared),
            _core.Call.add_score_request,
            STEP_SECONDS,
        )
        results = ScoreList()
        total = operator.length_hint(items) or None
        with (
            in_order_even_on_error(results),
            Progress(progress, "scoring", total, " texts") as bar,
            closing(steps),
        ):
            for answers in steps:
                results += (
                    scores_from(index, fields, request) for index, request, fields in answers
                )
                bar.show(len(results))
        return results[0] if single else results

    def _generate(
        self, items: Iterable[Any], samples: int | None, controls: Controls, seconds: float
    ) -> Generator[list[Answer], None, None]:
        shared = tidy({**controls, "samples": samples})
        return self._run(
            items,
            lambda item: request_for(item, shared, self.tokenizer),
            _core.Call.add_request,
            seconds,
        )

    def _run(
        self,
        items: Iterable[Any],
        request_of: Callable[[Any], dict[str, Any]],
        add: Callable[[_core.Call, int, dict[str, Any], int | None], None],
        seconds: float,
    ) -> Generator[list[Answer], None, None]:
        """Feeds the engine as it makes room, and gives the answers of each step."""
        if self._native is None:
            raise InputError("the engine is closed; open another")
        if os.getpid() != self._process:
            raise InputError("an engine's threads do not survive a fork; open one in this process")
        call = _core.Call(self._native)
        waiting = enumerate(items)
        running: dict[int, tuple[dict[str, Any], Callback | None]] = {}
        try:
            while True:
                room = BATCHES_AHEAD * self.plan.batch_size - len(running)
                for index, item in itertools.islice(waiting, room):
                    try:
                        request = request_of(item)
                        function = request.pop("on_logits", None)
                        callback = None if function is None else Callback(function)
                        add(call, index, request, callback.key if callback else None)
                    except (Error, TypeError) as error:
                        raise blame(error, index) from None
                    running[index] = request, callback
                if not running:
                    return
                answers, failure = [], None
                for index, has_ended, answer in call.advance(seconds, run_callback):
                    request, callback = running.pop(index) if has_ended else running[index]
                    if isinstance(answer, dict):
                        answers.append((index, request, answer))
                    elif failure is None:
                        failure = blame((callback and callback.raised) or answer, index)
                pass_on_log()
                yield answers
                if failure is not None:
                    raise failure
        finally:
            # This cancels what is left. A traceback keeps the frame, and must not keep the call.
            del call


def blame(error: Exception, index: int) -> Exception:
    """Says which item failed."""
    if isinstance(error, Error):
        error.index = index
    if index > 0 and (isinstance(error, Error) or type(error) is TypeError):
        error.args = (f"item {index}: {error}",)
    return error


@contextmanager
def in_order_even_on_error(results: list[Any]) -> Iterator[None]:
    """Sorts the results at the end, and hands them to any exception as `finished`."""
    try:
        yield
    except BaseException as error:
        vars(error)["finished"] = results
        raise
    finally:
        results.sort(key=lambda result: (result.index, getattr(result, "sample", 0)))
