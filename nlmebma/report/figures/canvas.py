"""What all plots share: a figure that needs no pyplot, a fixed layout, colours, and safe text."""

import io
import warnings
from typing import Any, Protocol

import matplotlib
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import XAxis, YAxis
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter
from matplotlib.typing import LineStyleType

from nlmebma.averaging.ensemble import Ensemble
from nlmebma.errors import InputError
from nlmebma.records.records import Records

INK, MUTED, FAINT = "#1c2733", "#66727f", "#c3cad2"
BLUE, PALE, ORANGE, RED = "#1f5f99", "#a9c8e4", "#d9822b", "#b3261e"
_PALETTE = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")  # Okabe and Ito's
NAMED = len(_PALETTE)  # how many candidates have a colour of their own
WIDTH = 9.0  # inches
_DPI = 130
_CHARACTER = 0.068  # inches
_LONGEST = 44

#: Decorates each plot, which leaves the user's own matplotlib settings as they were.
styled = matplotlib.rc_context(
    {
        "font.size": 9,
        "text.color": INK,
        "text.usetex": False,
        "text.parse_math": True,  # which is what turns the escapes of `plain` back into dollars
        "axes.labelcolor": INK,
        "axes.edgecolor": MUTED,
        "axes.linewidth": 0.7,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.titlesize": 9.5,
        "axes.titlelocation": "left",
        "axes.titley": 1.0,
        "axes.formatter.useoffset": False,
        "lines.linewidth": 1.3,
    }
)


class NothingToPlotError(InputError):
    """The study lacks what a plot shows, such as random effects or a second candidate."""


class HasEnsemble(Protocol):
    """A Study or a Validation."""

    @property
    def ensemble(self) -> Ensemble: ...


Source = Ensemble | HasEnsemble


def ensemble_of(source: Source) -> Ensemble:
    """The fitted candidates of a study."""
    return source if isinstance(source, Ensemble) else source.ensemble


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


