"""What `score` says of words, continuations and long texts, and how a terminal shows it."""

from __future__ import annotations

import itertools
import math
import re
from typing import Any

from harness import CONTEXT, ProgramTest, json_lines

TEXT = "The café  is\nshut."
SHADES = (231, 229, 222, 215, 209, 196)


class Surprisal(ProgramTest):
    def score(self, *flags: object) -> Any:
        return self.call("score", "--json", *flags).record

    def test_offsets_are_each_token_s_bytes(self) -> None:
        record = self.score("--text", TEXT)
        self.assertEqual(record["text"], TEXT)
        spans = itertools.pairwise(record["offsets"])
        for token, (start, end) in zip(record["tokens"], spans, strict=True):
            spelled = self.call("tokenize", "--decode", "--text", [token]).stdout
            self.assertEqual(TEXT.encode()[start:end], spelled)

    def test_a_word_s_row_has_the_sum_of_its_tokens(self) -> None:
        record = self.score("--text", TEXT)
        expected = ["index\tword_number\tword\ttokens\tsurprisal_bits"]
        for number, word in enumerate(re.finditer(rb"\s*(\S+)", TEXT.encode()), 1):
            starts = zip(record["offsets"], record["logprobs"], strict=False)
            logprobs = [logprob for start, logprob in starts if start in range(*word.span())]
            bits = "NA" if None in logprobs else f"{-sum(logprobs) / math.log(2):.4f}"
            expected.append(f"0\t{number}\t{word[1].decode()}\t{len(logprobs)}\t{bits}")
        table = self.call("score", "--text", TEXT, "--words").stdout.decode()
        self.assertEqual(table.splitlines(), expected)

    def test_the_boundary_correction_changes_words_and_no_token(self) -> None:
        plain = self.score("--text", TEXT, "--bos", "--words")
        corrected = self.score("--text", TEXT, "--bos", "--boundary-correction")
        self.assertEqual([word["word"] for word in corrected["words"]], TEXT.split())
        self.assertEqual(plain["logprobs"], corrected["logprobs"])
        for one, other in zip(plain["words"], corrected["words"], strict=True):
            self.assertNotEqual(one["surprisal_bits"], other["surprisal_bits"])

    def test_a_continuation_is_scored_alone(self) -> None:
        record = self.score("--context-text", "The cat", "--text", " sat.")
        count = len(self.call("tokenize", "--text", " sat.").record)
        whole = self.score("--text", "The cat sat.")
        self.assertEqual((record["tokens"], record["scored"]), (whole["tokens"], count))
        self.assertAlmostEqual(record["logprob"], sum(whole["logprobs"][-count:]))
        lines = json_lines({"context": "The cat", "continuation": c} for c in (" sat.", "sat."))
        outcome = self.call("score", "--input", "-", "--json", stdin=lines)
        self.assertEqual(outcome.records[0], record)
        self.assertRegex(outcome.stderr, "line 2: .*does not start with a space")

    def test_a_long_file_is_scored_in_windows_a_stride_apart(self) -> None:
        path = self.write("long.txt", b"The cat sat.\n" * CONTEXT)
        record = self.score("--file", path, "--stride", 30)
        self.assertEqual(record["scored"], len(record["tokens"]) - 1)
        line = self.write("a.jsonl", json_lines([{"tokens": record["tokens"][30 : 30 + CONTEXT]}]))
        second_window = self.score("--input", line)["logprobs"]
        self.assertEqual(record["logprobs"][CONTEXT : CONTEXT + 30], second_window[-30:])

    def test_what_changes_a_score_unseen_gets_a_warning(self) -> None:
        lines = json_lines({"text": t} for t in ("café ©", "a\xa0b", "cafe\u0301", "", "a "))
        warnings = re.findall(
            "warning: (.*)", self.call("score", "--input", "-", stdin=lines).stderr
        )
        causes = (
            "line 2: .*no-break space at byte 1",
            "line 3: .*accent",
            "line 4: .*empty",
            "line 5: .*ends in a space",
        )
        for warning, cause in zip(warnings, causes, strict=True):
            self.assertRegex(warning, cause)

    def test_a_terminal_gets_each_token_in_the_shade_of_its_surprisal(self) -> None:
        record = self.score("--text", "~#é~")
        bits = [-logprob / math.log(2) for logprob in record["logprobs"][1:]]
        expected = [("#", bits[0]), ("é", bits[1] + bits[2]), ("~", bits[3])]
        shown = self.on_terminal("stdout", "score", "--text", "~#é~").decode()
        shaded = [f"\x1b[38;5;16;48;5;{SHADES[min(int(b / 3), 5)]}m{t}\x1b[0m" for t, b in expected]
        self.assertEqual(shown.splitlines()[0], "~" + "".join(shaded))
        self.assertTrue(shown.endswith(self.call("score", "--text", "~#é~").stdout.decode()))

    def test_a_line_break_s_shade_is_on_a_space_before_it(self) -> None:
        shown = self.on_terminal("stdout", "score", "--text", "~\n~").decode()
        self.assertRegex(shown, r"^~\x1b\[[\d;]+m \x1b\[0m\n")

    def test_shading_is_all_that_a_terminal_is_told_to_do(self) -> None:
        flags = ("--text", "a\x1b[2J\x9b", "--words")
        shown = self.on_terminal("stdout", "score", *flags).decode()
        self.assertNotRegex(re.sub(r"\x1b\[[\d;]+m", "", shown), "[\x1b\x9b]")
        self.env["NO_COLOR"] = "1"
        self.assertEqual(
            self.on_terminal("stdout", "score", *flags), self.call("score", *flags).stdout
        )
