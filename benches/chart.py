"""The peers' ratios as an SVG bar chart, on a logarithmic scale."""

import math
from xml.sax.saxutils import escape

from harness import Result

WIDTH, LEFT, TOP, ROW = 900, 420, 46, 24
LOWEST, HIGHEST = 0.5, 128


def x(ratio: float) -> float:
    share = math.log(min(max(ratio, LOWEST), HIGHEST) / LOWEST) / math.log(HIGHEST / LOWEST)
    return round(LEFT + share * (WIDTH - LEFT - 50), 1)


def line(x1: float, y1: float, x2: float, y2: float, colour: str, width: int = 1) -> str:
    return f'<path d="M{x1} {y1}L{x2} {y2}" stroke="{colour}" stroke-width="{width}"/>'


def label(at: float, y: float, text: str, anchor: str) -> str:
    return f'<text x="{at}" y="{y}" text-anchor="{anchor}">{escape(text.replace("`", ""))}</text>'


def draw(results: list[Result]) -> str:
    bottom = TOP + ROW * len(results)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom + 28}" style="font: 13px sans-serif">',
        '<rect width="100%" height="100%" fill="white"/>',
        label(
            WIDTH / 2, 22, "Times as fast as the peer: median and range of the rounds. Red marks the target.", "middle"
        ),
    ]
    for power in range(-1, 8):
        parts.append(line(x(2**power), TOP - 6, x(2**power), bottom, "#ddd" if power else "#333"))
        parts.append(label(x(2**power), bottom + 18, f"{2**power:g}x", "middle"))
    for number, result in enumerate(results):
        y, (low, *_, high) = TOP + ROW * number + ROW / 2, result.ratios * 2
        parts += [
            label(LEFT - 10, y + 4, f"{result.work} / {result.peer.split(',')[0]}", "end"),
            line(x(1), y, x(result.ratio), y, "#3b7ea1" if result.ratio >= result.target else "#a9bcc6", 14),
            line(x(low), y, x(high), y, "#222"),
            line(x(result.target), y - 10, x(result.target), y + 10, "#c0392b", 2),
            label(x(max(high, result.target, 1)) + 6, y + 4, f"{result.ratio:.1f}x", "start"),
        ]
    return "\n".join([*parts, "</svg>", ""])
