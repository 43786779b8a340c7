# SPDX-License-Identifier: MIT
"""Results as Markdown tables and as a chart."""

import statistics
from dataclasses import dataclass
from html import escape

from runners import PEERS

# A peer's few bad cases cannot carry a mean, and the time of a tiny model is all overhead.
RATIO_CAP = 4
SHORTEST_MICROSECONDS = 5
PEER_NAMES = sorted({name for names in PEERS.values() for name in names})


@dataclass
class Row:
    name: str
    kind: str
    times: dict[str, float]

    @property
    def best_peer(self) -> float:
        return min(self.times[name] for name in PEER_NAMES if name in self.times)

    @property
    def ratio(self) -> float:
        return self.best_peer / self.times["libnpu"]

    @property
    def counts(self) -> bool:
        return self.best_peer >= SHORTEST_MICROSECONDS


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def line(*cells: str) -> str:
    return "| " + " | ".join(cells) + " |"


def heading(*titles: str) -> str:
    return line(*titles) + "\n|---|" + "--:|" * (len(titles) - 1)


def summary(rows: list[Row]) -> str:
    lines = [heading("Models", "Geometric mean", "Median", "Lowest")]
    for kind in sorted({row.kind for row in rows if row.counts}, reverse=True):
        ratios = [min(row.ratio, RATIO_CAP) for row in rows if row.kind == kind and row.counts]
        figures = statistics.geometric_mean(ratios), statistics.median(ratios), min(ratios)
        lines.append(line(f"{len(ratios)} {kind}", *(f"{value:.2f}x" for value in figures)))
    return "\n".join(lines)


def chart(rows: list[Row]) -> str:
    """An SVG bar for each model's speed over that of its fastest peer."""
    left, unit, pitch, top = 250, 100, 18, 44
    rows = sorted((row for row in rows if row.counts), key=lambda row: (row.kind, row.ratio))[::-1]
    bottom = top + pitch * len(rows)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{left + unit * RATIO_CAP + 60}" '
        f'height="{bottom + 10}" font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="{left}" y="16">Speed over the fastest peer: <tspan fill="#2166ac">quantised'
        '</tspan>, <tspan fill="#b35806">float</tspan></text>',
    ]
    for mark in range(1, RATIO_CAP + 1):
        x = left + unit * mark
        parts.append(f'<path d="M{x} {top - 4}V{bottom}" stroke="#bbb"/>')
        parts.append(f'<text x="{x}" y="{top - 8}" text-anchor="middle">{mark}x</text>')
    for index, row in enumerate(rows):
        y, width = top + pitch * index, round(unit * min(row.ratio, RATIO_CAP))
        colour = "#b35806" if row.kind == "float" else "#2166ac"
        parts += [
            f'<text x="{left - 6}" y="{y + 12}" text-anchor="end">{escape(row.name)}</text>',
            f'<rect x="{left}" y="{y + 2}" width="{width}" height="13" fill="{colour}"/>',
            f'<text x="{left + width + 4}" y="{y + 12}">{row.ratio:.2f}</text>',
        ]
    return "\n".join([*parts, "</svg>\n"])
