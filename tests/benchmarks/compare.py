"""Times GPT-2 124M at int8 beside other engines, on the same weights, threads and token counts.

Rounds are interleaved, so that a busy moment slows all engines alike. Each peer is shown at the
best of its settings.
"""

import argparse
import json
from functools import partial
from pathlib import Path
from statistics import median

import first_token
from peer_llama import Llama
from project import print_table, real_model, report_progress, run_program
from workloads import WORKLOADS, Contender, Workload

CHECK_PROMPT = [464, 3290]  # "The dog"


def our_greedy_tokens(folder: Path, prompt: list[int]) -> list[int]:
    request = json.dumps({"tokens": prompt, "temperature": 0, "max_tokens": 16})
    flags = ["--model", folder, "--precision", "f32", "--input", "-", "--json"]
    return list(json.loads(run_program("generate", *flags, stdin=request))["tokens"])


def time_our_round(folder: Path, work: Workload, threads: int) -> float:
    output = run_program(
        "bench",
        *("--json", "--no-limits", "--rounds", 1, "--model", folder, "--threads", threads),
        *("--precision", "int8", "--device", "cpu", "--batch-size", work.batch_size),
        *("--prompt-tokens", work.prompt_tokens, "--tokens", max(work.tokens, 1)),
    )
    return float(json.loads(output)[f"{work.bench_figure}_tokens_per_second"])


def race(contenders: list[Contender], rounds: int) -> dict[Contender, list[float]]:
    rates: dict[Contender, list[float]] = {contender: [] for contender in contenders}
    for number in range(rounds):
        # Nobody always goes first.
        for contender in contenders if number % 2 == 0 else reversed(contenders):
            rates[contender].append(contender())
    return rates


def with_spread(values: list[float], decimals: int = 0) -> str:
    middle, low, high = (f"{pick(values):,.{decimals}f}" for pick in (median, min, max))
    return f"{middle} ({low}-{high})"


def compare(ours: Contender, peers: list[dict[str, Contender]], rounds: int) -> list[str]:
    """Table cells: our rate, then each peer's best rate, its setting, and our ratio to it."""
    rates = race([ours, *(each for peer in peers for each in peer.values())], rounds)
    cells = [with_spread(rates[ours])]
    for peer in peers:
        _, setting = max((median(rates[contender]), name) for name, contender in peer.items())
        theirs = rates[peer[setting]]
        ratios = [our / their for our, their in zip(rates[ours], theirs, strict=True)]
        cells += [with_spread(theirs), setting, with_spread(ratios, decimals=2)]
    return cells


def compare_first_token(folder: Path, peer: Llama, threads: int, rounds: int) -> None:
    report_progress("timing the first token")
    ours = first_token.contender(first_token.our_command(folder, threads))
    commands = peer.first_token_commands(first_token.PROMPT)
    settings = {first_token.contender(command): name for name, command in commands.items()}
    rates = race([ours, *settings], rounds)
    best = max(settings, key=lambda contender: median(rates[contender]))
    our_times, their_times = ([1000 / rate for rate in rates[each]] for each in (ours, best))
    ratios = [our / their for our, their in zip(our_times, their_times, strict=True)]

    print(f"Milliseconds for a process that loads the model and prints a token, {rounds} rounds.\n")
    header = ["libgpt2 int8, converted", peer.name, "its best setting", "ratio"]
    times = [with_spread(our_times), with_spread(their_times)]
    print_table([header, [*times, settings[best], with_spread(ratios, decimals=2)]])
    print()


def main() -> None:
    works = [*WORKLOADS, "first-token"]
    parser = argparse.ArgumentParser(prog="./run compare", description=__doc__)
    parser.add_argument("--rounds", type=int, default=5, help="by default 5")
    parser.add_argument("--threads", type=int, default=2, help="by default 2")
    parser.add_argument("--work", nargs="+", choices=works, default=works)
    arguments = parser.parse_args()
    if min(arguments.rounds, arguments.threads) < 1:
        parser.error("--rounds and --threads must be at least 1")

    folder = real_model("gpt2")
    continuation = our_greedy_tokens(folder, CHECK_PROMPT)
    peers = [Llama(folder, arguments.threads, CHECK_PROMPT, continuation)]

    rows = [["work", "libgpt2 int8"]]
    for peer in peers:
        rows[0] += [peer.name, "its best setting", "ratio"]
    for work in (WORKLOADS[name] for name in arguments.work if name in WORKLOADS):
        report_progress(f"timing {work.title}")
        ours = partial(time_our_round, folder, work, arguments.threads)
        cells = compare(ours, [peer.contenders(work) for peer in peers], arguments.rounds)
        rows.append([work.title, *cells])

    if len(rows) > 1:
        print(
            f"Tokens a second with {arguments.threads} threads: median (lowest-highest) of "
            f"{arguments.rounds} rounds. Ratios are taken within each round.\n"
        )
        print_table(rows)
        print()
    if "first-token" in arguments.work:
        compare_first_token(folder, peers[0], arguments.threads, arguments.rounds)
    for peer in peers:
        print(f"{peer.name}: {peer.describe()}")


if __name__ == "__main__":
    main()
