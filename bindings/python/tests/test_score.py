import gc
import math
import pickle
import subprocess
import sys
from html.parser import HTMLParser

import libgpt2
import numpy as np
import pandas as pd
import pytest

TOKENS = [26, 7, 4, 11, 0, 14]


def test_with_no_precision_scores_and_entropies_are_transformers(fixtures):
    folder = fixtures / "safetensors_f16"
    logits = np.loadtxt(folder / "logits.txt")
    logprobs = (logits - np.logaddexp.reduce(logits, axis=1, keepdims=True))[:-1]
    seen = {}
    scores = libgpt2.Engine(folder).score(TOKENS, entropy=True, on_logits=seen.__setitem__)
    assert np.isnan(scores.logprobs[0]) and np.isnan(scores.entropies[0])
    assert scores.logprobs[1:] == pytest.approx(logprobs[range(5), TOKENS[1:]], abs=1e-4)
    bits = -(np.exp(logprobs) * logprobs).sum(1) / math.log(2)
    assert scores.entropies[1:] == pytest.approx(bits, abs=1e-4)
    assert np.stack([seen[position] for position in range(6)]) == pytest.approx(logits, abs=1e-4)


def test_hidden_states_go_by_the_numbers_given(engine):
    scores = engine.score("abc def", hidden_layers=np.array([2, 0, -1]))
    assert scores.hidden[2].shape == (len(scores.tokens), 39)
    assert np.array_equal(scores.hidden[2], scores.hidden[-1])
    alone = engine.score("abc def", hidden_layers=0, logprobs=False)
    assert np.array_equal(alone.hidden[0], scores.hidden[0])
    assert not np.array_equal(alone.hidden[0], scores.hidden[2])
    assert (alone.scored, alone.entropies) == (0, None)


def test_scores_outlive_the_engine_and_pickle(tiny):
    engine = libgpt2.Engine(tiny, threads=1)
    scores = engine.score("abc def", hidden_layers=[1])
    copy = pickle.loads(pickle.dumps(scores))
    engine.score("something else", hidden_layers=[1])
    del engine
    gc.collect()
    np.testing.assert_array_equal(scores.logprobs, copy.logprobs)
    np.testing.assert_array_equal(scores.hidden[1], copy.hidden[1])


@pytest.mark.skipif(sys.platform != "linux", reason="it reads the peak from Linux's /proc")
def test_hidden_states_take_their_memory_once(tiny):
    script = f"""
import libgpt2
def peak(): return 1024 * int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
engine = libgpt2.Engine({str(tiny)!r}, threads=1)
before = peak()
scores = engine.score([1] * 2000, hidden_layers=[0] * 200, logprobs=False)
print((peak() - before) / (200 * scores.hidden[0].nbytes))
"""
    assert 0.9 < float(subprocess.check_output([sys.executable, "-c", script])) < 1.2


def test_an_empty_text_has_no_scores(engine):
    scores = engine.score("", entropy=True, hidden_layers=[1])
    assert (scores.scored, len(scores.logprobs), scores.words) == (0, 0, [])


def test_word_tables_go_into_pandas(engine):
    results = engine.score(["Ça va, 日本", "one"], bos=True)
    table = pd.DataFrame(results.words)
    assert table[["text_index", "word_number", "word"]].to_numpy().tolist() == [
        *([0, 1, "Ça"], [0, 2, "va,"], [0, 3, "日本"], [1, 1, "one"])
    ]
    sums = table.groupby("text_index").surprisal_bits.sum()
    assert list(sums) == pytest.approx([-scores.logprob / math.log(2) for scores in results])
    assert "".join(results[0].pieces) == results[0].text == "Ça va, 日本"


def test_listed_words_are_scored_in_their_context(engine):
    whole = engine.score("If you, then", bos=True).words
    listed = engine.score({"word_list": pd.Series(["If", "you,", "then"])}, bos=True).words
    assert [word.surprisal_bits for word in listed] == [word.surprisal_bits for word in whole]
    split = engine.score({"word_list": ["If", "you,"]}, split_punctuation=True).words
    assert [(word.word, word.list_index) for word in split] == [("If", 0), ("you", 1), (",", 1)]


def test_a_words_entropy_is_that_before_its_first_token(engine):
    scores = engine.score({"word_list": ["one", "", "two"]}, bos=True, entropy=True)
    second = 1 + len(engine.tokenizer.encode("one"))
    expected = [scores.entropies[1], math.nan, scores.entropies[second]]
    np.testing.assert_array_equal(pd.DataFrame(scores.words).entropy_bits, expected)
    assert math.isnan(engine.score("one", bos=True).words[0].entropy_bits)


def test_a_word_that_pandas_read_as_missing_is_pointed_out(engine):
    with pytest.raises(TypeError, match=r"`word_list\[50\]` must be a string.*not nan"):
        engine.score({"word_list": pd.Series(["word"] * 50 + [math.nan])})


def test_a_context_is_not_scored(engine):
    whole = engine.score("The sky is blue")
    part = engine.score({"context": "The sky is", "continuation": " blue"})
    assert 0 < part.scored < whole.scored
    assert part.logprob == pytest.approx(whole.logprobs[-part.scored :].sum())


def test_more_texts_than_the_queue_holds_wait_their_turn(tiny):
    engine = libgpt2.Engine(tiny, threads=1, batch_size=300, context=16)
    results = engine.score([number % 256, 1] for number in range(1300))
    assert [scores.tokens[0] for scores in results] == [number % 256 for number in range(1300)]


@pytest.mark.parametrize(("bad", "kind"), [([1, 999], libgpt2.InputError), (math.nan, TypeError)])
def test_a_bad_item_is_named_and_what_was_finished_is_kept(engine, bad, kind):
    with pytest.raises(kind, match="item 100: .*(999|nan)") as caught:
        engine.score([*[[1, 2]] * 100, bad])
    assert kind is TypeError or caught.value.index == 100
    assert [scores.index for scores in caught.value.finished[:50]] == list(range(50))


def test_a_notebook_shows_the_text_and_none_of_it_as_markup(engine):
    class Page(HTMLParser):
        tags, text = set(), ""

        def handle_starttag(self, tag, _):
            self.tags.add(tag)

        def handle_data(self, data):
            self.text += data

    text = '<script>alert("é")</script> &amp; </span><b>日本'
    results = engine.score([text, "!"], bos=True)
    page = Page()
    page.feed(results._repr_html_())
    assert (page.tags, page.text) == ({"div", "span"}, text + "!")
    assert f'title="{results[1].surprisal_bits[1]:.2f} bits"' in results[1]._repr_html_()


def test_the_start_token_stands_for_an_empty_context(engine):
    empty = engine.score({"context": "", "continuation": "ab"})
    assert empty.logprob == engine.score("ab", bos=True).logprob < 0
