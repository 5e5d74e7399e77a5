import re
import unittest
from pathlib import Path
from typing import Any

from harness import CONTEXT, ProgramTest, json_lines


class CommandLine(ProgramTest):
    def plan(self, *flags: object, program: str = "generate", stdin: bytes = b"") -> Any:
        return self.call(program, "--dry-run", "--json", *flags, stdin=stdin).record

    def test_each_help_ends_with_examples(self) -> None:
        for program in ("generate", "score", "tokenize", "bench"):
            last = self.call(program, "--help").stdout.decode().strip().split("\n\n")[-1]
            self.assertRegex(last, rf"^\s*Examples:\n  {program}")

    def test_a_wrong_flag_is_named_with_status_2(self) -> None:
        for flags in (
            ("--colour",),
            ("--max-tokens",),
            ("--max-tokens", "ten"),
            ("--max-tokens", "-1"),
            ("--max-tokens", "99999999999"),
            ("--samples", "0"),
            ("--seed", "-1"),
            ("--temperature", "0,7"),
            ("--temperature", "nan"),
            ("--precision", "int4"),
            ("--device", "tpu"),
            ("--batch-size", "0"),
            ("--prompt", "a", "--input", "b"),
            ("--prompt", "a", "--prompt", "b"),
        ):
            with self.subTest(flags):
                outcome = self.call("generate", *flags, status=2)
                self.assertIn(flags[0], outcome.stderr)
                self.assertEqual(outcome.stdout, b"")

    def test_an_unreadable_input_is_named_with_status_2(self) -> None:
        for flag in ("--prompt-file", "--input"):
            for path in ("absent.txt", self.folder):
                self.assertIn(
                    f"cannot read {path}", self.call("generate", flag, path, status=2).stderr
                )

    def test_cuda_never_falls_back(self) -> None:
        self.env["CUDA_VISIBLE_DEVICES"] = ""
        for device in ("cuda", "cuda:2,3"):
            self.assertEqual(self.call("generate", "--device", device, status=5).stdout, b"")

    def test_a_list_of_cards_that_could_be_misread_is_refused(self) -> None:
        for cards in ("", "0,", ",0", "0,,1", "-1", "-0", "0 1", "a", "1,0,1", "99999999999"):
            with self.subTest(cards):
                outcome = self.call("generate", "--device", f"cuda:{cards}", status=2)
                self.assertIn("--device", outcome.stderr)

    def test_flags_that_the_device_cannot_honour_are_refused(self) -> None:
        for flags in (("cpu", "--cudnn"), ("cuda:0,1", "--interactive")):
            self.assertIn(
                "--device cuda", self.call("generate", "--device", *flags, status=2).stderr
            )

    def test_memory_sizes_are_powers_of_1024(self) -> None:
        sizes = {"200M": 200 << 20, "1.5G": 3 << 29, "512MiB": 1 << 29, "4gb": 1 << 32}
        for text, size in (sizes | {"65536 k": 1 << 26, "99000000": 99000000}).items():
            self.assertEqual(self.plan("--memory", text)["budget_bytes"], size)

    def test_a_memory_size_that_could_be_misread_is_refused(self) -> None:
        for text in ("", "0", "-1G", "1,5G", "1.2.3G", "G", "2X", "101%", "0%", "99999999999T"):
            with self.subTest(text):
                self.assertIn("such as", self.call("generate", "--memory", text, status=2).stderr)

    def test_a_percentage_is_a_share_of_what_is_free(self) -> None:
        plan = self.plan("--memory", "25%")
        # Other processes move the free memory between the two readings.
        self.assertAlmostEqual(plan["budget_bytes"] / plan["free_bytes"], 0.25, delta=0.1)

    def test_the_plan_adds_up(self) -> None:
        plan = self.plan()
        parts = [plan[f"{part}_bytes"] for part in ("weights", "kv", "scratch", "other")]
        self.assertEqual(sum(parts), plan["total_bytes"])
        self.assertEqual((plan["fits"], plan["batch_size"], plan["context"]), (True, 1, CONTEXT))
        self.assertEqual(self.plan("--context", 32)["context"], 32)
        self.assertIn(b"weights", self.call("generate", "--dry-run").stdout)

    def test_the_minimum_runs_and_a_byte_less_is_refused_with_status_4(self) -> None:
        least = self.plan()["minimum_bytes"]
        self.call("generate", "--memory", least)
        self.assertEqual(self.call("generate", "--memory", least - 1, status=4).stdout, b"")
        refused = self.call("generate", "--dry-run", "--json", "--memory", least - 1, status=4)
        self.assertFalse(refused.record["fits"])
        self.assertIn("error:", refused.stderr)

    def test_the_minimum_as_shown_is_enough(self) -> None:
        for context in range(16, CONTEXT + 1, 16):
            shown = self.call("generate", "--dry-run", "--context", context).stdout.decode()
            (least,) = re.findall(r"minimum +([\d.]+ \w+)", shown)
            self.assertTrue(self.plan("--context", context, "--memory", least)["fits"])

    def test_the_batch_is_as_large_as_the_work_up_to_16(self) -> None:
        self.assertEqual(self.plan("--samples", 3)["batch_size"], 3)
        self.assertEqual(self.plan("--samples", 50)["batch_size"], 16)
        self.assertEqual(self.plan("--batch-size", 50)["batch_size"], 50)
        lines = self.write("a.jsonl", json_lines([{"prompt": "a", "samples": 4}, {"prompt": "b"}]))
        self.assertEqual(self.plan("--input", lines)["batch_size"], 5)
        for count, expected in ((2, 2), (40, 16)):
            texts = self.write("a.txt", b"a text\n\n" * count)
            self.assertEqual(self.plan("--input", texts, program="score")["batch_size"], expected)

    def test_score_defaults_to_f32_and_generate_to_int8(self) -> None:
        self.assertEqual(self.plan(program="score")["precision"], "f32")
        self.assertEqual(self.plan()["precision"], "int8")

    def test_stderr_has_the_setup_and_the_speed_unless_quiet(self) -> None:
        stderr = self.call("generate", "--max-tokens", 7, "--ignore-eos", "--device", "cpu").stderr
        self.assertRegex(stderr, r"on cpu \(\w+\), .*int8, [\d.]+ [KM]iB")
        self.assertRegex(stderr, r"7 tokens in .* tokens/s\n$")
        self.assertEqual(self.call("generate", "--quiet").stderr, "")

    def test_colour_needs_a_terminal_and_no_no_color(self) -> None:
        self.assertIn(b"\x1b[", self.on_terminal("stderr", "score", status=2))
        self.assertNotIn("\x1b", self.call("score", status=2).stderr)
        self.env["NO_COLOR"] = "1"
        self.assertNotIn(b"\x1b", self.on_terminal("stderr", "score", status=2))

    @unittest.skipUnless(Path("/dev/full").exists(), "needs /dev/full")
    def test_a_full_disk_is_an_error(self) -> None:
        for program, flag in (
            ("generate", "--prompt"),
            ("score", "--text"),
            ("tokenize", "--text"),
        ):
            with self.subTest(program), Path("/dev/full").open("wb") as full:
                outcome = self.finish(self.start(program, flag, "Hello", stdout=full), 1)
                self.assertIn("No space left", outcome.stderr)
