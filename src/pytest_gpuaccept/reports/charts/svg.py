"""A canvas, and the scales that place values on it."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from markupsafe import Markup, escape

INK, GREY, FAINT, BAR, ALARM, BLUE = "#1a1a1a", "#666666", "#e2e2e2", "#9db7d5", "#a31515", "#1f4e86"
DASHED = "4 3"


@dataclass(frozen=True)
class Scale:
    low: float
    high: float
    start: float
    end: float

    def __call__(self, value: float) -> float:
        return self.start + (value - self.low) / ((self.high - self.low) or 1) * (self.end - self.start)


def round_ticks(low: float, high: float, most: int) -> list[float]:
    """Round numbers, from at or below `low` to at or above `high`."""
    rough = (high - low or abs(high) or 1) / most
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(factor * power for factor in (1, 2, 2.5, 5, 10) if factor * power >= rough)
    first = math.floor(low / step)
    return [number * step for number in range(first, max(math.ceil(high / step), first + 1) + 1)]


class Canvas:
    def __init__(self, width: float, height: float, title: str, heading: bool = True) -> None:
        self.width, self.height, self._title = width, height, title
        self._parts: list[str] = []
        if heading:
            self.text(0, 12, title, font_weight="bold")

    def text(self, x: float, y: float, content: str, anchor: str = "start", **look: object) -> None:
        self._add("text", escape(content), x=x, y=y, text_anchor=anchor, **look)

    def box(self, x: float, y: float, width: float, height: float, fill: str, tip: str = "", **look: object) -> None:
        content = f"<title>{escape(tip)}</title>" if tip else ""
        self._add("rect", content, x=x, y=y, width=max(width, 0), height=height, fill=fill, **look)

    def line(self, points: Iterable[tuple[float, float]], stroke: str, fill: str = "none", **look: object) -> None:
        listed = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
        self._add("polyline", "", points=listed, stroke=stroke, fill=fill, **look)

    def dot(self, x: float, y: float, fill: str) -> None:
        self._add("circle", "", cx=x, cy=y, r=3, fill=fill)

    def markup(self, kind: str) -> Markup:
        size = f'width="{self.width:g}" height="{self.height:g}" viewBox="0 0 {self.width:g} {self.height:g}"'
        return Markup(
            f'<svg class="{kind}" role="img" aria-label="{escape(self._title)}" {size} font-size="11" fill="{INK}">'
            f"{''.join(self._parts)}</svg>"
        )

    def _add(self, tag: str, content: str, **attributes: object) -> None:
        listed = " ".join(
            f'{name.replace("_", "-")}="{round(value, 1) if isinstance(value, float) else value}"'
            for name, value in attributes.items()
        )
        self._parts.append(f"<{tag} {listed}>{content}</{tag}>")
