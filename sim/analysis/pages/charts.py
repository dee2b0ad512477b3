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

from sim.analysis.pages.page import Drawing, render
from sim.analysis.pages.wording import cell
from sim.analysis.plots.style import COLOURS, FAINT, INK, colour, outline

Spec = dict[str, Any]
MAX_FIRINGS, MAX_EVENT_ROWS, MAX_DOTS = 200, 6, 200
MAX_POINTS = 12_000
"""About as many points as the lines of one chart keep between them."""
TEXT_HEIGHT, TEXT_WIDTH, LETTER_WIDTH, EVENT_HEIGHT = 16, 46, 7, 26
"""The pixels of a line of text, the letters that fit one on a phone, and further pixels."""
DASHES = {"domain": [0, 1, 2, 3], "range": [[1, 0], [6, 3], [2, 2], [8, 3, 2, 3]]}
TIP: Spec = {"tooltip": {"field": "tip"}}
INKED: Spec = {"color": {"field": "colour", "type": "nominal", "scale": None}}
CONFIG = {
    "aria": False,  # Vega-Lite would put titles into the expressions that describe each mark.
    "font": "system-ui, sans-serif",
    "view": {"stroke": None},
    "axis": {"labelFontSize": 12, "titleFontSize": 12, "titleFontWeight": 400, "gridColor": FAINT},
    "legend": {"labelFontSize": 12, "orient": "top", "offset": 6, "gradientLength": 180},
    "text": {"fontSize": 12, "color": INK, "lineBreak": "\n", "lineHeight": TEXT_HEIGHT},
}


@dataclass(frozen=True)
class Chart(Drawing):
    """A frame of values. Pointing at its chart shows the `tip` of the nearest mark."""

    frame: pl.DataFrame
    title: str = ""
    _: KW_ONLY
    rates: bool = False
    """Whether the values are shares, shown in percent."""
    colours: Mapping[str, str] = field(default_factory=dict)
    """The colour of a `name`."""

    def spec(self) -> Spec:
        """The Vega-Lite specification, without the width, which the page sets."""
        raise NotImplementedError

    def legend(self) -> dict[str, str]:
        """The names that are listed above the chart, with their colours."""
        return {}

    def __html__(self) -> str:
        return render("chart.html", title=self.title, legend=self.legend(), spec=self.spec())

    def _written(self, column: str) -> str:
        """An expression that writes a value. A share is not rounded to none or to all."""
        value = f"datum.{column}"
        if not self.rates:
            return f"format({value}, abs({value}) < 1000 ? '.4~r' : ',d')"
        near_an_end = f"inrange(min({value}, 1 - {value}), [1e-9, 0.0005])"
        return f"format({value}, {near_an_end} ? '.4~%' : '.1%')"


