"""`generate --interactive` on a pseudo-terminal, where Ctrl-C and Ctrl-D are keys."""

from __future__ import annotations

import fcntl
import os
import pty
import re
import select
import signal
import termios

from harness import PATIENCE_SECONDS, ProgramTest, files_in, tiny_model

CTRL_C = "\x03"
CTRL_D = "\x04"
UP, RIGHT, LEFT = "\x1b[A", "\x1b[C", "\x1b[D"
BACKSPACE, DELETE, HOME = "\x7f", "\x1b[3~", "\x1b[H"
PROMPT = "\n> "
ENDLESS = ("--max-tokens", 2_000_000_000)


class Interactive(ProgramTest):
    def setUp(self) -> None:
        super().setUp()
        # The tiny model writes any bytes, and a real one writes text. "t" and "h" have a merge, so
        # this one's tokens are not those that its text would be encoded to.
        letters = self.call("tokenize", "--text", "a~h~t").record[::2]
        self.sampling = [f"--logit-bias={token}=1000" for token in letters]
        self.sampling += ["--temperature=20", "--top-k=3", "--seed=1", "--max-tokens=20"]

    def launch(self, *flags: object) -> None:
        self.terminal, theirs = pty.openpty()
        self.window = os.fdopen(self.terminal, "rb")
        self.addCleanup(self.window.close)
        self.process = self.start(
            "generate",
            "--interactive",
            *self.sampling,
            *flags,
            **dict.fromkeys(("stdin", "stdout", "stderr"), theirs),
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
        os.close(theirs)

    def begin(self, *flags: object) -> str:
        self.launch(*flags)
        return self.press("", PROMPT)

    def press(self, keys: str, until: str | None) -> str:
        """What the screen gets, up to `until` or to the program's end."""
        os.write(self.terminal, keys.encode(errors="surrogateescape"))
        shown = b""
        while until is None or not re.search(until.encode(), shown):
            self.assertTrue(select.select([self.terminal], [], [], PATIENCE_SECONDS)[0], shown)
            try:
                more = os.read(self.terminal, 4096)
            except OSError:  # Linux reports a terminal's end as an error.
                more = b""
            if not more:
                self.assertIsNone(until, shown)
                break
            shown += more
        return shown.decode(errors="replace").replace("\r\n", "\n")

    def enter(self, line: str) -> str:
        return self.press(line + "\n", PROMPT)

    def leave(self, keys: str = CTRL_D, status: int = 0) -> str:
        shown = self.press(keys, None)
        self.assertEqual(self.process.wait(PATIENCE_SECONDS), status, shown)
        return shown

    def story(self, name: str = "story-1.txt") -> str:
        return (self.folder / name).read_text().removesuffix("\n")

    def test_a_turn_continues_as_plain_generate_does(self) -> None:
        expected = self.call("generate", "--prompt", "Once", *self.sampling).stdout.decode()
        self.begin()
        self.assertIn(expected, self.enter("Once "))
        self.assertIn("--story story-1.txt", self.leave())
        self.assertEqual(self.story() + "\n", expected)

    def test_a_story_gets_the_tokens_that_go_before_a_text_and_not_those_after(self) -> None:
        config = b'{"add_bos_token": true, "add_eos_token": true}'
        for name, content in (files_in(tiny_model()) | {"tokenizer_config.json": config}).items():
            self.write(f"wrapped/{name}", content)
        self.model = "wrapped"
        expected = self.call("generate", "--prompt", "Once", *self.sampling).stdout.decode()
        self.begin("--verbose")
        shown = self.enter("Once")
        self.assertIn(expected, shown)
        whole = self.call("tokenize", "--text", "Once").record
        self.assertIn(f"of the {len(whole) - 1} tokens in view", shown)

    def test_enter_alone_asks_for_more_even_as_the_first_key(self) -> None:
        self.begin()
        self.enter("")
        self.enter("")
        self.assertRegex(self.story(), "^[aht]{40}$")

    def test_typed_text_is_joined_by_a_space_where_one_belongs(self) -> None:
        self.begin("--max-tokens", 1)
        for line in ("One", "two", ", three", "/line", "Four", " /five", "六"):
            self.enter(line)
        self.assertRegex(self.story(), r"^One\w two\w, three\w\nFour\w /five\w六\w$")

    def test_pasted_lines_are_one_passage(self) -> None:
        self.begin()
        self.enter("One\n\nTwo")
        self.assertRegex(self.story(), "^One\n\nTwo[aht]{20}$")

    def test_the_keys_edit_a_line_by_whole_characters(self) -> None:
        self.begin("--max-tokens", 0)
        for keys, line in (
            (f"abc{LEFT}{LEFT}X", "aXbc"),
            (f"é六😀{LEFT}{BACKSPACE}Я", "éЯ😀"),
            (f"xone{HOME}{DELETE}{RIGHT}\t", "o\tne"),
            ("one two\x1b[1;5DX", "one Xtwo"),
            (f"{UP}{UP}!", "one Xtwo!"),
        ):
            self.enter(keys)
            self.assertEqual(self.story(), line)
            self.enter("/undo")

    def test_a_long_paste_arrives_whole(self) -> None:
        self.begin("--max-tokens", 0)
        line = "ж" * 2500
        self.enter(f"{line}\r\n{line}")
        self.assertEqual(self.story(), f"{line}\n{line}")

    def test_a_line_that_is_not_utf8_is_left_out(self) -> None:
        self.begin()
        self.assertIn("left out", self.enter("caf\udce9 noir"))
        self.assertIn("nothing to undo", self.enter("/undo"))

    def test_redo_puts_back_what_undo_took_until_the_story_goes_on(self) -> None:
        self.begin("--prompt", "Once")
        whole = self.story()
        for line in ("/undo", "/undo", "/redo"):
            self.enter(line)
        self.assertEqual(self.story(), "Once")
        self.enter("/redo")
        self.assertEqual(self.story(), whole)
        for line in ("/undo", "more"):
            self.enter(line)
        self.assertIn("nothing to redo", self.enter("/redo"))

    def test_a_setting_that_is_changed_acts_as_its_flag_does(self) -> None:
        flags = ("--temperature", 9, "--max-tokens", 30, "--seed", 5, "--stop", "aaaa", "--heal")
        expected = self.call("generate", "--prompt", "Once", *self.sampling, *flags).stdout.decode()
        self.begin()
        for words in ("temperature 9", "max_tokens 30", "--seed 5", "stop aaaa", "heal on"):
            self.assertNotIn("error", self.enter(f"/set {words}"))
        for words, message in (
            ("temprature 1", "temperature"),
            ("max-tokens many", "max-tokens must be a number"),
            ("min-p 2", "min.p"),
        ):
            self.assertRegex(self.enter(f"/set {words}"), f"error.*{message}")
        self.enter("Once")
        self.assertEqual(self.story() + "\n", expected)

    def test_the_passage_on_screen_is_saved_when_the_terminal_goes(self) -> None:
        for name, end in (
            ("closed.txt", None),
            ("terminated.txt", signal.SIGTERM),
        ):
            self.begin("--story", name, *ENDLESS)
            (written,) = re.findall("Once[aht]{30}", self.press("Once\n", "Once[aht]{30}"))
            if end:
                self.process.send_signal(end)
                self.press("", None)
            self.window.close()
            self.assertNotEqual(self.process.wait(PATIENCE_SECONDS), 0)
            self.assertTrue(self.story(name).startswith(written))

    def test_a_story_with_neither_its_file_nor_a_terminal_gets_a_new_file(self) -> None:
        self.begin("--story", "a.txt")
        self.write("a.txt", b"Edited")
        self.enter("Once")
        self.window.close()
        self.process.wait(PATIENCE_SECONDS)
        self.assertRegex(self.story(), "^Once[aht]{20}$")

    def test_retry_replaces_the_last_passage_and_undo_takes_passages_back(self) -> None:
        self.begin("--prompt", "Once")
        first = self.story()
        self.enter("/retry")
        self.assertRegex(self.story(), "^Once[aht]{20}$")
        self.assertNotEqual(self.story(), first)
        self.assertIn(self.story(), self.enter("/show"))
        for expected in ("Once", ""):
            self.enter("/undo")
            self.assertEqual(self.story(), expected)
        self.assertIn("nothing to undo", self.enter("/undo"))
        self.leave("/quit\n")

    def test_each_turn_computes_only_the_new_text_and_part_of_a_page(self) -> None:
        self.begin("--verbose", "--prompt", "~" * 20)
        counts = []
        for line in ("", "", "/retry"):
            counts += re.findall(r"reused (\d+) of the (\d+)", self.enter(line))
        self.assertEqual(counts, [("32", "40"), ("48", "60"), ("48", "60")])

    def test_the_model_never_sees_a_stop_string_or_a_passage_that_was_undone(self) -> None:
        self.begin("--verbose", "--stop", "a", "--heal", "--prompt", "~")
        for line in ("", "/undo", "", "/retry"):
            self.enter(line)
        story = self.story()
        self.assertNotIn("a", story)
        # Healing takes the last token off, and a token is at most "th".
        (seen,) = re.findall(r"of the (\d+) tokens", self.enter("~"))
        self.assertLessEqual(int(seen), len(story + " ~"))

    def test_ctrl_c_stops_the_model_and_keeps_the_story(self) -> None:
        self.begin(*ENDLESS)
        (written,) = re.findall("Once[aht]{30}", self.press("Once\n", "Once[aht]{30}"))
        self.press(CTRL_C, PROMPT)
        self.assertTrue(self.story().startswith(written))
        self.enter("/undo")
        self.assertEqual(self.story(), "Once")
        self.assertIn("story-1.txt", self.leave(CTRL_C, status=130))

    def test_typed_text_outlives_a_program_that_is_killed(self) -> None:
        self.begin(*ENDLESS)
        self.press("Once\n", "Once[aht]")
        self.process.kill()
        self.assertEqual(self.story(), "Once")

    def test_a_story_file_is_continued_and_no_other_is_replaced(self) -> None:
        self.write("story-1.txt", b"Another")
        self.write("draft.txt", "Café\r\n".encode("utf-16"))
        self.assertIn("Café", self.begin("--story", "draft.txt"))
        self.assertIn("nothing to undo", self.enter("/undo"))
        self.enter("noir")
        self.assertRegex(self.story("draft.txt"), "^Café noir[aht]{20}$")
        self.assertIn("exists already", self.enter("/save story-1.txt"))
        self.leave()

        self.begin("--prompt", "Once")
        self.assertEqual(self.story(), "Another")
        self.assertRegex(self.story("story-2.txt"), "^Once")

    def test_a_story_that_cannot_be_saved_is_printed_or_saved_elsewhere(self) -> None:
        def lose_the_folder() -> None:
            (self.folder / "gone").mkdir()
            self.begin("--story", "gone/a.txt")
            (self.folder / "gone").rmdir()
            self.assertIn("/save FILE", self.enter("Once" * 20))

        lose_the_folder()
        shown = self.leave(status=1)
        lose_the_folder()
        self.enter("/save my story.txt")
        self.leave()
        self.assertRegex(self.story("my story.txt"), "^(Once){20}[aht]{20}$")
        self.assertIn(self.story("my story.txt"), shown)

    def test_another_program_s_edit_is_never_replaced(self) -> None:
        for name, flags in (("old.txt", ("--prompt", "Once")), ("new.txt", ())):
            self.begin("--story", name, *flags)
            self.write(name, b"Edited")
            self.assertRegex(self.enter("more"), "changed by another program.*/save FILE")
            self.enter(f"/save kept-{name}")
            self.leave()
            self.assertEqual(self.story(name), "Edited")
            self.assertRegex(self.story(f"kept-{name}"), "more[aht]{20}$")

    def test_a_resumed_story_keeps_the_breaks_at_its_ends(self) -> None:
        self.write("a.txt", b"\n\nOne\n\n\n")
        self.begin("--story", "a.txt")
        self.enter("Two")
        self.assertRegex(self.story("a.txt"), r"\A\n\nOne\n\nTwo[aht]{20}\Z")

    def test_a_character_that_a_turn_cuts_off_comes_whole_in_the_next(self) -> None:
        # The model writes these three bytes in order, a token for each.
        tokens = self.call("tokenize", "--text", "aé").record
        self.sampling = [f"--logit-bias={t}={3000 - 1000 * n}" for n, t in enumerate(tokens)]
        self.sampling += ["--temperature=0", "--no-repeat-ngram=1", "--prompt=~"]
        for most in (1, 2):
            self.begin("--max-tokens", most, "--story", f"{most}.txt")
            self.assertEqual(self.story(f"{most}.txt"), "~a")
            self.enter("")
            self.assertEqual(self.story(f"{most}.txt"), "~aé")

    def test_a_misspelt_command_is_not_added_and_an_empty_story_leaves_no_file(self) -> None:
        self.begin()
        self.assertIn("/help", self.enter("/udno"))
        self.assertIn("/undo", self.enter("/help"))
        self.leave()
        self.assertEqual(list(self.folder.iterdir()), [])

    def test_wrong_flags_are_refused_before_anything_is_typed(self) -> None:
        for flags in (
            ("--json",),
            ("--samples", 2),
            ("--min-p", 2),
            ("--story", "."),
            ("--story", "missing/a.txt"),
        ):
            with self.subTest(flags):
                self.launch(*flags)
                self.assertNotIn(PROMPT, self.leave("", status=2))
