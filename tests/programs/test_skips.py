"""A test that cannot run must not look as if it had passed."""

import subprocess
import sys
import unittest
from pathlib import Path

from harness import BIN, ProgramTest
from run_tests import SKIPPED


class Skips(ProgramTest):
    def without_emulator(self, **variables: str) -> subprocess.CompletedProcess[str]:
        (self.folder / "make_model").symlink_to(BIN / "make_model")
        return subprocess.run(
            [sys.executable, "-B", "run_tests.py", "test_devices"],
            cwd=Path(__file__).parent,
            env=self.env | {"GPT2_BIN": str(self.folder)} | variables,
            capture_output=True,
            text=True,
            check=False,
        )

    def test_a_skip_is_reported_with_its_reason(self) -> None:
        run = self.without_emulator()
        self.assertEqual(run.returncode, SKIPPED, run.stderr)
        self.assertRegex(run.stdout, "^SKIPPED: .*CUDA emulator")

    @unittest.skipUnless(sys.platform == "linux", "the CUDA emulator runs only on Linux")
    def test_ci_fails_without_the_emulator(self) -> None:
        run = self.without_emulator(CI="true")
        self.assertEqual(run.returncode, 1)
        self.assertIn("CI needs the CUDA emulator", run.stderr)
