from __future__ import annotations

import os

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
        "no last newline": text.rstrip().encode(),
    }


class TextFiles(ProgramTest):
    def test_a_file_as_people_save_it_gives_the_clean_file_s_result(self) -> None:
        for command, text in READERS:
            expected = self.call(*command, stdin=text.encode()).stdout
            for form, content in as_people_save(text).items():
                with self.subTest(command=command, form=form):
                    self.assertEqual(self.call(*command, stdin=content).stdout, expected)

    def test_a_file_loses_only_its_one_final_line_end(self) -> None:
        for text in (" a\n\n b", "Chapter 1\n", "\n\nEnd\n\n"):
            saved = (text + "\n").replace("\n", "\r\n").encode()
            typed = self.call("generate", "--prompt", text, *SAMPLING)
            read = self.call("generate", "--prompt-file", "-", *SAMPLING, stdin=saved)
            self.assertEqual(read.stdout, typed.stdout)
            scored = self.call("score", "--file", "-", "--json", stdin=saved)
            self.assertEqual(scored.record["text"], text)

    def test_utf_16_without_a_byte_order_mark_is_refused(self) -> None:
        for text in ("一天，小猫在家。", "Привет", "مرحبا", "Plain"):  # noqa: RUF001
            for encoding in ("utf-16-le", "utf-16-be"):
                for flag in ("--file", "--input"):
                    outcome = self.call("score", flag, "-", stdin=text.encode(encoding), status=2)
                    self.assertRegex(outcome.stderr, "not UTF-8 text.*byte-order mark")

    def test_line_ends_are_not_seen_in_the_bytes_of_other_characters(self) -> None:
        text = "\u4e0a\u0a0d\u0d0a\u0100\x01 stays"
        for encoding in ("utf-8", "utf-16-le", "utf-16-be"):
            content = f"\ufeff{text}\r\n".encode(encoding)
            outcome = self.call("score", "--input", "-", "--json", stdin=content)
            self.assertEqual(outcome.record["text"], text)

    def test_an_endless_input_is_refused_with_the_limit(self) -> None:
        for command, limit in (
            (("score", "--input"), "16 MiB"),
            (("score", "--column", "text", "--input"), "16 MiB"),
            (("generate", "--prompt-file"), "128 MiB"),
            (("tokenize", "--file"), "128 MiB"),
        ):
            outcome = self.call(*command, "/dev/zero", status=2)
            self.assertIn(f"longer than {limit}, the limit", outcome.stderr)

    def test_a_file_beyond_the_limit_is_refused_unread(self) -> None:
        os.truncate(self.folder / self.write("huge.txt", b""), 2**40)
        self.assertIn("128 MiB", self.call("score", "--file", "huge.txt", status=2).stderr)

    def test_the_lines_around_one_that_is_too_long_still_run(self) -> None:
        path = self.write("a.txt", b"one\r\n" + b"x" * (2**24 + 99_999) + b"\r\nthree\r\n")
        one, two, three = self.call("score", "--input", path, "--json", status=2).records
        self.assertEqual((one["text"], three["text"], three["index"]), ("one", "three", 2))
        self.assertIn("line 2: the line is longer than 16 MiB", two["error"]["message"])

    def test_a_file_that_is_both_input_and_output_is_refused(self) -> None:
        path = self.folder / self.write("a.txt", b"The cat\n")
        for stream in ("stdout", "stderr"):
            with path.open("ab") as appended, path.open("rb") as read:
                for source in (path, "-"):
                    streams = {"stdin": read, stream: appended}
                    self.finish(self.start("score", "--input", source, **streams), status=2)
            self.assertEqual(path.read_bytes() == b"The cat\n", stream == "stdout")
        with path.open("wb") as emptied:
            outcome = self.finish(self.start("score", "--file", path, stdout=emptied), status=2)
        self.assertIn("the shell has emptied it", outcome.stderr)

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
