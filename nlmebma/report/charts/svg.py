"""A chart as an SVG file, which takes a hundredth of the time that matplotlib needs to draw it."""

from collections.abc import Iterator
from dataclasses import replace
from html import escape

import numpy as np

from nlmebma.arrays import Floats
from nlmebma.report.charts.layers import INK, MUTED, WASH, Layer
from nlmebma.report.charts.layout import (
    FONT,
    LINE,
    SMALL_FONT,
    SWATCH,
    TICK,
    WIDTH,
    Frame,
    Layout,
    key_width,
    text_width,
)

_FINE = 10  # coordinates are whole tenths of a pixel, which are quick to write
_MARKERS = {
    "o": "M-1 0a1 1 0 1 0 2 0a1 1 0 1 0-2 0z",
    "v": "M-1-1h2L0 1z",
    "^": "M-1 1h2L0-1z",
    "<": "M1-1v2L-1 0z",
    ">": "M-1-1v2L1 0z",
    "D": "M0-1.3 1.3 0 0 1.3-1.3 0z",
}
_SWATCHES = {
    "line": ([0, 1], [0, 0]),
    "area": ([0, 1, 1, 0], [-4, -4, 4, 4]),
    "points": ([0.5], [0]),
}


def to_svg(layout: Layout) -> bytes:
    """The file's content. Users' text is escaped, and nothing outside the file is referred to."""
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{layout.height:.0f}" '
        f'viewBox="0 0 {WIDTH} {layout.height:.0f}" font-family="Helvetica, Arial, sans-serif" fill="{INK}">',
        '<rect width="100%" height="100%" fill="#fff"/>',
        *_key(layout),
        *(part for number, frame in enumerate(layout.frames) for part in _panel(frame, f"p{number}")),
        *(
            _text(text, WIDTH / 2, layout.height - (len(layout.note) - number - 0.5) * LINE, FONT)
            for number, text in enumerate(layout.note)
        ),
        "</svg>\n",
    ]
    return "\n".join(parts).encode()


def _text(text: str, x: float, y: float, size: float, anchor: str = "middle", more: str = "") -> str:
    """Text whose middle is at the height `y`."""
    place = f'x="{x:.1f}" y="{y + 0.35 * size:.1f}" font-size="{size:.3g}" text-anchor="{anchor}"'
    return f"<text {place}{more}>{escape(text)}</text>" if text else ""


def _key(layout: Layout) -> Iterator[str]:
    for number, entries in enumerate(layout.key):
        left, y = (WIDTH - sum(map(key_width, entries))) / 2 + 2 * TICK, (number + 0.7) * LINE
        for place, entry in enumerate(entries):
            across, up = (np.array(each, dtype=float) for each in _SWATCHES[entry.kind])
            clear = replace(entry, size=max(entry.size, 5), opacity=1) if entry.kind == "points" else entry
            sample = replace(clear, x=left + across * (SWATCH - TICK), y=y + up)
            yield f'<g transform="scale({1 / _FINE})">{_marks(sample, f"k{number}-{place}")}</g>'
            yield _text(entry.label, left + SWATCH, y, SMALL_FONT, "start")
            left += key_width(entry)


def _panel(frame: Frame, name: str) -> Iterator[str]:
    width, height = frame.width, frame.height

    def across(values: Floats) -> Floats:
        return width * frame.x.share(values)

    def down(values: Floats) -> Floats:
        return height * (1 - frame.y.share(values))

    xs, ys = across(np.array(list(frame.x_ticks))).tolist(), down(np.array(list(frame.y_ticks))).tolist()
    yield f'<g transform="translate({frame.left:.1f} {frame.top:.1f})">'
    if frame.x.axis.grid:
        yield f'<path stroke="{WASH}" d="{"".join(f"M{x:.1f} 0V{height:.1f}" for x in xs)}"/>'
    box = f"0 0 {width * _FINE:.0f} {height * _FINE:.0f}"
    yield f'<svg width="{width:.1f}" height="{height:.1f}" viewBox="{box}">'  # which clips its content
    for number, layer in enumerate(frame.layers):
        if layer.kind != "text":
            yield _marks(replace(layer, x=across(layer.x), y=down(layer.y)), f"{name}-{number}")
    yield "</svg>"
    for label in frame.labels():
        yield _text(label.text, label.left, label.top, SMALL_FONT, "start", f' fill="{label.colour}"')
        if path := " ".join(f"{x:.1f} {y:.1f}" for x, y in label.pointer):
            yield f'<path stroke="{label.colour}" stroke-width="0.6" d="M{path}"/>'

    ticks = [f"M{x:.1f} {height:.1f}v{TICK}" for x in xs]
    ticks += [f"M0 {y:.1f}h-{TICK}" for y in ys if frame.y.axis.names is None]
    spines = f"M0 {0 if ys else height:.1f}V{height:.1f}H{width:.1f}"
    yield f'<path fill="none" stroke="{MUTED}" d="{spines}{"".join(ticks)}"/>'
    for x, text in zip(xs, frame.x_ticks.values(), strict=True):
        yield _text(text, x, height + TICK + LINE / 2, SMALL_FONT)
    for y, text in zip(ys, frame.y_ticks.values(), strict=True):
        yield _text(text, -1.5 * TICK, y, frame.row_font, "end")
    yield _text(frame.title, 0, -TICK - LINE / 2, FONT, "start", ' font-weight="600"')
    yield _text(frame.x.axis.label, width / 2, height + TICK + 1.5 * LINE, FONT)
    beside = max(map(text_width, frame.y_ticks.values()), default=0) + 2 * TICK + LINE / 2
    yield _text(frame.y.axis.label, -height / 2, -beside, FONT, more=' transform="rotate(-90)"')
    yield "</g>"


def _marks(layer: Layer, name: str) -> str:
    """A layer whose coordinates are pixels."""
    whole = np.rint(_FINE * np.column_stack([layer.x, layer.y]))
    pieces = [" ".join(map(str, whole[piece].astype(int).ravel().tolist())) for piece in layer.pieces()]
    if not pieces:
        return ""
    paint = f'opacity="{layer.opacity:.2g}"'
    if layer.kind == "area":
        return f'<path fill="{layer.colour}" {paint} d="M{"zM".join(pieces)}z"/>'
    size = layer.size * _FINE
    if layer.kind == "line":
        dash = f' stroke-dasharray="{" ".join(f"{size * each:.0f}" for each in layer.dash)}"' * bool(
            layer.dash
        )
        stroke = f'stroke="{layer.colour}" stroke-width="{size:.0f}" stroke-linejoin="round"{dash}'
        return f'<path fill="none" {stroke} {paint} d="M{"M".join(pieces)}"/>'
    outline = f'fill="none" stroke="{layer.colour}" stroke-width="{2 / layer.size:.2g}"'
    fill = outline if layer.hollow else f'fill="{layer.colour}"'
    shape = f'<path transform="scale({size / 2:.1f})" {fill} {paint} d="{_MARKERS[layer.marker]}"/>'
    # A path's last vertex takes the end marker, which is left out: so the last point is given twice.
    return (
        f'<marker id="{name}" markerUnits="userSpaceOnUse" overflow="visible">{shape}</marker>'
        f'<path fill="none" marker-start="url(#{name})" marker-mid="url(#{name})" '
        f'd="M{" ".join(pieces)}h0"/>'
    )
