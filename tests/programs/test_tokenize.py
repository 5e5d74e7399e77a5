import json

from harness import END_OF_TEXT, VOCABULARY, ProgramTest, tiny_model


class Tokenize(ProgramTest):
    def test_ids_are_the_vocabulary_s(self) -> None:
        ids = json.loads((tiny_model() / "vocab.json").read_bytes())
        outcome = self.call("tokenize", "--text", "~#<|endoftext|>")
        self.assertEqual(outcome.record, [ids["~"], ids["#"], END_OF_TEXT])
        self.assertEqual(outcome.stderr, "")

    def test_no_special_spells_the_end_of_text_out(self) -> None:
        tokens = self.call("tokenize", "--text", "<|endoftext|>", "--no-special").record
        self.assertNotIn(END_OF_TEXT, tokens)
        self.assertEqual(
            self.call("tokenize", "--decode", "--text", tokens).stdout, b"<|endoftext|>"
        )

    def test_any_bytes_come_back_exactly(self) -> None:
        for content in (
            b"",
            b"\xef\xbb\xbfa\r\n\n",
            "é\n".encode("utf-16"),
            bytes(range(256)) * 99,
        ):
            ids = self.call("tokenize", "--file", self.write("a.bin", content)).stdout
            self.assertEqual(
                self.call("tokenize", "--decode", "--file", "-", stdin=ids).stdout, content
            )

    def test_decode_refuses_what_is_no_array_of_ids(self) -> None:
        for text in (
            "",
            "1 2",
            "7",
            "[1,",
            '["a"]',
            "[1.5]",
            "[-1]",
            f"[{VOCABULARY}]",
            "[4294967297]",
        ):
            with self.subTest(text):
                self.assertEqual(
                    self.call("tokenize", "--decode", "--text", text, status=2).stdout, b""
                )
