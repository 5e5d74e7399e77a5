"""The programs on emulated cards."""

from __future__ import annotations

import os
import signal
import unittest

from harness import BIN, ProgramTest, json_lines

EMULATED = BIN / "emulated"
MIB = 1 << 20
LINES = [
    {"id": n, "prompt": "ab" * (n % 5), "max_tokens": 1 + n % 4, "samples": 1 + n % 2, "seed": n}
    for n in range(10)
]


@unittest.skipIf("GPT2_CUDA_TURNED_OFF" in os.environ, "the emulated cards need GPT2_CUDA")
class Devices(ProgramTest):
    def setUp(self) -> None:
        self.require(EMULATED, "the CUDA emulator")
        super().setUp()
        self.env["GPT2_EMULATED_CARDS"] = "8.6:4096:3072,8.6:2048,8.6:4096:4000"

    def command(self, program: str, *flags: object) -> list[str]:
        model = [] if program == "doctor" else ["--model", str(self.model)]
        return [str(EMULATED / program), *model, *map(str, flags)]

    def test_the_doctor_lists_each_card_with_its_users(self) -> None:
        report = self.call("doctor", "--json", "--require-gpu").record
        self.assertEqual((report["cuda"]["reason"], report["cuda"]["gpu"]), ("ok", 1))
        self.assertEqual(
            [(g["index"], g["smi_index"], g["free_bytes"], g["reason"]) for g in report["gpus"]],
            [(0, 2, 1024 * MIB, "ok"), (1, 1, 2048 * MIB, "ok"), (2, 0, 96 * MIB, "card_full")],
        )
        user = {"pid": 5000000, "name": "python3", "bytes": 3072 * MIB}
        self.assertEqual(report["gpus"][0]["users"], [user])
        text = self.call("doctor", "--device", "cuda:2", "--require-gpu", status=5).stdout
        self.assertIn(b"held by python3 (pid 5000000, 3.00 GiB)", text)
        self.assertIn(b"card_full", text)

    def test_the_start_line_names_the_card(self) -> None:
        for flags, card in (
            ((), "cuda:1 (Emulated GPU, nvidia-smi 1, GPU-02020202-"),
            (("--device", "cuda:0"), "cuda:0 (Emulated GPU, nvidia-smi 2, GPU-01010101-"),
        ):
            self.assertIn(f" on {card}", self.call("generate", "--max-tokens", 1, *flags).stderr)

    def test_auto_says_why_it_takes_the_cpu(self) -> None:
        self.env["GPT2_EMULATED_CARDS"] = "3.7:12288"
        stderr = self.call("generate", "--max-tokens", 1).stderr
        self.assertRegex(stderr, "running on the CPU: .* is sm_37")
        self.assertIn(" on cpu", stderr)

    def test_one_unusable_card_stops_the_run_before_any_load(self) -> None:
        for cards, cause in (("0,2", "held by python3"), ("0,3", "no cuda:3")):
            outcome = self.call("generate", "--device", f"cuda:{cards}", status=5)
            self.assertIn(cause, outcome.stderr)
            self.assertNotIn(" on cuda:0", outcome.stderr)

    def test_two_cards_give_the_results_of_one(self) -> None:
        texts = [{"text": "abc" * n} for n in range(1, 4)]
        for program, lines in (("generate", LINES), ("score", texts)):
            # With batches of one, a text's arithmetic does not depend on its neighbours.
            flags = ("--input", self.write("in", json_lines(lines)), "--json", "--batch-size", 1)
            one = self.call(program, *flags, "--device", "cuda:0")
            two = self.call(program, *flags, "--device", "cuda:1,0")
            self.assertEqual(two.records[-1]["index"], len(lines) - 1)
            self.assertRegex(two.stderr, "(?s) on cuda:1 .* on cuda:0 ")
            if program == "generate":
                self.assertEqual(two.records, one.records)
            for ours, theirs in zip(two.records, one.records, strict=True):
                self.assertEqual(ours["tokens"], theirs["tokens"])
                self.assertAlmostEqual(ours.get("logprob", 0), theirs.get("logprob", 0), places=2)

    def test_a_second_card_works_while_the_first_is_occupied(self) -> None:
        endless = {"prompt": "a", "max_tokens": 10**9, "ignore_eos": True}
        lines = self.write("in", json_lines([endless, {"prompt": "b", "max_tokens": 1}]))
        process = self.start(
            "generate", "--input", lines, "--batch-size", 1, "--device", "cuda:0,1"
        )
        assert process.stdout is not None
        process.stdout.read(300)
        process.send_signal(signal.SIGINT)
        # On one card the second line would never have started, and so would not be written.
        self.assertIn(b" SAMPLE 2 ", self.finish(process, status=130).stdout)

    def test_a_percentage_is_a_share_of_each_card(self) -> None:
        flags = ("--device", "cuda:0,1", "--memory", "50%", "--dry-run", "--json")
        plans = self.call("generate", *flags).records
        for plan, free_mib in zip(plans, (1024, 2048), strict=True):
            self.assertEqual(plan["budget_bytes"], plan["free_bytes"] // 2)
            self.assertTrue(free_mib - 768 < plan["free_bytes"] / MIB <= free_mib, plan)

    def test_a_share_too_small_on_the_card_is_taken_of_the_host(self) -> None:
        outcome = self.call("generate", "--memory", "0.001%", "--dry-run", "--json", status=4)
        self.assertIn("running on the CPU", outcome.stderr)
        plan = outcome.record
        self.assertTrue(plan["device"].startswith("cpu"), plan)
        self.assertAlmostEqual(plan["budget_bytes"] / plan["free_bytes"], 1e-5, delta=4e-6)

    def test_a_plan_for_a_given_size_needs_no_card(self) -> None:
        self.env["GPT2_EMULATED_CARDS"] = "none"
        flags = ("--device", "cuda", "--dry-run", "--memory")
        plan = self.call("generate", *flags, "4G", "--json").record
        self.assertEqual((plan["fits"], plan["free_bytes"]), (True, 0))
        self.assertGreater(min(plan["host_bytes"], plan["driver_bytes"]), 0)
        text = self.call("generate", *flags, "4G").stdout.decode()
        self.assertRegex(text, r"total .*\n +driver .*\n +host ")
        self.assertNotIn("free", text)
        self.call("generate", *flags, "50%", status=5)