@dataclass(frozen=True, kw_only=True)
class Lines(Chart):
    """Curves of the columns `name`, `x` and `y`, against games or time.

    With `low` and `high`, each line has a band. With `line`, one name has several lines.
    """

    rates: bool = True
    fitted: bool = False
    """Whether the axis of a rate ends near the highest value, and not at 100%."""
    events: pl.DataFrame | None = None
    """Firings to mark: `name`, `kind`, `phase`, and their place in `x` or else `game`."""
    end: float | None = None
    """Where the axis of `x` ends. By default, at the last point."""
    log_from: float = 0
    """Starts a logarithmic axis of `x` here."""
    x_title: str = "games played"
    height: int = 220

    def legend(self) -> dict[str, str]:
        drawn = self.frame.group_by("name", maintain_order=True).agg(_finite("y").count())
        return {
            name: self.colours.get(name, colour(index))
            for index, (name, points) in enumerate(drawn.iter_rows())
            if points
        }

    def spec(self) -> Spec:
        values = [name for name in ("y", "low", "high") if name in self.frame]
        frame = self.frame.with_columns(_finite("x", *values)).drop_nulls(["x", "y"])
        start = self.log_from or frame["x"].to_numpy().min(initial=0)
        end = self.end or frame["x"].to_numpy().max(initial=start) or 1
        frame = frame.filter(pl.col("x").is_between(start, end)).sort("x", maintain_order=True)
        across = {"type": "log" if self.log_from else "linear", "domain": [start, end]}
        steps: Spec = {"tickMinStep": 1} if self.frame["x"].dtype.is_integer() else {}
        x = _position("x", across | {"nice": False}, title=self.x_title, grid=False, **steps)
        whole = self.rates and not self.fitted and frame["y"].is_between(0, 1).all()
        up = {"domain": [0, 1]} if whole or not frame["y"].abs().sum() else {}
        y = _position("y", up, self.rates, tickCount=max(self.height // 45, 2))
        tip = (
            f"datum.name + ': ' + {self._written('y')} + (isValid(datum.low) ? "
            f"' (' + {self._written('low')} + ' to ' + {self._written('high')} + ')' : '') + "
            "'\\n' + xTitle + ': ' + format(datum.x, ',.10~r')"
        )
        each = {"x": x, "y": y, "detail": {"field": "number"}} | INKED
        dashed = {"strokeDash": {"field": "dash", "legend": None, "scale": DASHES}}
        band = {"y": y | {"field": "low"}, "y2": {"field": "high"}}
        lines = self._thinned(frame, values, start)
        layers = [_layer("area", each | band, opacity=0.18, clip=True)] if "low" in values else []
        layers.append(_layer("line", each | TIP | dashed, strokeWidth=1.6))
        if any(line["lone"] for line in lines):
            layers.append(_layer("circle", each, "datum.lone", opacity=1))
        curves = {"layer": layers} | _data(lines, ["x", *values], tip)
        marks = self._firings(start, end)
        events = [{"layer": _event_layers(x), "data": {"values": marks}}] if marks else []
        padding = (48, 8 + EVENT_HEIGHT * len({mark["top"] for mark in marks}), 20, 42)
        return _spec([*events, curves], self.height, padding, xTitle=self.x_title)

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
            record = {"name": name, "number": number, "colour": colours[name], "dash": turn % 4}
            record |= {"lone": len(x) == 1, "x": kept["x"].to_list()}
            records.append(record | {key: _rounded(kept[key]) for key in values})
        return records

    def _firings(self, start: float, end: float) -> list[Spec]:
        """A row of marks for each event, or for each kind of event if there are many."""
        if self.events is None:
            return []
        events = self.events if "x" in self.events else self.events.with_columns(x="game")
        events = events.filter(pl.col("x") <= end).with_columns(pl.col("x").clip(start))
        for shared in (pl.col("kind"), pl.lit("events")):
            if events["name"].n_unique() > MAX_EVENT_ROWS:
                events = events.with_columns(name=shared)
        rows = events.filter((pl.col("phase") == "start").any().over("name")).partition_by("name")
        marks = []
        for number, firings in enumerate(rows):
            starts, ends = (firings.filter(phase=one)["x"].to_list() for one in ("start", "end"))
            name = firings["name"][0] + (f" ({len(starts):,} times)" if len(starts) > 1 else "")
            row = {"name": name, "few": len(starts) <= MAX_EVENT_ROWS}
            row["top"] = (number - len(rows)) * EVENT_HEIGHT + 18
            # Firings of which only some end cannot be paired with their ends.
            ends = ends if len(starts) - len(ends) in (0, 1) else []
            spans = list(zip(starts, ends + starts[len(ends) :], strict=True))
            for index, (x, until) in enumerate(spans[:: len(spans) // MAX_FIRINGS + 1]):
                tip = f"{name}\n{self.x_title}: {cell(x)}"
                marks.append(row | {"x": x, "until": until, "first": not index, "tip": tip})
        return marks


def _event_layers(x: Spec) -> list[Spec]:
    """Above the plot, a name and a strip of firings for each event. A few run down the plot."""
    at: Spec = {"x": x, "y": _pixels("top")}
    # A name starts at its first firing, or as far to the left of it as it needs to fit.
    room = f"width - scale('x', datum.x) - {LETTER_WIDTH} * length(datum.name)"
    fit = {"dx": {"expr": f"clamp({room}, -scale('x', datum.x), 0)"}, "limit": {"expr": "width"}}
    down = at | {"y2": {"value": "height"}}
    return [
        _layer("rule", at | {"x2": {"field": "until"}}, color="#bbb", strokeWidth=5),
        _layer("point", at | TIP, shape="M0,-1V1", size=80, color=INK, opacity=1),
        _layer(
            "text", at | {"text": {"field": "name"}}, "datum.first", align="left", dy=-12, **fit
        ),
        _layer("rule", down, "datum.few", color="#888", strokeDash=[4, 3]),
    ]


@dataclass(frozen=True, kw_only=True)
class Estimates(Chart):
    """A row for each `name`, with its `mean`, its interval from `low` to `high`, and its `text`.

    Any number may be null. An interval that has only its `low` runs to the edge.
    """

    runs: pl.DataFrame | None = None
    """Each run's `name` and `value` as a dot, or as an arrow where that is only a lower `bound`."""
    log: bool = False
    """Asks for a logarithmic axis. It stays linear if that would cut off a value."""

    def spec(self) -> Spec:
        frame = self.frame.select("name", "text", _finite("mean", "low", "high"))
        rows, height = {}, 0
        for row in frame.iter_rows(named=True):
            name, tip = row["name"], f"{row['name']}: {row['text'] or 'no value'}"
            lines = textwrap.wrap(tip, TEXT_WIDTH)
            top, height = height + 6, height + TEXT_HEIGHT * len(lines) + 32
            row |= {"top": top, "y": height - 17, "text": "\n".join(lines), "tip": tip}
            rows[name] = row | {"colour": self.colours.get(name, COLOURS[0])}
        runs = self._dots()
        dots = [
            {"y": rows[name]["y"], "colour": rows[name]["colour"], "mean": value, "bound": bound}
            for name, value, bound in runs
        ]
        drawn = [*frame.drop("name", "text").to_numpy().flat, *(run[1] for run in runs)]
        log = self.log and not any(value <= 0 for value in drawn)
        scale = {"padding": 10, "nice": False, **({"type": "log"} if log else {"zero": False})}
        x = _position("mean", scale, self.rates, title="logarithmic axis" if log else None)
        along = {"y": _pixels("y")} | INKED
        at = along | {"x": x}
        ends = {
            "x": {"expr": "scale('x', datum.low)"},
            "x2": {"expr": "datum.high === null ? width : scale('x', datum.high)"},
        }
        shape = {"expr": "datum.bound ? 'triangle-right' : 'circle'"}
        each_run = _layer("point", at | TIP, shape=shape, filled=True, opacity=0.5, yOffset=8)
        run_tip = f"(datum.bound ? 'Not there after ' : 'One run: ') + {self._written('mean')}"
        letters = {"align": "left", "baseline": "top", "fontSize": 13}
        label = {"x": {"value": 0}, "y": _pixels("top"), "text": {"field": "text"}}
        layers = [
            _layer("rule", {"y": _pixels("top")}, yOffset=-6, color="#bbb"),
            *([each_run | _data(dots, [], run_tip)] if dots else []),
            _layer("rule", along, "datum.low !== null", strokeWidth=2.5, **ends),
            *(_layer("tick", at | {"x": x | {"field": end}}, size=9) for end in ("low", "high")),
            _layer("circle", at | TIP, size=80, opacity=1),
            # The white outline keeps the grid out of the letters.
            _layer("text", label, None, **letters, stroke="white", strokeWidth=4),
            _layer("text", label, None, **letters, color="#222"),
        ]
        padding = (6, 2, 14, 42 if log else 24)
        return _spec(layers, height, padding) | {"data": {"values": list(rows.values())}}

    def _dots(self) -> list[tuple[str, float, bool]]:
        """The runs of each row. Many are thinned evenly by rank."""
        if self.runs is None:
            return []
        runs = self.runs.select("name", _finite("value"), "bound").drop_nulls().sort("value")
        rank, count = pl.int_range(pl.len()), pl.len()
        kept = (rank % (count // MAX_DOTS + 1) == 0) | (rank == count - 1)
        return runs.join(self.frame, "name", "semi").filter(kept.over("name")).rows()


@dataclass(frozen=True, kw_only=True)
class HeatMap(Chart):
    """A cell coloured by `value` for each pair of the labels `x` and `y`.

    Labels keep the order of an enum, or else that in which they first appear.
    """

    x_title: str = ""
    y_title: str = ""
    highest: float | None = None
    """Fixes the colours' scale, from 0 to this value. That of rates ends at 100%."""

    def spec(self) -> Spec:
        cells, labels, room = {}, {}, {}
        for key in "xy":
            order = self.frame[key].unique(maintain_order=True)
            order = order.sort() if order.dtype == pl.Enum else order
            places = {label: place for place, label in enumerate(order)}
            cells[key] = [places[label] for label in self.frame[key]]
            labels[key] = [cell(label) for label in order]
            room[key] = min(LETTER_WIDTH * max(map(len, labels[key]), default=0), 110)
        upright = len(labels["x"]) * (room["x"] + 4) > 290 - room["y"]
        highest = 1 if self.rates else self.highest
        scale = {"scheme": "viridis", "clamp": True} | ({"domain": [0, highest]} if highest else {})
        legend = {"title": None, "format": "~%" if self.rates else ",.3~r"}
        encoding: Spec = {"color": _pixels("value") | {"scale": scale, "legend": legend}}
        tip, texts = self._written("value"), dict[str, object]()
        for key, title in (("y", self.y_title), ("x", self.x_title)):
            axis = {"title": title, "labelExpr": f"{key}Labels[datum.value]", "labelLimit": 110}
            axis |= {"labelOverlap": "greedy", "ticks": False, "labelPadding": 4}
            axis |= {"labelSeparation": 2, "labelAngle": -90 if upright and key == "x" else 0}
            domain = {"domain": list(range(len(labels[key])))}
            encoding[key] = {"field": key, "type": "ordinal", "axis": axis, "scale": domain}
            texts |= {f"{key}Labels": labels[key], f"{key}Name": title and f"{title}: "}
            tip += f" + '\\n' + {key}Name + {key}Labels[datum.{key}]"
        values = _rounded(self.frame.select(_finite("value")).to_series())
        layer = _layer("rect", encoding | TIP, stroke={"expr": "scale('color', datum.value)"})
        layer |= _data([cells | {"value": values}], ["x", "y", "value"], tip)
        padding = (room["y"] + 34, 46, 10, 34 + (room["x"] if upright else 12))
        return _spec([layer], int(np.clip(20 * len(labels["y"]), 90, 380)), padding, **texts)


def _spec(layers: list[Spec], height: int, padding: tuple[int, ...], **texts: object) -> Spec:
    """A whole specification. Its expressions can use the `texts` by their names."""
    return {
        "layer": layers,
        "height": height,
        "padding": dict(zip(("left", "top", "right", "bottom"), padding, strict=True)),
        "autosize": "none",
        "params": [{"name": name, "value": value} for name, value in texts.items()],
        "config": CONFIG,
    }


def _layer(mark: str, encoding: Spec, where: str | None = None, **look: object) -> Spec:
    """Marks of one kind, for the records of which the expression `where` holds."""
    layer = {"mark": {"type": mark, **look}, "encoding": encoding}
    return layer | ({"transform": [{"filter": where}]} if where else {})


def _data(records: list[Spec], lists: list[str], tip: str) -> Spec:
    """Records whose `lists` unfold into a mark for each entry, with an expression for its tip."""
    steps = [{"flatten": lists}] if lists else []
    return {"data": {"values": records}, "transform": [*steps, {"calculate": tip, "as": "tip"}]}


def _position(column: str, scale: Spec, rates: bool = False, **axis: object) -> Spec:
    """A channel with an axis that writes 25%, or 250k and 0.25."""
    form = "'~%'" if rates else "abs(datum.value) >= 1000 ? '~s' : '~g'"
    # A logarithmic axis leaves the labels of its minor ticks empty.
    labels = {"labelExpr": f"datum.label && format(datum.value, {form})", "labelSeparation": 8}
    axis = {"title": None, "tickCount": 5, "labelOverlap": "greedy", **labels, **axis}
    return _pixels(column) | {"scale": scale, "axis": axis}


def _pixels(column: str) -> Spec:
    """A channel of numbers that no scale changes."""
    return {"field": column, "type": "quantitative", "scale": None}


def _finite(*columns: str) -> pl.Expr:
    values = pl.col(*columns).cast(pl.Float64)
    return pl.when(values.is_finite()).then(values)


def _rounded(values: pl.Series) -> list[float | None]:
    return [None if value is None else float(f"{value:.6g}") for value in values]
