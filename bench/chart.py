"""Each figure that has a target, as a bar from that target on a logarithmic scale."""

import math
from collections.abc import Iterable
from html import escape

from bench.measure import Figure

ROW, AXIS, DOUBLING = 22, 590, 60


def draw(figures: Iterable[Figure]) -> str:
    rows = [figure for figure in figures if figure.verdict]
    height = ROW * (len(rows) + 2)
    shapes = [
        f'<text x="{AXIS - 8}" y="16" text-anchor="end">missed</text><text x="{AXIS + 8}" y="16">met</text>',
        f'<path d="M{AXIS} 4V{height - 4}" stroke="#555"/>',
    ]
    for number, figure in enumerate(rows, 1):
        margin = figure.at_most / figure.value if figure.at_most else figure.value / figure.at_least
        width, y = max(-2, min(3, math.log2(margin))) * DOUBLING, ROW * number + 8
        colour, label = "#2a7d4f" if margin >= 1 else "#c2452d", f"{figure.value:.3g}{figure.unit}"
        shapes += [
            f'<text x="8" y="{y + 12}">{escape(figure.name)} ({figure.verdict.partition(":")[0]})</text>',
            f'<rect x="{AXIS + min(width, 0):.0f}" y="{y}" width="{abs(width):.0f}" height="15" fill="{colour}"/>',
            f'<text x="{AXIS + max(width, 0) + 6:.0f}" y="{y + 12}">{label}</text>',
        ]
    frame = f'xmlns="http://www.w3.org/2000/svg" viewBox="0 0 840 {height}" font-family="sans-serif" font-size="13"'
    return "\n".join([f"<svg {frame}>", '<rect width="100%" height="100%" fill="#fff"/>', *shapes, "</svg>\n"])
