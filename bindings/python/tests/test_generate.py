import itertools
import json
import math
import re

import libgpt2
import numpy as np
import pandas as pd
import pytest

SHORT = {"seed": 3, "max_tokens": 8, "ignore_eos": True}


def test_greedy_takes_the_token_that_transformers_finds_likeliest(fixtures):
    folder = fixtures / "safetensors_f16"
    logits = np.loadtxt(folder / "logits.txt")[-1]
    result = libgpt2.Engine(folder).generate(
        [26, 7, 4, 11, 0, 14], temperature=0, max_tokens=1, ignore_eos=True, logprobs=3
    )
    assert result.tokens == [logits.argmax()]
    assert [token for token, _ in result.top_logprobs[0]] == list(np.argsort(-logits)[:3])
    assert result.logprobs[0] == pytest.approx(logits.max() - np.logaddexp.reduce(logits), abs=1e-4)


def test_a_stream_spells_what_generate_gives(engine):
    result = engine.generate("Café", **SHORT)
    events = list(engine.stream("Café", **SHORT))
    assert "".join(event.text for event in events) == result.text == str(result)
    assert [event.finish for event in events] == [None] * (len(events) - 1) + ["length"]
    assert (len(result.tokens), result.seed, result.logprobs) == (8, 3, None)


def test_the_reported_seed_gives_the_text_again(engine):
    first = engine.generate("a", max_tokens=8)
    assert engine.generate("a", max_tokens=8, seed=first.seed).tokens == first.tokens


@pytest.mark.parametrize("kind", [list, tuple, iter, np.array, pd.Series])
def test_any_iterable_gives_a_list_in_its_order(engine, kind):
    prompts = ["a" * length for length in range(40, 0, -1)]
    alone = [engine.generate(prompt, **SHORT).tokens for prompt in prompts]
    results = engine.generate(kind(prompts), **SHORT)
    assert [result.tokens for result in results] == alone
    assert [result.index for result in results] == list(range(40))


def test_tokens_are_one_prompt_and_no_prompts_give_no_results(engine):
    tokens = engine.tokenizer.encode("hello")
    expected = engine.generate("hello", **SHORT).tokens
    assert engine.generate(tokens, **SHORT).tokens == expected
    assert engine.generate(np.array(tokens), **SHORT).tokens == expected
    assert engine.generate(np.array([tokens] * 2), **SHORT)[1].tokens == expected
    assert engine.generate([]) == []


def test_samples_are_listed_by_prompt_and_one_can_be_replayed(engine):
    results = engine.generate(["a", "b"], samples=3, **SHORT)
    assert [(r.index, r.sample) for r in results] == list(itertools.product(range(2), range(3)))
    (replayed,) = engine.generate("b", samples=1, first_sample=2, **SHORT)
    assert replayed.tokens == results[5].tokens != results[4].tokens


def test_an_items_own_controls_win(engine):
    results = engine.generate([{"prompt": "a", "max_tokens": 2}, "a"], **SHORT)
    assert results[0].tokens == results[1].tokens[:2]


def test_a_generator_as_a_control_holds_for_every_prompt(engine):
    results = engine.generate(["a", "b"], choices=(word for word in [" yes", " no"]))
    assert [result.text for result in results] == [[" yes", " no"][r.choice] for r in results]
    assert results[1].choice_logprobs.shape == (2,)


def test_a_stop_string_is_one_string_and_not_its_letters(engine):
    only_a = {"logit_bias": {engine.tokenizer.encode("a")[0]: 1e4}, **SHORT}
    assert engine.generate("x", stop="ab", **only_a).text == "a" * 8
    assert engine.generate("x", stop="aa", **only_a).finish == "stop"


def test_texts_fit_patterns_schemas_and_grammars(engine):
    assert re.fullmatch(r"\d{4}", engine.generate("a", regex=re.compile(r"\d{4}")).text)
    schema = {"type": "object", "properties": {"n": {"enum": [1, 2]}}, "required": ["n"]}
    schema["additionalProperties"] = False
    assert json.loads(engine.generate("a", json_schema=schema).text) in ({"n": 1}, {"n": 2})
    assert engine.generate("a", grammar='root ::= "x" | "y"').text in ("x", "y")


