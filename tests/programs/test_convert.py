import json
import resource

from harness import ProgramTest, tiny_model


class Convert(ProgramTest):
    def convert(self, precision: str) -> None:
        outcome = self.call("convert", "--precision", precision, "--output", "a b.safetensors")
        self.assertIn("wrote a b.safetensors", outcome.stderr)
        self.assertEqual(outcome.stdout, b"")
        self.model = "a b.safetensors"

    def test_programs_take_the_file_s_precision_and_say_so(self) -> None:
        jobs = {
            "generate": ["--prompt", "the", "--seed", "1", "--max-tokens", "20", "--json"],
            "score": ["--text", "the old map", "--json"],
        }
        for precision in ("int8", "f16", "f32"):
            self.model = tiny_model()
            expected = {
                program: self.call(program, *flags, "--precision", precision).stdout
                for program, flags in jobs.items()
            }
            self.convert(precision)
            for program, default in (("generate", "int8"), ("score", "f32")):
                outcome = self.call(program, *jobs[program])
                self.assertEqual(outcome.stdout, expected[program])
                self.assertEqual(f"using {precision}" in outcome.stderr, precision != default)

    def test_a_precision_that_the_file_cannot_give_is_refused(self) -> None:
        self.convert("int8")
        outcome = self.call("score", "--text", "a b", "--precision", "f32", status=2)
        self.assertIn("holds its weights at int8", outcome.stderr)

    def test_tokenize_reads_the_file(self) -> None:
        expected = self.call("tokenize", "--text", "the old map").stdout
        self.convert("int8")
        self.assertEqual(self.call("tokenize", "--text", "the old map").stdout, expected)

    def test_the_file_is_the_same_on_every_instruction_set(self) -> None:
        self.call("convert", "--output", "fastest")
        self.env["GPT2_ISA"] = "portable"
        self.call("convert", "--output", "portable")
        file = (self.folder / "portable").read_bytes()
        self.assertEqual((self.folder / "fastest").read_bytes(), file)
        header = json.loads(file[8 : 8 + int.from_bytes(file[:8], "little")])
        self.assertEqual(
            header["__metadata__"],
            {"format": "libgpt2", "format_version": "2", "precision": "int8"},
        )

    def test_a_damaged_file_is_a_bad_model(self) -> None:
        self.convert("int8")
        file = bytearray((self.folder / self.model).read_bytes())
        file[len(file) // 2] ^= 1
        self.write(str(self.model), bytes(file))
        self.assertIn("checksum", self.call("generate", status=3).stderr)

    def test_a_full_disk_leaves_nothing_behind(self) -> None:
        def limit() -> None:
            resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))

        outcome = self.finish(self.start("convert", "--output", "a", preexec_fn=limit), status=1)
        self.assertIn("cannot write a", outcome.stderr)
        self.assertEqual(list(self.folder.iterdir()), [])

    def test_the_output_is_required(self) -> None:
        self.assertIn("--output", self.call("convert", status=2).stderr)
