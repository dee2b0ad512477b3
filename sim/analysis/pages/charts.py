"""Charts that the browser draws with Vega-Lite, for `Section.figures`.

The specifications are plain dicts, since importing a library that builds them would take longer
than a short run. Users' text enters them only as data, never as an expression or a field's name.
Titles and legends are HTML, which wraps on a narrow screen.
"""

import textwrap
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np
import polars as pl

from sim.analysis.pages.page import Section, cell, page_html, render
from sim.analysis.plots.style import COLOURS, FAINT, INK, colour, outline

Spec = dict[str, Any]
MAX_FIRINGS, MAX_EVENT_ROWS, MAX_DOTS = 200, 6, 200
MAX_POINTS = 12_000
"""About as many points as the lines of one chart keep between them."""
TEXT_HEIGHT, TEXT_WIDTH, LETTER_WIDTH = 16, 46, 7
"""The pixels of a line of text, the letters that fit one on a phone, and a letter's pixels."""
DASHES = [[1, 0], [6, 3], [2, 2], [8, 3, 2, 3]]
TIP: Spec = {"tooltip": {"field": "tip"}}
CONFIG = {
    "font": "system-ui, sans-serif",
    "view": {"stroke": None},
    "axis": {"labelFontSize": 12, "titleFontSize": 12, "titleFontWeight": 400, "gridColor": FAINT},
    "legend": {"labelFontSize": 12},
    "text": {"fontSize": 12, "color": INK, "lineBreak": "\n", "lineHeight": TEXT_HEIGHT},
}


class Chart:
    """What all charts share. Pointing at one shows the `tip` of the nearest mark."""

    title: str

    def spec(self) -> Spec:
        """The Vega-Lite specification, without the width, which the page sets."""
        raise NotImplementedError

    def legend(self) -> dict[str, str]:
        """The colour of each name."""
        return {}

    def __html__(self) -> str:
        return render("chart.html", title=self.title, legend=self.legend(), spec=self.spec())

    def _repr_html_(self) -> str:
        return render("frame.html", page=page_html("", [Section("", figures=[self])]))


