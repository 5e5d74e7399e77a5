from __future__ import annotations

from harness import ProgramTest

LINES = "Café 🙂\nthe end\n"
JSON_LINES = '{"prompt": "Café 🙂"}\n{"prompt": "the end"}\n'
SAMPLING = ("--seed", 1, "--max-tokens", 3)
READERS = (
    (("generate", "--prompt-file", "-", "--json", *SAMPLING), LINES),
    (("generate", "--input", "-", "--json", *SAMPLING), JSON_LINES),
    (("score", "--file", "-", "--json"), LINES),
    (("score", "--input", "-", "--json"), LINES),
)


def as_people_save(text: str) -> dict[str, bytes]:
    windows = text.replace("\n", "\r\n")
    return {
        "byte-order mark": text.encode("utf-8-sig"),
        "CRLF": windows.encode(),
        "CR": text.replace("\n", "\r").encode(),
        "Notepad's UTF-16": ("\ufeff" + windows).encode("utf-16-le"),
        "big-endian UTF-16": ("\ufeff" + text).encode("utf-16-be"),
        "UTF-16 without a mark": text.encode("utf-16-le"),
        "blank lines around": f"\n{text}\n\n".encode(),
        "no last newline": text.rstrip().encode(),
    }


class TextFiles(ProgramTest):
    def test_a_file_as_people_save_it_gives_the_clean_file_s_result(self) -> None:
        for command, text in READERS:
            expected = self.call(*command, stdin=text.encode()).stdout
            for form, content in as_people_save(text).items():
                with self.subTest(command=command, form=form):
                    self.assertEqual(self.call(*command, stdin=content).stdout, expected)

    def test_a_prompt_file_keeps_its_inner_blank_lines_and_its_spaces(self) -> None:
        typed = self.call("generate", "--prompt", " a\n\n b", *SAMPLING).stdout
        read = self.call("generate", "--prompt-file", "-", *SAMPLING, stdin=b" a\r\n\r\n b\r\n")
        self.assertEqual(read.stdout, typed)

    def test_characters_and_line_ends_may_straddle_two_reads(self) -> None:
        # A line has an odd length in both encodings, so reads end at every place in one.
        line = "€🙂ab"
        text = line + "\r\n"
        expected = ((line + "\n") * 20_000).encode()
        for encoding in ("utf-8", "utf-16"):
            path = self.write("long.txt", (text * 20_000).encode(encoding))
            outcome = self.call("generate", "--prompt-file", path, "--max-tokens", 1)
            self.assertTrue(outcome.stdout.startswith(expected[:-1]))

    def test_a_legacy_code_page_is_named_with_its_line(self) -> None:
        for command, text in READERS:
            with self.subTest(command):
                content = ("\n" + text).encode("cp1252", errors="ignore")
                outcome = self.call(*command, stdin=content, status=2)
                self.assertRegex(outcome.stderr, "line 2: .*legacy code page")

    def test_what_is_not_text_is_refused(self) -> None:
        whole = "a🙂".encode("utf-16")
        for content in (whole[:-1], whole[:-2], "text".encode("utf-32"), b"PK\3\4\0\0"):
            with self.subTest(content):
                outcome = self.call("score", "--file", "-", stdin=content, status=2)
                self.assertIn("save it as UTF-8", outcome.stderr)
