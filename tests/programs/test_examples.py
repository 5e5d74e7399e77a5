"""The short programs in examples/ give what the full ones do."""

from harness import BIN, ProgramTest

EXAMPLES = ("stream", "stream_c", "game_loop", "autocomplete", "surprisal")


class Examples(ProgramTest):
    def command(self, program: str, *flags: object) -> list[str]:
        if program not in EXAMPLES:
            return super().command(program, "--device", "cpu", *flags)
        return [str(BIN / program), str(self.model), *map(str, flags)]

    def test_cpp_and_c_stream_the_text_of_their_seed(self) -> None:
        expected = self.call("generate", "--prompt", "Once", "--max-tokens", 40, "--seed", 7).stdout
        self.assertEqual(self.call("stream", "Once").stdout, expected)
        self.assertEqual(self.call("stream_c", "Once").stdout, expected)

    def test_each_speaker_of_the_game_loop_says_what_it_would_alone(self) -> None:
        prompts = [f"{name} said" for name in "ABCDE"]
        flags = ("--max-tokens", 20, "--seed", 7, "--stop", "\n")
        alone = [self.call("generate", "--prompt", prompt, *flags).stdout for prompt in prompts]
        together = self.call("game_loop", *prompts).stdout
        self.assertCountEqual(together.split(b"\n"), b"".join(alone).split(b"\n"))

    def test_autocomplete_offers_three_different_endings(self) -> None:
        flags = ["--heal", "--distinct", "--end-at-sentence", "--stop", "\n", "--json"]
        flags += ["--samples=3", "--temperature=0", "--max-tokens=6", "--prompt=So t"]
        texts = [record["text"] for record in self.call("generate", *flags).records]
        self.assertEqual(len(set(texts)), 3)
        expected = "".join(f"So t[{text}]\n" for text in texts)
        self.assertEqual(self.call("autocomplete", "So t").stdout.decode(), expected)

    def test_surprisal_has_the_figures_of_score(self) -> None:
        record = self.call("score", "--text", "a cat sat", "--bos", "--words", "--json").record
        lines = [f"{word['surprisal_bits']:6.2f} bits  {word['word']}" for word in record["words"]]
        lines.append(f"perplexity {record['perplexity']:.2f}")
        self.assertEqual(self.call("surprisal", "a cat sat").stdout.decode().splitlines(), lines)

    def test_each_reports_a_missing_model(self) -> None:
        self.model = "nowhere"
        for example in EXAMPLES:
            self.assertRegex(self.call(example, "Hi", status=1).stderr, "^error: .*nowhere")
