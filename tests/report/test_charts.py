"""The chart writers, on charts small enough to work out by hand."""

import re
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nlmebma.report.charts.chart import Axis, Chart, Panel, rows_axis
from nlmebma.report.charts.figure import to_figure
from nlmebma.report.charts.layers import BLUE, RED, band, boxes, line, points, rule, texts
from nlmebma.report.charts.layout import WIDTH, lay_out, text_width
from nlmebma.report.charts.scales import fit_scale, round_values, tick_label
from nlmebma.report.charts.svg import to_svg
from nlmebma.report.figures.shared import spans_decades, time_axis
from tests.prediction.building import doses, model, setting

SVG = "{http://www.w3.org/2000/svg}"


def test_both_writers_put_a_point_where_its_axes_say():
    x, y = Axis(limits=(0, 8)), Axis(log=True, limits=(1, 1000))
    layout = lay_out(Chart([Panel("", x, y, [line([2, 8], [10, 100], RED)])], height=300))
    [frame] = layout.frames
    expected = np.array([[frame.width / 4, 200], [frame.width, 100]])  # from the panel's top left

    path = next(each for each in ElementTree.fromstring(to_svg(layout)).iter() if each.get("stroke") == RED)
    assert np.array(path.get("d")[1:].split(), dtype=float) / 10 == pytest.approx(expected.ravel(), abs=0.06)
    figure = to_figure(layout)
    figure.set_dpi(100)
    drawn = figure.axes[0].transData.transform(figure.axes[0].lines[0].get_xydata())
    assert drawn * [1, -1] + [-frame.left, layout.height - frame.top] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("ends", "log", "labels"),
    [
        ((-0.02, 1.02), False, "0 0.2 0.4 0.6 0.8 1"),
        ((-3.3, 3.3), False, "−2 0 2"),
        ((1e6, 3.1e6), False, "1e6 1.5e6 2e6 2.5e6 3e6"),
        ((0.4, 12), True, "0.5 1 2 5 10"),
        ((0.008, 300), True, "0.01 0.1 1 10 100"),
        ((0.75, 1.3), True, "0.8 0.9 1 1.1 1.2 1.3"),
    ],
)
def test_ticks_are_round(ends, log, labels):
    assert " ".join(map(tick_label, round_values(*ends, 6, log=log))) == labels


def test_a_zero_on_a_log_axis_is_shown_at_its_foot():
    values = np.array([0, 0.1, 10])
    scale = fit_scale(Axis(log=True), [values])
    zero, low, high = scale.share(scale.placed(values))
    assert 0 < zero < low < 0.1 and 0.9 < high < 1


def test_an_axis_is_logarithmic_where_the_data_span_decades():
    wide = np.geomspace(0.1, 100, 50)
    assert spans_decades(wide) and spans_decades([0, *wide])
    assert not spans_decades(np.linspace(1, 20)) and not spans_decades([*-wide, *wide])


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.floats(), st.floats()), max_size=5), st.text(max_size=60), st.booleans())
def test_any_numbers_and_any_text_give_a_well_formed_file(pairs, text, log):
    x, y = np.array(pairs).reshape(-1, 2).T
    layers = [
        boxes((x, x), (y, np.inf), BLUE),
        band(x, 0, y, BLUE),
        line(x, y, BLUE, label=text),
        points(x, y, RED),
        rule(x=x),
        texts([1], [1], [text], RED),
    ]
    panels = [Panel(text, Axis(text, log), Axis(text, log), layers), Panel("", Axis(), rows_axis([text]), [])]
    root = ElementTree.fromstring(to_svg(lay_out(Chart(panels, 2, note=text))))
    assert {each.tag.removeprefix(SVG) for each in root.iter()} <= {
        "svg",
        "g",
        "rect",
        "path",
        "marker",
        "text",
    }
    assert not [
        value for each in root.iter() for value in each.attrib.values() if re.search("nan|inf", value)
    ]


def test_the_names_of_crowded_points_cover_neither_each_other_nor_the_points():
    x, y = np.array([[4.0, 4.4, 5.0, 4.2, 9.9], [9.0, 9.0, 8.8, 8.5, 9.0]])
    axis = Axis(limits=(0, 10))
    panel = Panel("", axis, axis, [texts(x, y, [f"row {100 + i}" for i in range(5)], RED)])
    frame = lay_out(Chart([panel] * 3, 3)).frames[0]
    room, marks = (
        text_width("row 100"),
        list(zip(frame.width * x / 10, frame.height * (1 - y / 10), strict=True)),
    )
    labels = frame.labels()
    assert any(one.pointer for one in labels)
    for one, mark in zip(labels, marks, strict=True):
        assert one.pointer[0] == pytest.approx(mark) if one.pointer else abs(one.top - mark[1]) < 5
        assert 0 <= one.left <= frame.width - room
        assert not [at for at, top in marks if 0 <= at - one.left <= room and abs(top - one.top) < 8]
        assert [o for o in labels if abs(o.left - one.left) < room and abs(o.top - one.top) < 10] == [one]


def test_long_names_leave_the_panels_room():
    panels = [Panel("", Axis(), rows_axis(["x" * 500]), [])] * 2
    for frame in lay_out(Chart(panels, 2)).frames:
        assert frame.width > 100 and frame.left + frame.width < WIDTH


@pytest.mark.stan
@pytest.mark.parametrize(
    ("times", "log"),
    [([0.1, 0.5, 2, 20, 70], True), ([0, 0.5, 2, 20, 70], False), ([0.5, 6, 24, 72, 120], False)],
)
def test_time_is_logarithmic_where_the_samples_crowd_at_its_start(times, log):
    assert time_axis(setting(only=model()).read(doses()), values=times).log == log


def test_a_signed_response_is_not_drawn_on_a_log_axis():
    positive = np.geomspace(0.05, 20, 90)
    assert spans_decades([*positive, *np.full(5, -0.1)])
    assert not spans_decades([*positive, *np.full(5, -6.0)])
