"""Fails on an include that points the wrong way. docs/contributing.md has the rules.

usage: includes.py FILE...   (from the root of the checkout)
"""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

# A folder of lib/ includes only those after it.
LAYERS = [
    "c",
    "grammar",
    "engine",
    "sampling",
    "load",
    "doctor",
    "cuda",
    "cpu",
    "formats",
    "model",
    "text",
    "base",
]
# Inference is read without meeting a file format.
WITHOUT_FORMATS = {"engine", "sampling", "doctor", "cuda", "cpu"}

SEARCHED = [Path(name) for name in (".", "include", "lib", "examples/programs", "tests")]
INCLUDE = re.compile(r'\s*#\s*include\s*(["<])([^">]+)[">]')
STANDARD_HEADER = re.compile(r"[a-z_]+|(assert|float|inttypes|limits|math|std[a-z]+|string)\.h")


def part_of(file: Path) -> str:
    """A folder of lib/, such as lib/text, or else a folder of the root."""
    return "/".join(file.parts[: 2 if file.parts[0] == "lib" else 1])


def resolve(name: str, folders: list[Path]) -> Path | None:
    """The header of ours that an include names, or None for another project's."""
    paths = (Path(os.path.relpath(folder / name)) for folder in folders)
    return next((path for path in paths if path.is_file() and path.parts[0] != ".."), None)


def broken_rule(source: str, target: str) -> str | None:
    """The rule that one part breaks by including another."""
    if source in (target, "tests"):
        return None
    if source in ("include", "kernels"):
        return f"{source}/ includes nothing of ours from outside it"
    if target == "include":
        return None
    if source in ("examples", "bindings", "lib/grammar"):
        return f"{source}/ uses only the public API"
    if target == "kernels":
        return None
    upper, lower = source.removeprefix("lib/"), target.removeprefix("lib/")
    if upper not in LAYERS or lower not in LAYERS:
        return f"{target if upper in LAYERS else source}/ is not one of the library's layers"
    if LAYERS.index(lower) < LAYERS.index(upper):
        return f"{target}/ is above {source}/"
    if lower == "formats" and upper in WITHOUT_FORMATS:
        return f"{source}/ reaches lib/formats/ only through lib/load/"
    return None


def findings(file: Path) -> Iterator[str]:
    source = part_of(file)
    for number, line in enumerate(file.read_text("utf-8", "replace").splitlines(), 1):
        if not (include := INCLUDE.match(line)):
            continue
        quote, name = include.groups()
        header = resolve(name, [*file.parents, *SEARCHED] if quote == '"' else SEARCHED)
        rule = broken_rule(source, part_of(header)) if header else None
        if not header and source == "include" and not STANDARD_HEADER.fullmatch(name):
            rule = "include/ uses only standard headers and its own"
        if rule:
            yield f"{file}:{number}: error: includes {name}, but {rule}"


if __name__ == "__main__":
    found = [finding for name in sys.argv[1:] for finding in findings(Path(name))]
    sys.exit("\n".join(found) or 0)
