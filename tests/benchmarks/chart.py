"""Draws the int8 rows of a comparison as SVG: a panel for each, with a bar for each engine."""

from html import escape

from results import OURS, Entry, Results, fastest, ours_in, peers_in
from workloads import PEERS, Row

TITLES = {
    "generation": "Sampled generation",
    "late": "Generation at positions 896–1,023",
    "prompt": "512-token prompt",
    "batch": "Generation, batch 16",
}
# The page's colour is unknown, so these are mid-tones that show on white and on black.
INK, OUR_COLOUR, PEER_COLOUR = "#768390", "#2f81f7", "#8b949e"
PANEL_WIDTH, NAME_WIDTH, LONGEST_BAR, LINE = 380, 100, 215, 20


def text(x: float, y: float, words: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}"{attributes}>{escape(words)}</text>'


def bars_of(row: Row, entries: list[Entry]) -> list[Entry]:
    passing = [entry for entry in peers_in(row, entries) if entry.passes]
    best = (fastest(entry for entry in passing if entry.engine == key) for key in row.peers)
    return [ours_in(row, entries), *sorted(filter(None, best), key=lambda entry: -entry.rate)]


def panel(title: str, bars: list[Entry], left: int, top: int) -> list[str]:
    parts = [text(left, top, title, ' font-weight="bold"')]
    scale = LONGEST_BAR / max(entry.rate for entry in bars)
    for line, entry in enumerate(bars, start=1):
        x, y, length = left + NAME_WIDTH, top + line * LINE, entry.rate * scale
        colour = OUR_COLOUR if entry.engine == OURS else PEER_COLOUR
        style = f' fill="{colour}" font-weight="bold"' if entry.engine == OURS else ""
        parts += [
            text(left, y, PEERS.get(entry.engine, OURS), style),
            f'<rect x="{x}" y="{y - 11}" width="{length:.0f}" height="13" fill="{colour}"/>',
            text(x + length + 6, y, f"{entry.rate:,.0f}", style),
        ]
    return parts


def draw(rows: list[Row], results: Results) -> str:
    panels: dict[str, list[Entry]] = {}
    for row in rows:
        if row.work in TITLES:
            panels.setdefault(TITLES[row.work], bars_of(row, results.races[row.race]))
    panel_height = (max(map(len, panels.values())) + 2) * LINE
    parts = []
    for number, (title, bars) in enumerate(panels.items()):
        parts += panel(title, bars, number % 2 * PANEL_WIDTH + 4, number // 2 * panel_height + LINE)
    width, height = 2 * PANEL_WIDTH, (len(panels) + 1) // 2 * panel_height + LINE
    caption = (
        f"Tokens a second, GPT-2 124M, {results.threads} threads. libgpt2 at int8; "
        "each peer at its fastest mode that passes the fidelity gate."
    )
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="13" fill="{INK}">',
        f"<title>{escape(caption)}</title>",
        *parts,
        text(4, height - 8, caption, ' font-size="12"'),
        "</svg>",
    ]
    return "\n".join(lines) + "\n"
