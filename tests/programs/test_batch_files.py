from __future__ import annotations

import json
import os
import pty
import select
import shlex
import shutil
import signal
import subprocess
import unittest
from typing import Any

from harness import CONTEXT, PATIENCE_SECONDS, Outcome, ProgramTest, json_lines, without

BATCH = ("--input", "-", "--json", "--seed", 1, "--max-tokens", 4)
EMPTY = b'{"prompt": ""}\n'
ENDLESS = {"prompt": "", "max_tokens": 2_000_000_000, "ignore_eos": True}


def varied_lines(count: int) -> list[dict[str, Any]]:
    """Long ones come before short ones, so they finish out of order."""
    return [
        {"id": n, "prompt": f"Line {n}", "max_tokens": 30 - n * 7 % 30, "samples": 1 + n % 3}
        for n in range(count)
    ]


class BatchFiles(ProgramTest):
    def generate(self, lines: bytes, *flags: object, status: int = 0) -> Outcome:
        return self.call("generate", *BATCH, *flags, stdin=lines, status=status)

    def test_results_come_in_input_order_whatever_the_batch(self) -> None:
        lines = varied_lines(100)
        records = self.generate(json_lines(lines)).records
        places = [(line["id"], sample) for line in lines for sample in range(line["samples"])]
        self.assertEqual([(record["index"], record["sample"]) for record in records], places)
        self.assertEqual(self.generate(json_lines(lines), "--batch-size", 1).records, records)

    def test_a_line_s_result_does_not_depend_on_its_place(self) -> None:
        lines = varied_lines(10)
        forward = without("index", self.generate(json_lines(lines)).records)
        backward = without("index", self.generate(json_lines(reversed(lines))).records)
        self.assertEqual(sorted(backward, key=lambda record: record["id"]), forward)

    def test_a_key_means_what_its_flag_means_and_overrides_it(self) -> None:
        line = {
            "prompt": "a<|endoftext|>",
            "samples": 2,
            "max_tokens": 90.0,
            "ignore_eos": True,
            "seed": 2**64 - 1,
            "temperature": 1.5,
            "top_k": 9,
            "top_p": 0.7,
            "stop": "zz",
            "keep": 3,
            "no_special": True,
        }
        flags = shlex.split(
            "--prompt 'a<|endoftext|>' --samples 2 --max-tokens 90 --ignore-eos --temperature 1.5"
            f" --seed {2**64 - 1} --top-k 9 --top-p 0.7 --stop zz --keep 3 --no-special --json"
        )
        expected = self.call("generate", *flags).stdout
        self.assertEqual(self.generate(json_lines([line]), "--stop", "e").stdout, expected)

    def test_tokens_stand_for_their_text(self) -> None:
        tokens = self.call("tokenize", "--text", "Once upon").record
        by_text, by_tokens = (
            self.call("generate", "--input", "-", "--seed", 1, stdin=json_lines([line])).stdout
            for line in ({"prompt": "Once upon"}, {"tokens": tokens})
        )
        self.assertEqual(by_tokens, by_text)
        self.assertIn(b"=\nOnce upon", by_tokens)

    def test_a_line_without_a_seed_draws_its_own_and_that_replays_it(self) -> None:
        records = self.call("generate", "--input", "-", "--json", stdin=EMPTY * 2).records
        seeds = [record["seed"] for record in records]
        self.assertNotEqual(seeds[0], seeds[1])
        self.assertLess(max(seeds), 2**53)
        lines = json_lines({"prompt": "", "seed": seed} for seed in seeds)
        self.assertEqual(
            self.call("generate", "--input", "-", "--json", stdin=lines).records, records
        )

    def test_any_id_is_echoed_and_blank_lines_are_not_counted(self) -> None:
        ids = ['a\n"é', 2**63, {"b": [1.5, None]}]
        lines = b"\n \t\n".join(json_lines([{"prompt": "", "id": each}]) for each in ids)
        records = self.generate(lines).records
        self.assertEqual([(r["index"], r["id"]) for r in records], list(enumerate(ids)))

    def test_a_bad_line_gets_an_error_in_its_place_and_the_others_run(self) -> None:
        bad = {
            b'{"prompt": "cut': "ends too soon",
            b'{"prompt": "a"} {}': "not valid JSON",
            b"[1, 2]": "not a JSON object",
            b'{"prompt": 5}': '"prompt" must be a string',
            b'{"prompt": "a", "tokens": [1]}': "either",
            b'{"prompt": null}': "either",
            b'{"temprature": 1}': 'unknown key "temprature"',
            b'{"max_tokens": 1.5}': '"max_tokens" must be a whole number',
            b'{"seed": -1}': '"seed" must be a whole number',
            b'{"ignore_eos": "yes"}': "true or false",
            b'{"top_p": 1e999}': "too large",
            b'{"id": ' + b"[" * 100_000: "nested",
            b'{"tokens": [99999], "id": "kept"}': "99999",
        }
        outcome = self.generate(b"\n".join([EMPTY, *bad, EMPTY]), status=2)
        first, *errors, last = outcome.records
        self.assertEqual(first["tokens"], last["tokens"])
        self.assertEqual((last["index"], errors[-1]["id"]), (len(bad) + 1, "kept"))
        for index, cause in enumerate(bad.values(), start=1):
            record = errors[index - 1]
            self.assertEqual((record["index"], record["error"]["code"]), (index, "invalid_input"))
            self.assertRegex(record["error"]["message"], f"^line {index + 2}: .*{cause}")
        self.assertIn(f"{len(bad)} errors in {len(bad) + 2} lines", outcome.stderr)

    def test_a_wide_line_takes_time_in_proportion_to_its_size(self) -> None:
        def seconds(size: int) -> float:
            keys: dict[str, Any] = {f"k{n}": {} for n in range(size)}
            line = json_lines([{"text": "~", "notes": [{"a": 1}] * size, "more": keys} | keys])
            before = os.times()
            self.call("score", "--input", self.write("a.jsonl", line))
            return sum(os.times()[2:4]) - sum(before[2:4])

        self.assertLess(seconds(40_000), 30 * max(seconds(4_000), 0.02))

    def test_long_lines_are_read_only_a_little_ahead(self) -> None:
        line = json_lines([{"text": "~", "id": "x" * 200_000}])
        with (self.folder / self.write("a.jsonl", line * 70)).open("rb") as lines:
            process = self.start("score", "--input", "-", "--json", stdin=lines, bufsize=0)
            assert process.stdout
            # The first result is too long for the pipe, so the program waits in the middle of it.
            process.stdout.read(1)
            self.assertLess(lines.tell(), 10 * len(line))
            self.assertEqual(self.finish(process).stdout.count(b"\n"), 70)

    def test_lines_that_the_engine_has_no_room_for_wait_their_turn(self) -> None:
        # Under the least budget the queue holds 4 MiB, and each list of bans takes about one.
        # The first line keeps them waiting.
        first = {"prompt": "", "max_tokens": 2000, "ignore_eos": True}
        bans = [f"{n:x>64}" for n in range(4096)]
        lines = [first, *({"prompt": "", "ban": bans, "max_tokens": 1} for _ in range(6))]
        least = self.call("generate", "--dry-run", "--json").record["minimum_bytes"]
        flags = ("--seed", 1, "--json", "--verbose", "--batch-size", 1, "--memory", least)
        outcome = self.call("generate", "--input", self.write("a.jsonl", json_lines(lines)), *flags)
        self.assertIn("the engine's queue is full", outcome.stderr)
        self.assertEqual([record["index"] for record in outcome.records], list(range(7)))
        self.assertEqual(len({record["text"] for record in outcome.records[1:]}), 1)

    def test_a_notice_is_not_repeated_for_every_line(self) -> None:
        lines = json_lines({"prompt": "~" * (CONTEXT + n) + " "} for n in range(30))
        self.assertEqual(self.generate(lines).stderr.count("warning:"), 2)
        self.assertEqual(self.generate(lines, "--verbose").stderr.count("was cut"), 30)

    def test_a_result_is_written_while_the_input_is_still_open(self) -> None:
        process = self.start("generate", *BATCH, bufsize=0)
        assert process.stdin and process.stdout
        for index in range(3):
            process.stdin.write(b'"prompt": "a"}\n{' if index else b'{"prompt": "a"}\n{')
            self.assertEqual(json.loads(process.stdout.readline())["index"], index)
        process.send_signal(signal.SIGINT)
        self.assertEqual(process.wait(PATIENCE_SECONDS), 130)

    def test_ctrl_c_writes_the_finished_lines_that_were_waiting_their_turn(self) -> None:
        # The batch has two places and the endless line holds one, so the warning about the last
        # line shows that the one before it has finished.
        lines = [ENDLESS, {"prompt": "short"}, ENDLESS | {"prompt": "~" * 2 * CONTEXT}]
        path = self.write("a.jsonl", json_lines(lines))
        flags = ("--input", path, "--json", "--max-tokens", 2, "--ignore-eos", "--batch-size", 2)
        process = self.start("generate", *flags, bufsize=0)
        assert process.stderr
        self.assertTrue(any(b"was cut" in line for line in process.stderr))
        process.send_signal(signal.SIGINT)
        records = self.finish(process, 130).records
        self.assertEqual([record["finish"] for record in records], ["cancelled", "length"])

    def test_a_terminal_shows_how_many_lines_are_done(self) -> None:
        ours, theirs = pty.openpty()
        self.addCleanup(os.close, ours)
        process = self.start("generate", *BATCH, stderr=theirs, bufsize=0)
        os.close(theirs)
        assert process.stdin
        process.stdin.write(EMPTY * 3)
        shown = b""
        while b"running 3 lines" not in shown:
            self.assertTrue(select.select([ours], [], [], PATIENCE_SECONDS)[0], shown)
            shown += os.read(ours, 4096)
        self.assertEqual(len(self.finish(process).records), 3)

    def test_a_closed_pipe_ends_the_run_quietly(self) -> None:
        path = self.write("a.txt", b"one of many texts\n" * 100_000)
        process = self.start("score", "--input", path, "--json", "--quiet")
        assert process.stdout
        self.assertEqual(json.loads(process.stdout.readline())["index"], 0)
        process.stdout.close()
        self.assertEqual(self.finish(process).stderr, "")

    def test_the_input_is_read_only_a_bounded_way_past_a_line_that_never_ends(self) -> None:
        filler = json_lines([{"prompt": "", "max_tokens": 1, "id": "x" * 10_000}])
        marker = json_lines([{"max_tokens": 1, "prompt": "~" * 2 * CONTEXT}])
        path = self.write("a.jsonl", json_lines([ENDLESS]) + filler * 200 + marker + filler * 800)
        with (self.folder / path).open("rb") as lines:
            process = self.start("generate", *BATCH, stdin=lines, bufsize=0)
            assert process.stderr
            self.assertTrue(any(b"was cut" in line for line in process.stderr))
            with self.assertRaises(subprocess.TimeoutExpired):
                process.wait(1)
            # The two processes share the file's position.
            self.assertLess(lines.tell(), 400 * len(filler))

    @unittest.skipUnless(shutil.which("parallel"), "needs GNU parallel")
    def test_gnu_parallel_gives_the_same_samples(self) -> None:
        lines = json_lines(varied_lines(40))
        spread = shlex.split("parallel --pipe --keep-order -N 9 --jobs 3 --quote")
        output = subprocess.run(
            [*spread, *self.command("generate", *BATCH, "--threads", 1, "--quiet")],
            input=lines,
            env=self.env,
            capture_output=True,
            check=True,
        ).stdout
        records = Outcome(output, "").records
        self.assertEqual(max(record["index"] for record in records), 8)
        self.assertEqual(without("index", records), without("index", self.generate(lines).records))
