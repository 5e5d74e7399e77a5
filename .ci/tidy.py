"""Runs clang-tidy on every file of a build, and fails on any finding.

Nearly all of clang-tidy's time goes to the headers that a file includes, so the files of several
folders are checked together. Their text is pasted into one file, because some checks look at the
main file alone.

usage: tidy.py BUILD_FOLDER JOBS
"""

import json
import re
import shlex
import subprocess
import sys
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]

# Undefining a macro makes readability-duplicate-include forget the previous file's includes.
BETWEEN_FILES = "#undef GPT2_NEXT_FILE"

# Larger units would save little more, and leave cores idle at the end.
MOST_JOINED_BYTES = 250_000

# Flags that only steer g++'s optimiser or its own warnings.
DROPPED_FLAGS = re.compile("-O.?|--param=.*|-Wno-subobject-linkage")

CLANG_FLAGS = [
    # Without carets, clang does not count aloud the warnings that it hides in system headers.
    "-fno-caret-diagnostics",
    # A template is parsed only where it is used, which spares most of the standard library.
    "-fdelayed-template-parsing",
    "-Wno-unknown-warning-option",
]


@dataclass
class Unit:
    directory: str
    flags: list[str]
    files: list[Path] = field(default_factory=list)
    # Units of the same target and flags may be joined. Empty for a file that must stay alone.
    target: str = ""

    def size(self) -> int:
        return sum(file.stat().st_size for file in self.files)


def tracked_sources() -> set[Path]:
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    names = subprocess.check_output([*command, "*.c", "*.cpp", "*.cu"], cwd=ROOT, text=True)
    return {ROOT / name for name in names.split("\0") if (ROOT / name).is_file()}


def find_units(build: Path, sources: set[Path]) -> list[Unit]:
    """One unit for each target, folder and set of flags, and one for each file that needs it."""
    units: dict[tuple[str, ...], Unit] = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"])
        output = words.index("-o")
        target = words[output + 1].split(".dir/")[0]
        flags = [word for word in words[1:output] if not DROPPED_FLAGS.fullmatch(word)]
        files = [Path(entry["file"]).resolve()]
        if files[0].is_relative_to(build / "unity"):
            files = [Path(name).resolve() for name in re.findall(r'"(.*)"', files[0].read_text())]
        for file in filter(sources.__contains__, files):
            # A macro would reach into the files after it.
            alone = file.suffix != ".cpp" or re.search(rb"(?m)^#define", file.read_bytes())
            key = (target, str(file if alone else file.parent), *flags)
            unit = Unit(entry["directory"], flags, target="" if alone else target)
            units.setdefault(key, unit).files.append(file)
    return list(units.values())


def add_unbuilt(units: list[Unit], sources: set[Path]) -> None:
    """A file that stands in for an absent library gets by with the flags of a neighbour."""
    built = {file: unit for unit in units for file in unit.files}
    for file in sorted(sources - built.keys()):
        neighbours = [unit for other, unit in built.items() if other.parent == file.parent]
        if file.name.endswith("_absent.cpp") and neighbours:
            units.append(Unit(neighbours[0].directory, neighbours[0].flags, [file]))
        else:
            name = file.relative_to(ROOT)
            print(f"lint: clang-tidy skips {name}, which this configuration does not compile")


def group(units: list[Unit]) -> list[list[Unit]]:
    """The units that can be checked as one. The largest come first, so that no core ends late."""
    groups: list[list[Unit]] = []
    for unit in units:
        for others in groups:
            alike = unit.target and (others[0].target, others[0].flags) == (unit.target, unit.flags)
            if alike and sum(map(Unit.size, [*others, unit])) <= MOST_JOINED_BYTES:
                others.append(unit)
                break
        else:
            groups.append([unit])
    return sorted(groups, key=lambda units: -sum(map(Unit.size, units)))


def paste(files: Iterable[Path], joined: Path) -> list[str]:
    """Writes the files into one, and returns the place that each of its lines came from."""
    lines, places = [], []
    for file in files:
        own = [*file.read_bytes().splitlines(), BETWEEN_FILES.encode()]
        lines += own
        places += [f"{file}:{number}" for number in range(1, len(own) + 1)]
    joined.write_bytes(b"\n".join(lines) + b"\n")
    return places


def check(unit: Unit, scratch: Path) -> str:
    """What clang-tidy finds in the unit, at its places in the real files."""
    main, places = unit.files[0], []
    if len(unit.files) > 1:
        main, places = scratch, paste(unit.files, scratch)
    command = ["clang-tidy", "--quiet", f"--config-file={ROOT / '.clang-tidy'}", str(main), "--"]
    folders = dict.fromkeys(f"-iquote{file.parent}" for file in unit.files)
    done = subprocess.run(
        [*command, *unit.flags, *CLANG_FLAGS, *folders],
        cwd=unit.directory,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    )
    if done.returncode == 0:
        return ""
    report = re.sub(
        rf"{re.escape(str(scratch))}:(\d+)", lambda m: places[int(m[1]) - 1], done.stdout
    )
    return report or f"clang-tidy ended with {done.returncode} on {unit.files[0]}\n"


def check_group(units: list[Unit], scratch: Path) -> str:
    """Two folders may use one name, so a finding counts only if a folder has it by itself."""
    files = [file for unit in units for file in unit.files]
    joined = check(Unit(units[0].directory, units[0].flags, files), scratch)
    if not joined or len(units) == 1:
        return joined
    report = "".join(check(unit, scratch) for unit in units)
    if not report:
        clash = re.search(".*error: .*", joined)
        print(f"lint: clang-tidy had to check some folders twice: {clash[0] if clash else joined}")
    return report


def main(build: Path, jobs: int) -> int:
    sources = tracked_sources()
    units = find_units(build, sources)
    add_unbuilt(units, sources)
    groups = group(units)
    (build / "tidy").mkdir(exist_ok=True)
    scratch = [build / "tidy" / f"{number}.cpp" for number in range(len(groups))]
    status = 0
    with ThreadPoolExecutor(jobs) as pool:
        for report in pool.map(check_group, groups, scratch):
            print(report, end="", flush=True)
            status |= bool(report)
    return status


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve(), int(sys.argv[2])))
