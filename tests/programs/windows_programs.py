"""The programs as Windows runs them. GPT2_EMULATOR is `wine` where this is not Windows."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from mock_hub import Hub

BIN = Path(os.environ["GPT2_BIN"]).resolve()
EMULATOR = os.getenv("GPT2_EMULATOR", "").split()
# No one code page holds all of these.
TEXT = "naïve Привет 日本語 🙂"
MODEL = "модель 模型"
SAMPLE = ("--prompt", TEXT, "--max-tokens", "5", "--seed", "1", "--quiet")
PATIENCE_SECONDS = 120


class WindowsPrograms(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="é"))
        self.addCleanup(shutil.rmtree, self.folder)
        self.env = os.environ | {"LC_ALL": "C.UTF-8", "HF_HOME": "cache", "HF_HUB_OFFLINE": "1"}
        self.call("make_model", "tiny", "--vocabulary", "300", "--positions", "80")
        (self.folder / "tiny").rename(self.folder / MODEL)

    def command(self, program: str, *flags: str) -> list[str]:
        return [*EMULATOR, str(BIN / f"{program}.exe"), *flags]

    def call(self, program: str, *flags: str, stdin: bytes = b"", status: int = 0) -> bytes:
        """The output, or after a failure the message."""
        done = subprocess.run(
            self.command(program, *flags),
            input=stdin,
            capture_output=True,
            cwd=self.folder,
            env=self.env,
            timeout=PATIENCE_SECONDS,
        )
        self.assertEqual(done.returncode, status, done.stderr.decode(errors="replace"))
        return done.stderr if status else done.stdout

    def test_arguments_paths_and_output_are_utf8(self) -> None:
        sample = self.call("generate", "--model", MODEL, *SAMPLE)
        self.assertTrue(sample.startswith(TEXT.encode()), sample)

        (self.folder / "начало.txt").write_text(TEXT, encoding="utf-16")
        self.call("convert", "--model", MODEL, "--output", "軽い.safetensors")
        flags = ("--model", "軽い.safetensors", "--prompt-file", "начало.txt", *SAMPLE[2:])
        self.assertEqual(self.call("generate", *flags), sample)

    def test_a_message_spells_a_path_as_it_was_given(self) -> None:
        (self.folder / MODEL / "config.json").write_text("<html>")
        self.assertIn(MODEL.encode(), self.call("generate", "--model", MODEL, status=3))

    def test_pipes_carry_every_byte_unchanged(self) -> None:
        every_byte = bytes(range(256)) + b"\r\n\n"
        ids = self.call("tokenize", "--model", MODEL, "--file", "-", stdin=every_byte)
        decoded = self.call("tokenize", "--model", MODEL, "--decode", "--file", "-", stdin=ids)
        self.assertEqual(decoded, every_byte)

    def test_a_batch_file_is_scored_line_by_line(self) -> None:
        (self.folder / "строки.jsonl").write_text((json.dumps({"text": TEXT}) + "\n") * 3)
        lines = self.call("score", "--model", MODEL, "--input", "строки.jsonl", "--json")
        self.assertEqual([json.loads(line)["logprob"] < 0 for line in lines.splitlines()], [1] * 3)

    def test_a_download_is_checked_and_lands_in_the_folder_that_was_named(self) -> None:
        files = {path.name: path.read_bytes() for path in (self.folder / MODEL).iterdir()}
        hub = Hub("someone/tiny", files)
        self.addCleanup(hub.stop)
        del self.env["HF_HUB_OFFLINE"]
        self.env["HF_ENDPOINT"] = hub.front.url
        sample = self.call("generate", "--model", hub.name, "--models-dir", "склад", *SAMPLE)
        self.assertEqual(sample, self.call("generate", "--model", MODEL, *SAMPLE))
        landed = (self.folder / "склад" / hub.name).glob("[!.]*")
        self.assertEqual({path.name: path.read_bytes() for path in landed}, files)

    def test_a_closed_pipe_ends_the_program_quietly(self) -> None:
        endless = ("--max-tokens", "1000000", "--ignore-eos", "--quiet")
        with subprocess.Popen(
            self.command("generate", "--model", MODEL, *endless),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            cwd=self.folder,
            env=self.env,
        ) as process:
            assert process.stdout and process.stderr
            process.stdout.read(1)
            process.stdout.close()
            self.assertEqual((process.wait(PATIENCE_SECONDS), process.stderr.read()), (0, b""))

    @unittest.skipIf(sys.platform == "win32", "only Wine makes a console of a POSIX terminal")
    def test_a_console_shows_the_text_and_ctrl_c_ends_it(self) -> None:
        import pty

        endless = ("--prompt", "naïveПривет", "--max-tokens", "1000000", "--ignore-eos", "--quiet")
        command = self.command("generate", "--model", MODEL, *endless)
        child, terminal = pty.fork()
        if child == 0:
            os.chdir(self.folder)
            os.execvpe(command[0], command, self.env)
        self.addCleanup(os.close, terminal)
        shown = b""
        while len(shown) < 1000:
            shown += os.read(terminal, 4096)
        os.write(terminal, b"\x03")
        with self.assertRaises(OSError):  # How Linux reports a terminal's end.
            while True:
                os.read(terminal, 4096)
        self.assertEqual(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), 130)
        self.assertIn("naïveПривет".encode(), shown)