def test_logits_can_be_biased_changed_or_replaced(engine):
    def in_place(_, logits):
        logits[70] = 1e4

    assert engine.generate("a", logit_bias={65: 1e4}, **SHORT).tokens == [65] * 8
    assert engine.generate("a", on_logits=in_place, **SHORT).tokens == [70] * 8
    only_last = lambda seen, _: np.where(np.arange(300) == seen[-1], 0, -math.inf)  # noqa: E731
    assert engine.generate([9], on_logits=only_last, **SHORT).tokens == [9] * 8


def test_a_callbacks_exception_reaches_the_caller(engine):
    with pytest.raises(ZeroDivisionError):
        engine.generate("a", on_logits=lambda *_: 1 / 0)
    with pytest.raises(libgpt2.Error, match="callback cannot use the engine"):
        engine.generate("a", on_logits=lambda *_: engine.score("b"))
    assert len(engine.generate("a", **SHORT).tokens) == 8


def test_every_documented_control_reaches_the_library_and_none_is_hidden(engine):
    def taken(work):
        with pytest.raises(TypeError, match="no argument 'nonsense'") as caught:
            work("a", nonsense=1)
        return set(str(caught.value).partition("takes ")[2].split(", "))

    assert taken(engine.generate) ^ libgpt2.Controls.__annotations__.keys() == {
        *("prompt", "tokens", "samples", "constraint"),
        *("regex", "json_schema", "grammar", "on_logits"),
    }
    assert taken(engine.score) ^ libgpt2.ScoreControls.__annotations__.keys() == {
        *("text", "tokens", "word_list", "on_logits")
    }


@pytest.mark.parametrize(
    ("prompt", "controls", "kind", "message"),
    [
        ("a", {"temperature": -1}, ValueError, "temperature"),
        ("a", {"max_tokens": 2.5}, TypeError, "`max_tokens` must be an integer"),
        ("a", {"seed": -1}, TypeError, "`seed` must be an integer from 0"),
        ("a", {"regex": "("}, libgpt2.InputError, "pattern|regex|\\("),
        ("a", {"regex": re.compile("a", re.I)}, libgpt2.InputError, "flags"),
        ("a", {"regex": "a", "grammar": "b"}, libgpt2.InputError, "not both"),
        ("a", {"choices": []}, libgpt2.InputError, "empty"),
        ("\udc80", {}, TypeError, "surrogates"),
        (b"abc", {}, TypeError, "must be a string"),
        ([300], {}, libgpt2.InputError, "300"),
        (["a", math.nan], {}, TypeError, "item 1: .*nan"),
        (pd.DataFrame({"prompt": ["a"]}), {}, TypeError, "a column"),
    ],
)
def test_bad_input_is_named_and_leaves_the_engine_usable(engine, prompt, controls, kind, message):
    with pytest.raises(kind, match=message):
        engine.generate(prompt, **controls)
    assert len(engine.generate("a", **SHORT).tokens) == 8


def test_a_notice_is_a_warning_at_the_callers_line(engine):
    with pytest.warns(libgpt2.Notice, match="ends in a space") as caught:
        engine.generate("a ", max_tokens=1)
    assert caught[0].filename == __file__


def test_short_work_is_silent_and_a_bar_can_be_asked_for(engine, capsys):
    engine.generate(["a", "b"], **SHORT)
    assert capsys.readouterr() == ("", "")
    engine.generate(["a", "b"], progress=True, **SHORT)
    assert "2/2" in capsys.readouterr().err


def test_a_bars_rate_counts_the_time_between_results(capsys, monkeypatch):
    seconds = 0
    monkeypatch.setattr("tqdm.std.time", lambda: seconds)
    with libgpt2._progress.Progress(True, "scoring", 10, " texts") as bar:
        for seconds in range(41):
            bar.show(seconds // 20)
        assert "2/10 [00:40<02:40" in capsys.readouterr().err
