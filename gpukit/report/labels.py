"""Places for labels in which they cover no other, however wide the chart is drawn."""

from collections.abc import Sequence
from typing import NamedTuple

LETTER_PX = 7
LINE_PX = 14
HEIGHT_PX = 260
"""That of the plot in a chart with two scales of numbers."""
NARROWEST_PX = 330
"""The width of such a plot on a phone."""
_WIDTHS_PX = range(NARROWEST_PX, 900, 70)
_GAP_PX = 9


class Box(NamedTuple):
    """A rectangle, centred `dx_px` right of and `dy_px` below a point of the plot.

    `x` and `y` are shares of the plot's width and height, from its bottom left.
    """

    x: float
    y: float
    width_px: float
    dx_px: float = 0
    dy_px: float = 0

    def centre(self, plot_px: int) -> tuple[float, float]:
        return self.x * plot_px + self.dx_px, (1 - self.y) * HEIGHT_PX + self.dy_px

    def covers(self, other: "Box") -> bool:
        for plot_px in _WIDTHS_PX:
            (x, y), (other_x, other_y) = self.centre(plot_px), other.centre(plot_px)
            if abs(y - other_y) >= LINE_PX:
                return False
            if 2 * abs(x - other_x) < self.width_px + other.width_px:
                return True
        return False

    @property
    def is_inside(self) -> bool:
        x, y = self.centre(NARROWEST_PX)
        is_level = LINE_PX <= 2 * y <= 2 * HEIGHT_PX - LINE_PX
        return is_level and self.width_px <= 2 * x <= 2 * NARROWEST_PX - self.width_px


def beside_points(
    points: Sequence[tuple[float, float, str]], taken: Sequence[Box] = ()
) -> list[Box | None]:
    """Find each point's label a place that is not taken, or None. The first choose first."""
    boxes = list(taken)
    places: list[Box | None] = []
    for x, y, text in points:
        width_px = LETTER_PX * len(text)
        aside = width_px / 2 + _GAP_PX
        shifts = [(-aside, -7), (aside, 7), (0, -15), (0, 15), (-aside, 7), (aside, -7)]
        choices = (Box(x, y, width_px, *shift) for shift in shifts)
        free = (box for box in choices if box.is_inside and not any(map(box.covers, boxes)))
        place = next(free, None)
        places.append(place)
        if place:
            boxes.append(place)
    return places


def lines_for(labels: Sequence[tuple[float, str]], plot_px: float) -> list[int]:
    """Give each label, centred on a share of the width, the lowest line on which it is free."""
    taken: list[list[tuple[float, float]]] = []
    lines = []
    for share, text in labels:
        centre, half = share * plot_px, (LETTER_PX + 1) * len(text) / 2 + 2
        for line, spans in enumerate([*taken, []]):
            if all(abs(centre - other) >= half + other_half for other, other_half in spans):
                lines.append(line)
                break
        if lines[-1] == len(taken):
            taken.append([])
        taken[lines[-1]].append((centre, half))
    return lines
