import re
import signal
from typing import Any

from harness import CONTEXT, END_OF_TEXT, ProgramTest


class Generate(ProgramTest):
    def sample(self, *flags: object, prompt: str = "Once") -> Any:
        usual = ("--seed", 1, "--max-tokens", 20, "--ignore-eos", "--json")
        return self.call("generate", "--prompt", prompt, *usual, *flags).record

    def test_json_describes_the_continuation(self) -> None:
        record = self.sample()
        prompt_tokens = len(self.call("tokenize", "--text", "Once").record)
        spelled = self.call("tokenize", "--decode", "--text", record["tokens"]).stdout
        self.assertEqual(len(record.pop("tokens")), 20)
        expected = {
            "index": 0,
            "sample": 0,
            "text": spelled.decode(errors="replace"),
            "prompt_tokens": prompt_tokens,
            "truncated_tokens": 0,
            "finish": "length",
            "seed": 1,
        }
        self.assertEqual(record, expected)

    def test_plain_output_is_the_prompt_and_its_continuation(self) -> None:
        outcome = self.call("generate", "--prompt", "Once", "--seed", 1, "--length", 20)
        self.assertEqual(outcome.stdout.decode(), "Once" + self.sample()["text"] + "\n")

    def test_a_prompt_is_taken_as_typed(self) -> None:
        for prompt in ("- a list", "--json", "[a,b]", "{}", "%%", '"quoted"'):
            outcome = self.call("generate", "--prompt", prompt, "--max-tokens", 1)
            self.assertTrue(outcome.stdout.startswith(prompt.encode()), outcome.stdout)

    def test_samples_come_in_order_each_under_openai_s_banner(self) -> None:
        flags = ("--prompt", "Once", "--samples", 20, "--seed", 1, "--max-tokens", 60)
        records = self.call("generate", *flags, "--json").records
        self.assertEqual([record["sample"] for record in records], list(range(20)))
        rule = "=" * 40
        expected = [f"{rule} SAMPLE {r['sample'] + 1} {rule}\nOnce{r['text']}\n" for r in records]
        self.assertEqual(self.call("generate", *flags).stdout.decode(), "".join(expected))

    def test_the_printed_seed_replays_the_run(self) -> None:
        first = self.call("generate", "--length", 30)
        (seed,) = re.findall(r"--seed (\d+)", first.stderr)
        self.assertEqual(self.call("generate", "--length", 30, "--seed", seed).stdout, first.stdout)
        self.assertNotEqual(self.call("generate", "--length", 30).stdout, first.stdout)

    def test_each_way_to_be_greedy_gives_the_tokens_that_score_ranks_first(self) -> None:
        greedy = self.sample("--temperature", 0, "--precision", "f32")["tokens"]
        for flags in (("--top-k", 1), ("--top_k", 1), ("--top-p", 1e-6), ("--top_p", 1e-6)):
            self.assertEqual(self.sample(*flags, "--precision", "f32")["tokens"], greedy)
        line = f'{{"tokens": {self.call("tokenize", "--text", "Once").record + greedy}}}'
        ranks = self.call("score", "--input", "-", "--json", stdin=line.encode()).record["ranks"]
        self.assertEqual(ranks[-20:], [1] * 20)

    def test_openai_s_top_p_of_0_is_off(self) -> None:
        self.assertEqual(self.sample("--top_p", 0), self.sample())

    def test_length_runs_past_the_end_of_text_where_max_tokens_stops(self) -> None:
        flags = ("--seed", 1, "--temperature", 100, "--top-k", 0, "--json")
        tokens = self.call("generate", *flags, "--length", 1500).record["tokens"]
        self.assertEqual(len(tokens), 1500)
        stopped = self.call("generate", *flags, "--max-tokens", 1500).record
        self.assertEqual(stopped["finish"], "eos")
        self.assertEqual(stopped["tokens"], tokens[: tokens.index(END_OF_TEXT)])

    def test_the_text_ends_before_the_first_stop_string(self) -> None:
        text = self.sample("--max-tokens", 60)["text"]
        letters = re.findall("[a-zA-Z]", text)
        record = self.sample("--max-tokens", 60, "--stop", letters[2], "--stop", "never there")
        self.assertEqual((record["text"], record["finish"]), (text.split(letters[2])[0], "stop"))

    def test_no_special_reads_the_end_of_text_as_text(self) -> None:
        self.assertEqual(self.sample(prompt="<|endoftext|>")["prompt_tokens"], 1)
        self.assertGreater(self.sample("--no-special", prompt="<|endoftext|>")["prompt_tokens"], 1)

    def test_a_cut_prompt_is_reported_and_keep_pins_its_start(self) -> None:
        filler = "~" * 2 * CONTEXT
        outcome = self.call("generate", "--prompt", filler, "--json")
        cut = outcome.record["truncated_tokens"]
        self.assertGreaterEqual(cut, CONTEXT)
        self.assertIn(f"{cut} of its {2 * CONTEXT} tokens", outcome.stderr)
        for keep, same in ((0, True), (30, False)):
            one, other = (self.sample("--keep", keep, prompt=c * 30 + filler) for c in "#%")
            self.assertEqual(one == other, same)

    def test_a_terminal_gets_no_escape_sequences(self) -> None:
        prompt = "\x1b[2J\r\x9b\x07é"
        shown = self.on_terminal("stdout", "generate", "--prompt", prompt, "--length", 300).decode()
        self.assertTrue(shown.startswith(r"\u001b[2J\u000d\u009b\u0007é"), shown)
        self.assertNotRegex(shown, r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")

    def test_endless_samples_end_when_the_reader_leaves(self) -> None:
        process = self.start("generate", "--nsamples", 0, "--length", 2, "--json", "--quiet")
        assert process.stdout
        for sample in range(100):
            self.assertIn(b'"sample":%d,' % sample, process.stdout.readline())
        process.stdout.close()
        self.assertEqual(self.finish(process).stderr, "")

    def test_ctrl_c_ends_endless_samples_on_a_whole_line(self) -> None:
        process = self.start("generate", "--nsamples", 0, "--length", 9, "--json", bufsize=0)
        assert process.stdout
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        samples = [record["sample"] for record in self.finish(process, 130).records]
        self.assertEqual(samples, list(range(1, len(samples) + 1)))