@dataclass(frozen=True)
class Lines(Chart):
    """Curves against games or time.

    Args:
        frame: The columns `name`, `x` and `y`. With `low` and `high`, each line has a band. With
            `line`, such as a seed, one name has several lines.
        title: What `y` is.
        colours: The colour of a name. By default, the palette's in order.
        rates: Whether `y` is a share, shown in percent.
        fitted: Whether the axis of a rate ends near the highest value, and not at 100%.
        events: Firings to mark: `name`, `kind`, `phase`, and their place in `x` or else `game`.
        end: Where the axis of `x` ends. By default, at the last point.
        log_from: Starts a logarithmic axis of `x` here.
        x_title: What `x` is.
        height: That of the plot, in pixels.
    """

    frame: pl.DataFrame
    title: str = ""
    _: KW_ONLY
    colours: Mapping[str, str] = field(default_factory=dict)
    rates: bool = True
    fitted: bool = False
    events: pl.DataFrame | None = None
    end: float | None = None
    log_from: float = 0
    x_title: str = "games played"
    height: int = 220

    def legend(self) -> dict[str, str]:
        names = self.frame["name"].unique(maintain_order=True)
        drawn = set(self.frame.filter(_finite("y").is_not_null())["name"].unique())
        return {
            name: self.colours.get(name, colour(index))
            for index, name in enumerate(names)
            if name in drawn
        }

    def spec(self) -> Spec:
        values = [name for name in ("y", "low", "high") if name in self.frame]
        frame = self.frame.with_columns(_finite("x", *values)).drop_nulls(["x", "y"])
        start = self.log_from or frame["x"].to_numpy().min(initial=0)
        end = self.end or frame["x"].to_numpy().max(initial=start) or 1
        frame = frame.filter(pl.col("x").is_between(start, end)).sort("x", maintain_order=True)
        x_scale = {"type": "log" if self.log_from else "linear", "domain": [start, end]}
        x = _position("x", x_scale | {"nice": False}, _axis(title=self.x_title, grid=False))
        x["axis"] |= {"tickMinStep": 1} if self.frame["x"].dtype.is_integer() else {}
        whole = self.rates and not self.fitted and frame["y"].is_between(0, 1).all()
        y_scale = {"domain": [0, 1]} if whole or not frame["y"].abs().sum() else {}
        y = _position("y", y_scale, _axis(self.rates, tickCount=max(self.height // 45, 2)))
        form = ".1%" if self.rates else ",.6~r"
        tip = (
            f"datum.name + ': ' + format(datum.y, '{form}') + ("
            f"isValid(datum.low) && isValid(datum.high) ? ' (' + format(datum.low, '{form}') + "
            f"' to ' + format(datum.high, '{form}') + ')' : '') + "
            "'\\n' + xTitle + ': ' + format(datum.x, ',.10~r')"
        )
        each = {"x": x, "y": y, "color": _given("colour"), "detail": {"field": "number"}}
        dashes: Spec = {"field": "dash", "legend": None}
        dashes |= {"scale": {"domain": list(range(len(DASHES))), "range": DASHES}}
        band = {"y": y | {"field": "low"}, "y2": {"field": "high"}}
        lines = self._thinned(frame, values, start)
        lone = _layer("circle", each, opacity=1) | {"transform": [{"filter": "datum.lone"}]}
        layers = [
            _layer("area", each | band, opacity=0.18, clip=True) if "low" in values else None,
            _layer("line", each | TIP | {"strokeDash": dashes}, strokeWidth=1.6),
            lone if any(line["lone"] for line in lines) else None,
        ]
        curves = {
            "data": {"values": lines},
            "transform": [{"flatten": ["x", *values]}, {"calculate": tip, "as": "tip"}],
            "layer": [layer for layer in layers if layer],
        }
        rows = self._event_rows(start, end)
        padding = (48, 8 + (TEXT_HEIGHT + 10) * len(rows), 20, 42)
        return _spec([*_event_layers(rows, x), curves], self.height, padding, xTitle=self.x_title)

    def _thinned(self, frame: pl.DataFrame, values: list[str], start: float) -> list[Spec]:
        """A record for each line, whose lists keep every dip and peak."""
        lines = frame.partition_by([key for key in ("name", "line") if key in frame])
        most = int(np.clip(MAX_POINTS // max(len(lines), 1), 150, 1500))
        colours, records = self.legend(), []
        for number, line in enumerate(lines):
            name, x = line["name"][0], line["x"].to_numpy()
            across = np.log(x / start) if self.log_from else x - start
            kept = line[outline(across / (across[-1] or 1), line[values].to_numpy(), most)]
            # A dash tells apart the lines whose colours have come round again.
            turn = 0 if name in self.colours else list(colours).index(name) // len(COLOURS)
            record = {"name": name, "number": number, "colour": colours[name]}
            record |= {"dash": turn % len(DASHES), "lone": len(x) == 1, "x": kept["x"].to_list()}
            records.append(record | {key: _rounded(kept[key]) for key in values})
        return records

    def _event_rows(self, start: float, end: float) -> list[list[Spec]]:
        """The firings of each event, or of each kind of event if there are many."""
        if self.events is None:
            return []
        events = self.events if "x" in self.events else self.events.with_columns(x="game")
        events = events.filter(pl.col("x") <= end).with_columns(pl.col("x").clip(start))
        for shared in (pl.col("kind"), pl.lit("events")):
            if events["name"].n_unique() > MAX_EVENT_ROWS:
                events = events.with_columns(name=shared)
        rows = []
        for firings in events.partition_by("name"):
            starts, ends = (firings.filter(phase=one)["x"].to_list() for one in ("start", "end"))
            name = firings["name"][0] + (f" ({len(starts):,} times)" if len(starts) > 1 else "")
            # Firings of which only some end cannot be paired with their ends.
            ends = ends if len(starts) - len(ends) in (0, 1) else []
            spans = list(zip(starts, ends + starts[len(ends) :], strict=True))
            row = [
                {"name": name, "x": first, "until": last, "few": len(starts) <= MAX_EVENT_ROWS}
                | {"tip": f"{name}\n{self.x_title}: {cell(first, 'x')}"}
                for first, last in spans[:: len(spans) // MAX_FIRINGS + 1]
            ]
            rows += [row] if row else []
        return rows


def _event_layers(rows: list[list[Spec]], x: Spec) -> list[Spec]:
    """Above the plot, a name and a strip of firings for each event. A few run down the plot."""
    marks = [
        firing | {"top": (number - len(rows)) * (TEXT_HEIGHT + 10) + 18, "first": not index}
        for number, row in enumerate(rows)
        for index, firing in enumerate(row)
    ]
    at: Spec = {"x": x, "y": _given("top")}
    # A name starts at its first firing, or as far to the left of it as it needs to fit.
    room = f"width - scale('x', datum.x) - {LETTER_WIDTH} * length(datum.name)"
    shift = {"expr": f"clamp({room}, -scale('x', datum.x), 0)"}
    name = _layer("text", at | {"text": {"field": "name"}}, align="left", dx=shift, dy=-12)
    name["mark"]["limit"] = {"expr": "width"}
    down = _layer("rule", at | {"y2": {"value": "height"}}, color="#888", strokeDash=[4, 3])
    layers = [
        _layer("rule", at | {"x2": {"field": "until"}}, color="#bbb", strokeWidth=5),
        _layer("point", at | TIP, shape="M0,-1V1", size=80, color=INK, opacity=1),
        name | {"transform": [{"filter": "datum.first"}]},
        down | {"transform": [{"filter": "datum.few"}]},
    ]
    return [{"data": {"values": marks}, "layer": layers}] if marks else []


@dataclass(frozen=True)
class Estimates(Chart):
    """A row for each named condition, with its estimate and interval.

    Args:
        frame: The columns `name`, `mean`, `low` and `high`. Any number may be null.
        title: What is estimated.
        runs: The columns `name` and `value`, drawn as dots. Many are thinned evenly by rank.
        colours: The colour of a name.
        rates: Whether the values are shares, shown in percent.
        log: Asks for a logarithmic axis. It stays linear if that would cut off a value.
        reference: A value to mark with a line, such as 0 for differences.
    """

    frame: pl.DataFrame
    title: str = ""
    _: KW_ONLY
    runs: pl.DataFrame | None = None
    colours: Mapping[str, str] = field(default_factory=dict)
    rates: bool = False
    log: bool = False
    reference: float | None = None

    def spec(self) -> Spec:
        runs = pl.DataFrame({"name": [""], "value": [None]}) if self.runs is None else self.runs
        runs = runs.select("name", _finite("value")).drop_nulls().sort("value")
        values = dict(runs.group_by("name").agg("value").iter_rows())
        rows, dots, height = [], [], 0
        frame = self.frame.select("name", pl.col("mean", "low", "high").cast(float).fill_nan(None))
        for name, mean, low, high in frame.iter_rows():
            told = "no value" if mean is None else _number(mean, self.rates)
            if low is not None and high is not None:
                told += f" ({_number(low, self.rates)} to {_number(high, self.rates)})"
            lines = textwrap.wrap(f"{name}: " + told.replace(" ", "\xa0"), TEXT_WIDTH)
            top, height = height + 6, height + TEXT_HEIGHT * len(lines) + 32
            row = {"y": height - 17, "colour": self.colours.get(name, COLOURS[0])}
            texts = {"top": top, "text": "\n".join(lines), "tip": f"{name}: {told}"}
            rows.append(row | texts | {"mean": mean, "low": low, "high": high})
            own = values.get(name, [])
            for rank in np.linspace(0, len(own) - 1, min(len(own), MAX_DOTS)).round().astype(int):
                tip = f"One run: {_number(own[rank], self.rates)}"
                dots.append(row | {"mean": own[rank], "tip": tip})
        drawn = np.array(
            [*frame.drop("name").to_numpy().flat, *runs["value"], self.reference], float
        )
        log = self.log and not (drawn <= 0).any()
        scale = {"padding": 10, "nice": False, **({"type": "log"} if log else {"zero": False})}
        x = _position("mean", scale, _axis(self.rates, title="logarithmic axis" if log else None))
        at = {"x": x, "y": _given("y"), "color": _given("colour")}
        # An interval without an end runs to the edge.
        ends = {
            "x": {"expr": "datum.low === null ? 0 : scale('x', datum.low)"},
            "x2": {"expr": "datum.high === null ? width : scale('x', datum.high)"},
        }
        for row in rows:
            row["interval"] = row["low"] is not None and row["high"] is not None
            row |= {k: None for k in ("mean", "low", "high") if row[k] in (np.inf, -np.inf)}
        interval = _layer("rule", {"y": at["y"], "color": at["color"]}, strokeWidth=2.5, **ends)
        letters = {"align": "left", "baseline": "top", "fontSize": 13}
        label = {"x": {"value": 0}, "y": _given("top"), "text": {"field": "text"}}
        layers = [
            _layer("rule", {"y": _given("top")}, yOffset=-6, color="#bbb"),
            interval | {"transform": [{"filter": "datum.interval"}]},
            *(_layer("tick", at | {"x": x | {"field": end}}, size=9) for end in ("low", "high")),
            _layer("circle", at | TIP, size=80, opacity=1),
            # The white outline keeps the grid out of the letters.
            _layer("text", label, **letters, stroke="white", strokeWidth=4),
            _layer("text", label, **letters, color="#222"),
        ]
        if dots:
            each_run = _layer("circle", at | TIP, size=26, opacity=0.4, yOffset=8)
            layers.insert(0, each_run | {"data": {"values": dots}})
        if self.reference is not None:
            line = _layer("rule", {"x": x}, color="#888", strokeDash=[4, 3])
            layers.insert(0, line | {"data": {"values": [{"mean": self.reference}]}})
        return _spec(layers, height, (6, 2, 14, 42 if log else 24)) | {"data": {"values": rows}}


@dataclass(frozen=True)
class HeatMap(Chart):
    """A coloured cell for each pair of labels.

    Args:
        frame: The columns `x`, `y` and `value`. Labels keep the order of an enum, or else
            that in which they first appear.
        title: What `value` is.
        x_title, y_title: What the labels are.
        rates: Whether the values are shares, coloured from 0 to 100%.
        highest: Fixes the colours' scale, from 0 to this value.
    """

    frame: pl.DataFrame
    title: str = ""
    _: KW_ONLY
    x_title: str = ""
    y_title: str = ""
    rates: bool = False
    highest: float | None = None

    def spec(self) -> Spec:
        frame = self.frame.select("x", "y", _finite("value"))
        order = {key: frame[key].unique(maintain_order=True) for key in "xy"}
        order = {key: one.sort() if one.dtype == pl.Enum else one for key, one in order.items()}
        places = {key: {label: at for at, label in enumerate(order[key])} for key in "xy"}
        labels = {key: [cell(label, key) for label in places[key]] for key in "xy"}
        room = {k: min(LETTER_WIDTH * max(map(len, labels[k]), default=0), 110) for k in "xy"}
        cells = {key: [places[key][label] for label in frame[key]] for key in "xy"}
        upright = len(labels["x"]) * (room["x"] + 4) > 290 - room["y"]
        encoding: Spec = {}
        for key, title in (("x", self.x_title), ("y", self.y_title)):
            axis = {"title": title, "labelExpr": f"{key}Labels[datum.value]", "labelLimit": 110}
            axis |= {"labelOverlap": "greedy", "ticks": False, "labelPadding": 4}
            axis |= {"labelSeparation": 2, "labelAngle": -90 if upright and key == "x" else 0}
            scale: Spec = {"domain": list(places[key].values())}
            encoding[key] = {"field": key, "type": "ordinal", "axis": axis, "scale": scale}
        scale = {"scheme": "viridis", "clamp": True}
        if highest := 1 if self.rates else self.highest:
            scale["domain"] = [0, highest]
        legend = {"title": None, "orient": "top", "offset": 6, "gradientLength": 180}
        legend |= {"format": "~%"} if self.rates else {}
        encoding["color"] = {
            "field": "value",
            "type": "quantitative",
            "scale": scale,
            "legend": legend,
        }
        tip = (
            f"format(datum.value, '{'.1%' if self.rates else ',.6~r'}') + '\\n' + yName + "
            "yLabels[datum.y] + '\\n' + xName + xLabels[datum.x]"
        )
        seams = {"expr": "scale('color', datum.value)"}
        layer = _layer("rect", encoding | TIP, stroke=seams) | {
            "data": {"values": [cells | {"value": _rounded(frame["value"])}]},
            "transform": [{"flatten": frame.columns}, {"calculate": tip, "as": "tip"}],
        }
        padding = (room["y"] + 34, 46, 10, 34 + (room["x"] if upright else 12))
        texts = {
            "xName": self.x_title and f"{self.x_title}: ",
            "yName": self.y_title and f"{self.y_title}: ",
        }
        height = int(np.clip(20 * len(labels["y"]), 90, 380))
        return _spec([layer], height, padding, xLabels=labels["x"], yLabels=labels["y"], **texts)


def _spec(layers: list[Spec], height: int, padding: tuple[int, ...], **texts: object) -> Spec:
    """A whole specification. Its expressions can use the `texts` by their names."""
    return {
        "layer": layers,
        "height": height,
        "padding": dict(zip(("left", "top", "right", "bottom"), padding, strict=True)),
        "autosize": "none",
        "params": [{"name": name, "value": value} for name, value in texts.items()],
        # Vega-Lite would put titles into the expressions that describe each mark.
        "config": CONFIG | {"aria": False},
    }


def _layer(mark: str, encoding: Spec, **look: object) -> Spec:
    return {"mark": {"type": mark, **look}, "encoding": encoding}


def _position(column: str, scale: Mapping[str, object], axis: Spec) -> Spec:
    return {"field": column, "type": "quantitative", "scale": scale, "axis": axis}


def _given(column: str) -> Spec:
    """A channel whose column holds the pixels or the colours themselves."""
    return {
        "field": column,
        "type": "nominal" if column == "colour" else "quantitative",
        "scale": None,
    }


def _axis(rates: bool = False, **options: object) -> Spec:
    """An axis that writes 25%, or 250k and 0.25."""
    number = "format(datum.value, abs(datum.value) >= 1000 ? '~s' : '~g')"
    text = "format(datum.value, '~%')" if rates else number
    # A logarithmic axis leaves the labels of its minor ticks empty.
    labels = {"labelExpr": f"datum.label && {text}", "labelOverlap": "greedy", "labelSeparation": 8}
    return {"title": None, "tickCount": 5, **labels, **options}


def _finite(*columns: str) -> pl.Expr:
    values = pl.col(*columns).cast(pl.Float64)
    return pl.when(values.is_finite()).then(values)


def _rounded(values: pl.Series) -> list[float | None]:
    return [None if value is None else float(f"{value:.6g}") for value in values]


def _number(value: float, rate: bool) -> str:
    return f"{value:.1%}" if rate and np.isfinite(value) else cell(value, "")
