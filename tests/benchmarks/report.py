"""A comparison's results as Markdown."""

from statistics import median

from project import print_table
from results import OURS, Entry, Results, ours_in, peers_in, rival_in
from screening import WINDOWS
from workloads import CONTEXT, PEERS, Row

LIMITS = {
    "read_bytes_per_second": "reading, GB/s",
    "f32_operations_per_second": "f32 multiply, GOP/s",
    "int8_operations_per_second": "int8 multiply, GOP/s",
}


def with_spread(values: list[float], style: str = ",.0f") -> str:
    middle, low, high = (format(pick(values), style) for pick in (median, min, max))
    return f"{middle} ({low}-{high})" if len(values) > 1 else middle


def speed(race: str, entry: Entry) -> str:
    if race == "first-token":
        return with_spread([1000 / rate for rate in entry.rates]) + " ms"
    if race == "tokenizing":
        return with_spread([rate / 1e6 for rate in entry.rates], ".1f") + " million"
    return with_spread(entry.rates)


def ratios(ours: Entry, theirs: Entry) -> list[float]:
    """Over the rounds in which both ran."""
    return [our / their for our, their in zip(ours.rates, theirs.rates, strict=False)]


def against(values: list[float], least: float, style: str) -> list[str]:
    """Two cells: the figure, and its target."""
    if not values:
        return ["", ""]
    verdict = "met" if median(values) >= least else "MISSED"
    return [with_spread(values, style), f"{least:{style}}, {verdict}" if least else ""]


def print_section(title: str, note: str, table: list[list[str]]) -> None:
    if len(table) > 1:
        print(f"## {title}\n\n{note}\n")
        print_table(table)
        print()


def print_targets(rows: list[Row], results: Results) -> None:
    rivals = ["best peer", "its speed", "ratio", "target"]
    table = [["work", OURS, "tokens a pass", *rivals, "of the limit", "target"]]
    for row in rows:
        entries = results.races[row.race]
        ours, rival = ours_in(row, entries), rival_in(row, entries)
        cells = [row.title, speed(row.race, ours), f"{ours.tokens_per_pass:.2f}"]
        cells += [rival.name, speed(row.race, rival)] if rival else ["none ran", ""]
        cells += against(ratios(ours, rival) if rival else [], row.least_ratio, ".2f")
        share, target = against(ours.shares.get(row.limit, []), row.least_share, ".0%")
        table.append([*cells, share and f"{share} {row.limit}", target])
    note = (
        f"GPT-2 124M on {results.machine}, {results.threads} threads. Tokens a second, as the "
        f"median (lowest-highest) of {results.rounds} rounds.\nA ratio is how many times faster "
        "libgpt2 is, within each round. The best peer is the fastest mode that\npasses the "
        "fidelity gate; against prompt lookup, at any fidelity and from a converted "
        "file,\nit is the fastest of all."
    )
    print_section("Targets", note, table)


def print_peers(rows: list[Row], results: Results) -> None:
    table = [["work", "peer", "setting", "gate", "speed", "ratio"]]
    for race, entries in results.races.items():
        shown: list[Entry] = []
        # Ratios are to the first row that a peer is in, which for a start is the converted file's.
        for row in sorted((r for r in rows if r.race == race), key=lambda row: row.gated):
            fresh = [entry for entry in peers_in(row, entries) if entry not in shown]
            shown += fresh
            for number, entry in enumerate(sorted(fresh, key=lambda entry: -entry.rate)):
                gate = "" if entry.passes else "fails"
                cells = ["" if number else row.title, entry.name, entry.setting, gate]
                ratio = with_spread(ratios(ours_in(row, entries), entry), ".2f")
                table.append([*cells, speed(race, entry), ratio])
    note = (
        "A figure without a range is from one round, in which that peer was far behind. The first "
        "token is\nthat of a whole process: for llama.cpp a C program, and for the others Python, "
        "given the prompt's ids."
    )
    print_section("Every peer", note, table)


def print_memory(results: Results) -> None:
    table = [["engine", "peak, MiB", "of which Python and its imports"]]
    for entry in results.races.get("late", []):
        sizes = (entry.peak_bytes, entry.idle_bytes)
        table.append([entry.name, *(f"{size / 2**20:,.0f}" if size else "" for size in sizes)])
    print_section("Memory", "Resident, for a process that fills one whole context.", table)


def print_fidelity(results: Results) -> None:
    table = [["mode", "same top token", "mean KL", "perplexity", "at f32", "change", "gate"]]
    for name, found in results.fidelity.items():
        table.append([name, *found.cells, "passes" if found.passes else "fails"])
    note = f"{WINDOWS} x {CONTEXT:,} tokens of WikiText-2, against {results.reference} at f32."
    print_section("Fidelity", note, table)


def print_limits(results: Results) -> None:
    table = [["limit", "rate"]]
    for key, rates in results.limits.items():
        table.append([LIMITS.get(key, key), with_spread([rate / 1e9 for rate in rates], ".1f")])
    note = "Measured in each of libgpt2's turns. A share is of the limit in the same turn."
    print_section("The machine's limits", note, table)


def print_report(rows: list[Row], results: Results) -> None:
    print_targets(rows, results)
    print_peers(rows, results)
    print_memory(results)
    print_fidelity(results)
    print_limits(results)
    print("## Engines\n")
    for key, version in results.versions.items():
        print(f"- {PEERS.get(key, key)}: {version}")
    for name, reason in results.problems.items():
        print(f"- {name} did not run: {reason}")
