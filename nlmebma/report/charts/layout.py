"""Where everything in a chart goes, in pixels from the top left. Both writers follow it."""

import textwrap
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from nlmebma.report.charts.chart import Chart, Panel
from nlmebma.report.charts.layers import Layer
from nlmebma.report.charts.scales import Scale, fit_scale

WIDTH = 900
FONT, SMALL_FONT = 12.5, 11.0  # of titles and labels; of ticks
TICK, LINE = 4, 17  # the length of a tick, and the height of a line of text
SWATCH = 22  # the width of a sample in the key

_CHARACTER = 0.6  # the width of an average character, as a share of the font's size
_CAPITAL = 0.76
_LONGEST_NAME = 44
_EDGE, _GAP = 16, 20  # beside the outer panels, and between panels
_X_SPACING, _Y_SPACING = 48, 30  # the least room for a numbered tick


class Label(NamedTuple):
    """Words that start at `left`, with their middle at `top`, from a panel's own corner."""

    text: str
    left: float
    top: float
    colour: str
    pointer: tuple[tuple[float, float], ...] = ()  # a line to their point, if they could not stay beside it


@dataclass(frozen=True, eq=False)
class Frame:
    """A panel in its place, with its text cut to fit and its layers `placed`."""

    title: str
    layers: list[Layer]
    x: Scale
    y: Scale
    x_ticks: dict[float, str]
    y_ticks: dict[float, str]
    left: float
    top: float
    width: float
    height: float

    @property
    def row_font(self) -> float:
        """The size of the labels beside the y axis, which shrink when there are many."""
        return min(SMALL_FONT, self.height / max(len(self.y_ticks), 1))

    @property
    def most_ticks(self) -> tuple[int, int]:
        """How many numbered ticks each axis has room for."""
        return _most_ticks(self.width, _X_SPACING), _most_ticks(self.height, _Y_SPACING)

    def labels(self) -> list[Label]:
        """The text layers' words, each as near its point as is clear of the other words and their points."""
        named = [
            Label(text, self.width * x, self.height * (1 - y), layer.colour)
            for layer in self.layers
            for text, x, y in zip(layer.texts, self.x.share(layer.x), self.y.share(layer.y), strict=False)
        ]
        taken = [(point.left - TICK, point.left + TICK, point.top) for point in named]
        placed = []
        for point in named:
            room = text_width(point.text)
            left, top = next(
                (
                    (left, top)
                    for left, top in self._places_beside(point, room)
                    if not any(
                        a < left + room and left < b and abs(top - y) < SMALL_FONT for a, b, y in taken
                    )
                ),
                (0, point.top),
            )
            taken.append((left, left + room, top))
            end = min(max(point.left, left), left + room), top
            pointer = ((point.left, point.top), end) if abs(top - point.top) > TICK else ()
            placed.append(Label(point.text, left, top, point.colour, pointer))
        return placed

    def _places_beside(self, point: Label, room: float) -> Iterator[tuple[float, float]]:
        """Where in the panel words may start, nearest first: right then left, below then above."""
        for distance in range(int(self.height)):
            for top in (point.top + distance, point.top - distance):
                for left in (point.left + 2 * TICK, point.left - 2 * TICK - room):
                    if 0 <= left <= self.width - room and 0 <= top <= self.height:
                        yield left, top


@dataclass(frozen=True, eq=False)
class Layout:
    """A chart that is ready to draw."""

    height: float
    key: list[list[Layer]]  # line by line
    frames: list[Frame]
    note: list[str]


def text_width(text: str, font: float = SMALL_FONT) -> float:
    """Roughly how wide a text is in any sans-serif font."""
    return font * sum(
        1 if unicodedata.east_asian_width(each) == "W" else _CAPITAL if each.isupper() else _CHARACTER
        for each in text
    )


def shortened(text: object, longest: float = _LONGEST_NAME) -> str:
    """A user's text for a label: on one line, printable, and shortened in the middle."""
    line, most = "".join(filter(str.isprintable, " ".join(str(text).split()))), max(int(longest), 4)
    return line if len(line) <= most else f"{line[: most // 2]}…{line[-(most - most // 2 - 1) :]}"


def key_width(entry: Layer) -> float:
    """The room that an entry takes in the key."""
    return SWATCH + text_width(entry.label) + _GAP


def lay_out(chart: Chart) -> Layout:
    """Give the panels one size, and each column the margin that its labels need."""
    key, columns = _key_lines(chart), chart.columns
    scales = [fit_scale(panel.y, [layer.y for layer in panel.layers]) for panel in chart.panels]
    most = _most_ticks(chart.height, _Y_SPACING)
    ticks = [{at: shortened(text) for at, text in scale.ticks(most).items()} for scale in scales]
    needed = [
        max(map(text_width, own.values()), default=0) + 2 * TICK + (LINE + TICK) * bool(panel.y.label)
        for panel, own in zip(chart.panels, ticks, strict=True)
    ]
    margins = [max([_EDGE, *needed[column::columns]]) for column in range(columns)]
    width = (WIDTH - _EDGE - sum(margins) - _GAP * (columns - 1)) / columns
    frames, top = [], len(key) * LINE + 2.0 * TICK
    for first in range(0, len(chart.panels), columns):
        row = chart.panels[first : first + columns]
        top += (LINE + TICK) * any(panel.title for panel in row) + TICK
        for column, panel in enumerate(row):
            left = sum(margins[: column + 1]) + column * (width + _GAP)
            at = first + column
            frames.append(_frame(panel, scales[at], ticks[at], (left, top, width, chart.height)))
        top += chart.height + 2 * TICK + LINE * (1 + any(panel.x.label for panel in row))
    note = textwrap.wrap(shortened(chart.note, 600), int(WIDTH / (_CHARACTER * FONT)))
    return Layout(top + len(note) * LINE + TICK, key, frames, note)


def _most_ticks(length: float, spacing: float) -> int:
    return min(max(int(length / spacing), 5), 11)


def _key_lines(chart: Chart) -> list[list[Layer]]:
    lines: list[list[Layer]] = []
    for entry in (replace(each, label=shortened(each.label)) for each in chart.key):
        if not lines or sum(map(key_width, [*lines[-1], entry])) > WIDTH:
            lines.append([])
        lines[-1].append(entry)
    return lines


def _frame(
    panel: Panel, y: Scale, y_ticks: dict[float, str], box: tuple[float, float, float, float]
) -> Frame:
    width, height = box[2:]
    fitting = (width + _GAP) / (0.5 * FONT)  # running text is narrower than numbers and capitals
    x = fit_scale(
        replace(panel.x, label=shortened(panel.x.label, fitting)), [layer.x for layer in panel.layers]
    )
    y = replace(y, axis=replace(y.axis, label=shortened(y.axis.label, (height + 3 * LINE) / (0.5 * FONT))))
    x_ticks = x.ticks(_most_ticks(width, _X_SPACING))
    if panel.x.names:
        room = width / len(x_ticks) / (_CHARACTER * SMALL_FONT)
        x_ticks = {at: shortened(text, room) for at, text in x_ticks.items()}
    layers = []
    for layer in panel.layers:
        visible = layer.kind in ("points", "text")
        across, up = x.placed(layer.x, visible=visible), y.placed(layer.y, visible=visible)
        layers.append(replace(layer, x=across, y=up, texts=[shortened(text) for text in layer.texts]))
    return Frame(shortened(panel.title, fitting), layers, x, y, x_ticks, y_ticks, *box)
