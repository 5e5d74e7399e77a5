"""The linters in .ci/ fail on seeded mistakes, and name the right place. `./run lint` runs this."""

import json
import re
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

# The file that includes, what it names, and whether it may.
INCLUDES = [
    ("lib/engine/a.cpp", '"load/x.hpp"', True),
    ("lib/load/open/a.cpp", '"formats/x.hpp"', True),
    ("lib/cuda/a.cpp", '"kernels/x.hpp"', True),
    ("lib/base/a.cpp", '"gpt2/x.hpp"', True),
    ("lib/base/a.cpp", "<spdlog/logger.h>", True),
    ("lib/grammar/a.cpp", "<gpt2/x.hpp>", True),
    ("examples/programs/hub/a.cpp", '"flags/x.hpp"', True),
    ("include/gpt2/a.hpp", "<string_view>", True),
    ("include/gpt2/a.h", "<stdint.h>", True),
    ("tests/a.cpp", '"formats/x.hpp"', True),
    ("lib/text/a.cpp", '"formats/x.hpp"', False),
    ("lib/text/a.cpp", '"../formats/x.hpp"', False),
    ("lib/base/a.cpp", "<load/x.hpp>", False),
    ("lib/engine/a.cpp", '"formats/x.hpp"', False),
    ("lib/cpu/a.hpp", '"lib/formats/x.hpp"', False),
    ("lib/engine/a.cpp", '"flags/x.hpp"', False),
    ("lib/unlisted/a.cpp", '"base/x.hpp"', False),
    ("lib/grammar/a.cpp", '"base/x.hpp"', False),
    ("kernels/cuda/a.cu", '"base/x.hpp"', False),
    ("kernels/cpu/a.hpp", '"gpt2/x.hpp"', False),
    ("examples/a.cpp", '"kernels/x.hpp"', False),
    ("bindings/python/a.cpp", '"base/x.hpp"', False),
    ("include/gpt2/a.hpp", '"base/x.hpp"', False),
    ("include/gpt2/a.hpp", "<cuda_runtime.h>", False),
]

CLEAN = {
    "lib/a/shared.hpp": "#pragma once\n\nint shared();\n",
    "lib/a/first.cpp": '#include "shared.hpp"\n\nint first() { return shared(); }\n',
    "lib/a/second.cpp": '#include "shared.hpp"\n\nint second() { return shared(); }\n',
    "lib/a/second_absent.cpp": "int second() { return 0; }\n",
    "lib/b/third.cpp": "int third() { return 0; }\n",
}

# A file, a line to add to it, and the check that must object. Some see only the main file.
MISTAKES = [
    ("lib/a/shared.hpp", "int BadName();", "readability-identifier-naming"),
    ("lib/a/shared.hpp", "int defined_here = 1;", "misc-definitions-in-headers"),
    (
        "lib/a/shared.hpp",
        "template <class T> T twice(T x) { int* p = 0; return p ? x : x + x; }",
        "modernize-use-nullptr",
    ),
    ("lib/a/first.cpp", "int four(int unused) { return twice(2); }", "misc-unused-parameters"),
    ("lib/a/second.cpp", '#include "shared.hpp"', "readability-duplicate-include"),
    ("lib/a/second.cpp", "namespace a {} namespace b = a;", "misc-unused-alias-decls"),
    ("lib/a/second_absent.cpp", "int* nothing = 0;", "modernize-use-nullptr"),
    ("lib/b/third.cpp", "int* none = 0;", "modernize-use-nullptr"),
]


class Linters(unittest.TestCase):
    def setUp(self) -> None:
        self.root = Path(tempfile.mkdtemp()).resolve()
        self.addCleanup(shutil.rmtree, self.root)
        shutil.copytree(ROOT / ".ci", self.root / ".ci")
        shutil.copy(ROOT / ".clang-tidy", self.root)

    def write(self, name: str, text: str) -> None:
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_text(text)

    def lint(self, script: str, *arguments: str) -> tuple[int, str]:
        command = [sys.executable, f".ci/{script}", *arguments]
        done = subprocess.run(command, cwd=self.root, capture_output=True, text=True)
        return done.returncode, done.stdout + done.stderr

    def test_an_include_that_points_the_wrong_way_fails(self) -> None:
        for folder in ["lib/base", "lib/formats", "lib/load", "kernels", "include/gpt2"]:
            self.write(f"{folder}/x.hpp", "")
        self.write("examples/programs/flags/x.hpp", "")
        for file, header, allowed in INCLUDES:
            with self.subTest(file=file, header=header):
                self.write(file, f"// A comment.\n#include {header}\n")
                status, output = self.lint("includes.py", file)
                self.assertEqual(status, 0 if allowed else 1, output)
                self.assertEqual(output.startswith(f"{file}:2: error: "), not allowed)

    def test_clang_tidy_finds_mistakes_in_joined_files_at_their_own_lines(self) -> None:
        for name, text in CLEAN.items():
            self.write(name, text)
        members = [self.root / f"lib/{name}.cpp" for name in ("a/first", "a/second", "b/third")]
        unit = self.root / "build/unity/a/lib-a.cpp"
        self.write(str(unit), "".join(f'#include "{member}"\n' for member in members))
        command = f"c++ -std=c++20 -o a.dir/a.o -c {unit}"
        entry = {"directory": str(self.root), "file": str(unit), "command": command}
        self.write("build/compile_commands.json", json.dumps([entry]))
        self.write(".gitignore", "build")
        subprocess.run(["git", "init", "--quiet"], cwd=self.root, check=True)
        self.assertEqual(self.lint("tidy.py", "build", "1"), (0, ""))

        # Two folders may use one name.
        self.write("lib/b/third.cpp", "int first() { return 0; }\n")
        status, output = self.lint("tidy.py", "build", "1")
        self.assertEqual(status, 0, output)
        self.assertIn("check some folders twice", output)

        expected = set()
        for name, line, check in MISTAKES:
            text = f"{(self.root / name).read_text()}{line}\n"
            self.write(name, text)
            expected.add((str(self.root / name), str(text.count("\n")), check))
        status, output = self.lint("tidy.py", "build", "1")
        self.assertEqual(status, 1)
        found = re.findall(r"(?m)^(.*):(\d+):\d+: error: .*\[([a-z-]+)", output)
        self.assertEqual(set(found), expected)


if __name__ == "__main__":
    unittest.main()
