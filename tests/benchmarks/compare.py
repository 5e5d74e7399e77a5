"""Times GPT-2 124M beside other engines, on the same weights, threads and token counts.

A short pilot picks each peer's fastest mode, and its fastest that passes our int8 fidelity gate.
These race in interleaved rounds, so that a busy moment slows all engines alike. Converted models,
the peers' fidelity and the raw figures are kept in build/peers.
"""

import argparse
import json
import os
import platform
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path

import chart
import report
from peers import Peer, RunError
from project import BUILD, real_model, report_progress
from results import OURS, Entry, Results, fastest, peers_in, rival_in
from screening import CHECK_PROMPT, Screen, check_continuation, our_greedy_tokens
from turns import Turns
from workloads import ENGINES, PEERS, ROWS, WORKLOADS, Row

PILOT_TOKENS = 16
# A peer below this share of its row's rival is timed only once. Most of a round would go on those.
CONTENDING_SHARE = 2 / 3
# The pilot that picks the modes for each race. The other races have only one mode to pick from.
PILOTS = {name: name for name in WORKLOADS if name != "scoring"}
PILOTS |= {"first-token": "generation", "greedy": "generation"}
LOOKUP_DRAFTS = (3, 10)


@contextmanager
def noting_problems(name: str, results: Results) -> Iterator[None]:
    try:
        yield
    except RunError as error:
        report_progress(f"going on without {name}: {error}")
        results.problems[name] = str(error)


def prepare(keys: list[str], folder: Path, results: Results) -> dict[str, Peer]:
    continuation = our_greedy_tokens(folder, CHECK_PROMPT, 16)
    peers = {}
    for key in keys:
        report_progress(f"preparing {PEERS[key]}")
        with noting_problems(PEERS[key], results):
            peer = Peer(key, folder, results.threads)
            check_continuation(peer, continuation)
            peers[key], results.versions[key] = peer, peer.version
    return peers


def apply_gate(screen: Screen, peers: list[Peer], results: Results) -> None:
    results.reference = screen.reference
    results.fidelity[f"{OURS} int8"] = screen.ours()
    for peer in peers:
        for mode in peer.modes[1:]:
            mode.passes = False
            with noting_problems(mode.name, results):
                results.fidelity[mode.name] = screen.theirs(peer, mode)
                mode.passes = results.fidelity[mode.name].passes


def winners(rows: list[Row], entries: list[Entry]) -> list[Entry]:
    """For each row, each peer's fastest entry and its fastest that passes."""
    found = set()
    for row in rows:
        for key in row.peers:
            own = [entry for entry in peers_in(row, entries) if entry.engine == key]
            found |= {fastest(own), fastest(entry for entry in own if entry.passes)}
    return [entry for entry in entries if entry in found]


def run_pilot(peer: Peer, rows: list[Row], results: Results) -> None:
    """Tries every mode at the first setting, and then the winners at the other settings."""
    served: dict[str, list[Row]] = {}
    for row in rows:
        if row.race in PILOTS:
            served.setdefault(PILOTS[row.race], []).append(row)
            results.pilots.setdefault(PILOTS[row.race], [])

    def try_out(entry: Entry, names: list[str]) -> None:
        if not names:
            return
        report_progress(f"pilot: {entry.name}, {entry.setting}")
        works = [WORKLOADS[name] for name in names]
        short = [asdict(replace(work, tokens=min(work.tokens, PILOT_TOKENS))) for work in works]
        with noting_problems(f"{entry.name}, {entry.setting}", results):
            rates = peer.ask("time", entry, works=short, pilot=True).answer()["rates"]
            for name, rate in zip(names, rates, strict=True):
                results.pilots[name].append(replace(entry, rates=[rate]))

    for mode in peer.modes:
        try_out(mode, [name for name in served if any(peers_in(r, [mode]) for r in served[name])])
    leading = {name: winners(served[name], results.pilots[name]) for name in served}
    for mode in peer.modes:
        names = [name for name in served if any(e.name == mode.name for e in leading[name])]
        for setting in peer.settings[1:]:
            try_out(replace(mode, setting=setting), names)
        for setting in peer.batch_settings:
            try_out(replace(mode, setting=setting), [name for name in names if name == "batch"])