def panels(
    count: int,
    columns: int,
    height: float,
    *,
    left: float = 0.7,
    across: float = 0.7,
    down: float = 0.8,
    bottom: float = 0.55,
    key: dict[str, Artist] | None = None,
) -> tuple[Plot, list[Axes]]:
    """A figure of `count` axes, each `height` inches tall, under a legend `key`.

    Margins are given in inches: fitting them automatically would draw everything twice.
    """
    rows = -(-count // columns)
    key = key or {}
    widths = [len(label) * _CHARACTER + 0.6 for label in key]
    per_line = len(key) if sum(widths) < WIDTH - 0.2 else max(int((WIDTH - 0.2) / max(widths)), 1)
    top = 0.32 + (0.1 + 0.2 * -(-len(key) // per_line) if key else 0)
    total = top + rows * height + (rows - 1) * down + bottom
    figure = Plot(figsize=(WIDTH, total))
    width = (WIDTH - left - 0.25 - (columns - 1) * across) / columns
    axes = []
    for row, column in (divmod(index, columns) for index in range(count)):
        x, y = left + column * (width + across), total - top - height - row * (height + down)
        each = figure.add_axes((x / WIDTH, y / total, width / WIDTH, height / total))
        each.tick_params(labelsize=8, length=2.5, color=MUTED, labelcolor=INK)
        each.xaxis.set_major_locator(MaxNLocator(int(np.clip(width * 2, 4, 11)), steps=[1, 2, 5, 10]))
        each.yaxis.set_major_locator(MaxNLocator(max(int(height * 3.4), 4), steps=[1, 2, 5, 10]))
        axes.append(each)
    if key:
        figure.legend(
            list(key.values()), list(key), loc="upper center", ncols=per_line, frameon=False, fontsize=8.5
        )
    return figure, axes


def plain(text: object, longest: int = _LONGEST) -> str:
    """A user's text for a label: on one line, shortened in the middle, and never read as mathematics."""
    line = " ".join(str(text).split())
    if len(line) > longest:
        line = f"{line[: longest // 2]}…{line[-(longest - longest // 2 - 1) :]}"
    return line.replace("$", r"\$")


def room_for(labels: Any) -> float:
    """The margin, in inches, that tick labels need."""
    return 0.3 + _CHARACTER * max((len(plain(label)) for label in labels), default=0)


def name_rows(axes: Axes, labels: Any, least: int = 1) -> None:
    """Label rows 0, 1, ... from the top down, leaving room for at least `least`."""
    axes.set_yticks(range(len(labels)), [plain(label) for label in labels])
    axes.set_ylim(max(len(labels), least) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)


def colours(ensemble: Ensemble) -> dict[str, str]:
    """Each candidate's colour in every plot, most probable first; the rest are grey."""
    return {name: _PALETTE[rank] if rank < NAMED else FAINT for rank, name in enumerate(ensemble.ranked)}


def candidate_key(ensemble: Ensemble) -> dict[str, Artist]:
    """Legend entries for `colours`."""
    # Trailing spaces keep apart the names that are shortened alike, or that another entry has.
    named = list(colours(ensemble).items())[:NAMED]
    key = {plain(name) + " " * (rank + 1): line(colour) for rank, (name, colour) in enumerate(named)}
    return key | ({"other candidates": line(FAINT)} if len(ensemble.candidates) > NAMED else {})


def line(colour: str, style: LineStyleType = "-", width: float = 1.5) -> Artist:
    """A line for a legend."""
    return Line2D([], [], color=colour, linestyle=style, linewidth=width)


def mark(colour: str, marker: str = "o", *, hollow: bool = False) -> Artist:
    """A point for a legend."""
    return Line2D([], [], color=colour, marker=marker, linestyle="", ms=5, mfc="none" if hollow else colour)


def area(colour: str, alpha: float = 1.0) -> Artist:
    """A band for a legend."""
    return Patch(facecolor=colour, alpha=alpha)


def dots(axes: Axes, x: Any, y: Any, colour: str = INK, marker: str = "o", *, hollow: bool = False) -> None:
    """Points, smaller and fainter the more there are."""
    crowd = min((60 / max(len(x), 1)) ** 0.25, 1.0)
    face = "none" if hollow else colour
    axes.plot(x, y, marker, ms=1 + 3 * crowd, color=colour, mfc=face, mew=0.8 * hollow, alpha=0.85 * crowd)


def logarithmic(axis: XAxis | YAxis) -> None:
    """Give an axis a log scale with plain numbers. Call it after drawing."""
    axis.axes.set(**{f"{axis.axis_name}scale": "log"})
    low, high = axis.get_view_interval()
    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 200 * low else (1,)))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter(NullFormatter())


def with_unit(label: str, unit: str | None) -> str:
    """An axis label with its unit, where one is given."""
    return f"{label} ({plain(unit)})" if unit else label


def axis_labels(records: Records) -> tuple[str, str]:
    """The labels of time and of DV."""
    outcome = "Concentration" if records.is_dose.any() else "DV"
    return with_unit("Time", records.units.time), with_unit(outcome, records.units.concentration)


def chosen_model(ensemble: Ensemble, model: str | None) -> str:
    """The named candidate, or else the most probable."""
    if model is not None and model not in ensemble.candidates:
        raise InputError(f"There is no candidate {model!r}. Choose from {', '.join(ensemble.candidates)}.")
    return ensemble.best if model is None else model


def chosen_records(source: Source, data: Any) -> Records:
    """`data` as records; by default a study's external data, or else its training data."""
    if data is None:
        data = (
            getattr(source, "external", None) or getattr(source, "records", None) or ensemble_of(source).train
        )
    if data is None:
        raise InputError("This study has no data of its own. Give the plot a file or a DataFrame.")
    if isinstance(data, Records):
        return data
    if not hasattr(source, "read"):
        raise InputError(
            "Only a Study knows how its files are laid out. Pass the study, or study.read(data)."
        )
    return source.read(data)
