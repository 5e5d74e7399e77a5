from harness import CONTEXT, ProgramTest

SMALL = ("--prompt-tokens", 32, "--tokens", 8, "--rounds", 1)


class Bench(ProgramTest):
    def test_json_has_the_work_done_and_its_figures(self) -> None:
        report = self.call("bench", *SMALL, "--batch-size", 3, "--no-limits", "--json").record
        work = [report[key] for key in ("prompt_tokens", "tokens", "batch_size", "late_position")]
        self.assertEqual(work, [32, 8, 3, CONTEXT - 8])
        for kind in ("prompt", "generation", "late_generation", "scoring"):
            self.assertGreater(report[f"{kind}_tokens_per_second"], 0)
        self.assertGreater(report["first_token_seconds"], report["load_seconds"])
        self.assertGreater(report["peak_bytes"], 1 << 20)
        self.assertNotIn("limits", report)

    def test_greedy_text_from_given_prompts_gains_from_drafts(self) -> None:
        work = ("--work", "generation", "--tokens", 40, "--rounds", 1, "--no-limits", "--json")
        flags = (*work, "--prompt", "The old map", "--prompt", "word " * CONTEXT, "--greedy")
        self.assertGreater(self.call("bench", *flags).record["generation_tokens_per_pass"], 1)
        plain = self.call("bench", *flags, "--no-draft").record
        self.assertEqual(plain["generation_tokens_per_pass"], 1)

    def test_a_share_is_the_work_done_over_the_limit(self) -> None:
        report = self.call("bench", *SMALL, "--device", "cpu", "--json").record
        # Two layers of width 39 have 12 * 39 * 39 weights each, and a weight takes two operations.
        operations = report["prompt_tokens_per_second"] * 2 * 12 * 39 * 39 * 2
        expected = operations / report["limits"]["int8_operations_per_second"]
        self.assertAlmostEqual(report["shares"]["prompt_multiply"] / expected, 1)

    def test_a_profile_divides_the_time_of_one_work_among_its_stages(self) -> None:
        flags = (*SMALL, "--device", "cpu", "--no-limits", "--profile", "--json")
        report = self.call("bench", *flags, "--work", "prompt", "--threads", 1).record
        self.assertNotIn("generation_tokens_per_second", report)
        self.assertEqual(report["profile"]["prompt"]["log-probabilities"], 0)
        self.assertGreater(report["profile"]["prompt"]["candidates"], 0)

        shares = self.call("bench", *flags, "--work", "scoring", "--threads", 1).record["profile"]
        self.assertEqual(shares["scoring"].pop("waiting for threads"), 0)
        self.assertEqual(shares["scoring"].pop("candidates"), 0)
        self.assertEqual(len(shares["scoring"]), 10)
        for stage, share in shares["scoring"].items():
            self.assertTrue(0 < share < 1, stage)

    def test_default_lengths_shrink_to_the_context_and_given_ones_do_not(self) -> None:
        self.assertIn(b"prompt of %d " % CONTEXT, self.call("bench", "--no-limits").stdout)
        refused = self.call("bench", "--prompt-tokens", CONTEXT + 1, status=2)
        self.assertIn(f"--prompt-tokens {CONTEXT} at most", refused.stderr)
