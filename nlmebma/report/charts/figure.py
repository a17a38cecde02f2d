"""A chart as a matplotlib figure, for Python and for raster files. `run` never imports this."""

import io
import warnings
from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import XAxis, YAxis
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Polygon
from matplotlib.ticker import FuncFormatter, Locator, NullLocator

from nlmebma.report.charts.layers import INK, MUTED, WASH, Layer
from nlmebma.report.charts.layout import FONT, LINE, SMALL_FONT, TICK, WIDTH, Frame, Layout
from nlmebma.report.charts.scales import Scale, round_values, tick_label

_PER_INCH = 100  # pixels of a layout
_POINTS = 72 / _PER_INCH
_DPI = 130
_STYLE = {
    "font.size": 0.92 * FONT * _POINTS,  # matplotlib's font is wider than a browser's
    "text.color": INK,
    "text.usetex": False,
    "text.parse_math": True,  # which is what turns the escapes of `_literal` back into dollars
    "axes.labelcolor": INK,
    "axes.edgecolor": MUTED,
    "axes.linewidth": 0.7,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": "medium",
    "axes.titlelocation": "left",
    "axes.titley": 1.0,
    "axes.axisbelow": True,
}
_SMALL = 0.92 * SMALL_FONT * _POINTS


class Plot(Figure):
    """A matplotlib figure that also shows itself in a notebook where pyplot was never imported."""

    def png(self) -> bytes:
        """The image. A character that the font lacks is drawn as a box."""
        image = io.BytesIO()
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
            self.savefig(image, format="png", dpi=_DPI, facecolor="white", pil_kwargs={"compress_level": 3})
        return image.getvalue()

    _repr_png_ = png


class _RoundValues(Locator):
    """The ticks of the SVG file, which also follow a user's change of limits or scale."""

    def __init__(self, axis: XAxis | YAxis, most: int) -> None:
        self.own, self.most = axis, most

    def __call__(self) -> Sequence[float]:
        low, high = sorted(self.own.get_view_interval())
        return round_values(low, high, self.most, log=self.own.get_scale() == "log")


def to_figure(layout: Layout) -> Plot:
    """Draw a chart, leaving pyplot and the user's own settings as they were."""
    with matplotlib.rc_context(_STYLE):  # type: ignore[arg-type, unused-ignore]
        figure = Plot(figsize=(WIDTH / _PER_INCH, layout.height / _PER_INCH))
        for frame in layout.frames:
            bottom = layout.height - frame.top - frame.height
            box = np.array([frame.left, bottom, frame.width, frame.height]) / ([WIDTH, layout.height] * 2)
            _panel(figure.add_axes(tuple(box)), frame)
        for number, entries in enumerate(layout.key):
            figure.legend(
                [_artists(entry)[0] for entry in entries],
                [_literal(entry.label) for entry in entries],
                loc="center",
                bbox_to_anchor=(0.5, 1 - (number + 0.7) * LINE / layout.height),
                ncols=len(entries),
                frameon=False,
                fontsize=_SMALL,
                columnspacing=1.2,
            )
        if layout.note:
            figure.supxlabel(_literal("\n".join(layout.note)), fontsize="medium")
    return figure


def _literal(text: str) -> str:
    """Users' text is never read as mathematics."""
    return text.replace("$", r"\$")


def _panel(axes: Axes, frame: Frame) -> None:
    for order, layer in enumerate(frame.layers):
        for artist in _artists(layer) if layer.pieces() and layer.kind != "text" else ():
            artist.set_zorder(1 + order / len(frame.layers))
            axes.add_artist(artist)
    for text, left, top, colour, pointer in frame.labels():
        at = left / frame.width, 1 - top / frame.height
        axes.text(*at, _literal(text), color=colour, va="center", size=_SMALL, transform=axes.transAxes)
        if pointer:
            x, y = np.transpose(pointer) / [[frame.width], [frame.height]]
            axes.add_artist(Line2D(x, 1 - y, color=colour, linewidth=0.6 * _POINTS, transform=axes.transAxes))
    axes.set_title(_literal(frame.title))
    _axis(axes.xaxis, frame.x, frame.x_ticks, frame.most_ticks[0])
    _axis(axes.yaxis, frame.y, frame.y_ticks, frame.most_ticks[1])
    axes.tick_params(labelsize=_SMALL, length=TICK * _POINTS, pad=2, color=MUTED, labelcolor=INK)
    if frame.y.axis.names is not None:
        axes.tick_params("y", labelsize=_SMALL * frame.row_font / SMALL_FONT, length=0, pad=4)
    axes.spines["left"].set_visible(bool(frame.y_ticks))


def _axis(axis: XAxis | YAxis, scale: Scale, ticks: dict[float, str], most: int) -> None:
    name = axis.axis_name
    axis.axes.set(**{f"{name}scale": "log" if scale.axis.log else "linear"})
    if scale.axis.names is None:
        axis.set_major_locator(_RoundValues(axis, most))
        axis.set_major_formatter(FuncFormatter(lambda value, _: tick_label(value)))
    else:
        axis.set_ticks(list(ticks), [_literal(text) for text in ticks.values()])
    axis.set_minor_locator(NullLocator())
    axis.axes.set(**{f"{name}lim": (scale.start, scale.end), f"{name}label": _literal(scale.axis.label)})
    if scale.axis.grid:
        axis.grid(color=WASH)


def _artists(layer: Layer) -> list[Artist]:
    style: dict[str, Any] = {"color": layer.colour, "alpha": layer.opacity}
    if layer.kind == "area":
        vertices = np.column_stack([layer.x, layer.y])
        return [Polygon(vertices[piece], linewidth=0, **style) for piece in layer.pieces()]
    if layer.kind == "line":
        style |= {"linewidth": layer.size * _POINTS, "linestyle": (0, layer.dash) if layer.dash else "-"}
        return [Line2D(layer.x, layer.y, solid_capstyle="butt", **style)]
    style |= {"marker": layer.marker, "markersize": layer.size * _POINTS, "linestyle": ""}
    face = "none" if layer.hollow else layer.colour
    return [Line2D(layer.x, layer.y, markerfacecolor=face, markeredgewidth=0.7 * layer.hollow, **style)]