def line_up(race: str, rows: list[Row], peers: list[Peer], results: Results) -> list[Entry]:
    entries = winners(rows, results.pilots.get(PILOTS.get(race, ""), []))
    for peer in peers:
        if race not in PILOTS or len(peer.modes) == 1:
            entries += [mode for mode in peer.modes if any(peers_in(row, [mode]) for row in rows)]
    if race == "greedy":
        entries = [
            replace(entry, setting=f"{entry.setting}, drafts of {drafts}")
            for entry in entries
            for drafts in LOOKUP_DRAFTS
        ]
    ours = [Entry(OURS, mode) for mode in dict.fromkeys(row.our_mode for row in rows)]
    return ours + [replace(entry, rates=[]) for entry in entries]


def contends(entry: Entry, rows: list[Row], entries: list[Entry]) -> bool:
    rivals = [rival_in(row, entries) for row in rows if peers_in(row, [entry])]
    return entry.engine == OURS or any(
        rival is None or entry.rate >= CONTENDING_SHARE * rival.rate for rival in rivals
    )


def run_race(race: str, rows: list[Row], entries: list[Entry], turns: Turns) -> list[Entry]:
    results = turns.results
    running = entries
    for number in range(results.rounds):
        report_progress(f"{race}: round {number + 1} of {results.rounds}")
        # Nobody always goes first.
        for entry in running if number % 2 == 0 else reversed(running):
            if entry.engine == OURS:
                entry.rates.append(turns.take(race, entry))
                continue
            with noting_problems(f"{entry.name} in {race}", results):
                entry.rates.append(turns.take(race, entry))
        running = [entry for entry in running if len(entry.rates) > number]
        if number == 0:
            running = [entry for entry in running if contends(entry, rows, running)]
    return [entry for entry in entries if entry.rates]


def compare(rows: list[Row], keys: list[str], text: Path, results: Results) -> None:
    folder = real_model("gpt2")
    (BUILD / "peers").mkdir(exist_ok=True)
    wanted = [key for key in ENGINES if key in keys and any(key in row.peers for row in rows)]
    gated = any(row.race in PILOTS for row in rows)
    # transformers is the reference for fidelity even when it does not race.
    reference = ["transformers"] if gated and "transformers" not in wanted else []
    prepared = prepare(wanted + reference, folder, results)
    peers = [peer for key, peer in prepared.items() if key in wanted]
    if gated:
        apply_gate(Screen(folder, text, prepared.get("transformers")), peers, results)
    for peer in peers:
        if len(peer.modes) > 1:
            run_pilot(peer, rows, results)

    turns = Turns(folder, text, prepared, results)
    for race in dict.fromkeys(row.race for row in rows):
        own_rows = [row for row in rows if row.race == race]
        entries = line_up(race, own_rows, peers, results)
        if race == "tokenizing" and "tiktoken" in keys:
            entries.append(Entry("tiktoken"))
        results.races[race] = run_race(race, own_rows, entries, turns)


def processor_name() -> str:
    info = Path("/proc/cpuinfo")
    found = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return found[1] if found else platform.machine()


def parse_arguments() -> argparse.Namespace:
    works = list(dict.fromkeys(row.work for row in ROWS))
    parser = argparse.ArgumentParser(prog="./run compare", description=__doc__)
    parser.add_argument("--work", nargs="+", choices=works, default=works)
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=list(PEERS))
    parser.add_argument("--rounds", type=int, default=5, help="by default 5")
    parser.add_argument("--threads", type=int, default=2, help="by default 2")
    parser.add_argument("--chart", type=Path, metavar="FILE.svg", help="draw the int8 rows")
    arguments = parser.parse_args()
    if min(arguments.rounds, arguments.threads) < 1:
        parser.error("--rounds and --threads must be at least 1")
    arguments.text = Path(os.getenv("GPT2_TEST_DATA", "")) / "text" / "wiki.test.raw"
    if not arguments.text.is_file():
        parser.error("set GPT2_TEST_DATA to a folder that holds text/wiki.test.raw")
    if arguments.chart and not set(arguments.work) & set(chart.TITLES):
        parser.error(f"--chart needs one of these in --work: {', '.join(chart.TITLES)}")
    if arguments.chart and not arguments.chart.parent.is_dir():
        parser.error(f"the folder for {arguments.chart} is missing")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    rows = [row for row in ROWS if row.work in arguments.work]
    results = Results(processor_name(), arguments.threads, arguments.rounds)
    try:
        compare(rows, arguments.peers, arguments.text, results)
    except RunError as error:
        sys.exit(f"error: {error}")
    figures = BUILD / "peers" / "compare.json"
    figures.write_text(json.dumps(asdict(results), indent=1) + "\n")
    report.print_report(rows, results)
    if arguments.chart:
        arguments.chart.write_text(chart.draw(rows, results), encoding="utf-8")
    report_progress(f"the raw figures are in {figures}")


if __name__ == "__main__":
    main()
