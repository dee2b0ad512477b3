"""The pages' charts and tables, as specifications and in headless Chromium."""

import json

import numpy as np
import polars as pl
import pytest
import vl_convert
from matplotlib.figure import Figure

from sim.analysis import Section, write_page
from sim.analysis.pages import page as pages
from sim.analysis.pages.charts import Estimates, HeatMap, Lines

ODD = "</script>'\"\\ a.b[0] {{x}}"
"""Broken as markup, as an expression and as a field's path."""


def line(x, y, name=ODD):
    return pl.DataFrame({"name": name, "x": x, "y": y}, strict=False)


def estimates(*rows):
    return pl.DataFrame(rows, ["name", "mean", "low", "high"], orient="row").with_columns(
        text=pl.lit(ODD)
    )


def drawn(chart):
    """The marks that Vega draws."""

    def marks(mark):
        for item in mark.get("items", ()):
            yield item
            for child in item.get("items", ()):
                yield from marks(child)

    # An exported scene leaves out tooltips, but keeps addresses.
    compiled = json.dumps(vl_convert.vegalite_to_vega(chart.spec() | {"width": 300}))
    scene = vl_convert.vega_to_scenegraph(compiled.replace('"tooltip":', '"url":'))
    return list(marks(scene["scenegraph"]))


def tips(chart):
    return [mark["url"] for mark in drawn(chart) if "url" in mark]


def test_thinning_keeps_a_dip_of_one_point_in_each_of_many_lines():
    x = np.arange(20_000)
    frame = pl.concat(line(x, 1 - (x == 77 + 401 * n) / 2, str(n)) for n in range(40))
    records = Lines(frame).spec()["layer"][-1]["data"]["values"]
    assert sum(len(record["x"]) for record in records) < 13_000
    for n, record in enumerate(records):
        assert dict(zip(record["x"], record["y"], strict=True))[77 + 401 * n] == 0.5
        assert (record["x"][0], record["x"][-1]) == (0, 19_999)


@pytest.mark.slow
def test_users_text_stays_text_in_every_chart():
    events = pl.DataFrame({"name": [ODD], "kind": "shock", "phase": "start", "game": 1500})
    frame = line([1000, 2000, 3000], [0.25, np.nan, 0.5]).with_columns(low=0.1, high=0.75)
    assert tips(Lines(frame, ODD, events=events, x_title=ODD)) == [
        f"{ODD}\n{ODD}: 1,500",
        f"{ODD}: 25.0% (10.0% to 75.0%)\n{ODD}: 1,000",
        f"{ODD}: 50.0% (10.0% to 75.0%)\n{ODD}: 3,000",
    ]
    assert tips(Estimates(estimates((ODD, 2, 1, 3)), ODD)) == [f"{ODD}: {ODD}"]
    cells = pl.DataFrame({"x": [ODD, "constructor"], "y": 0.5, "value": [3, None]})
    assert tips(HeatMap(cells, x_title=ODD, y_title=ODD)) == [f"3\n{ODD}: 0.5\n{ODD}: {ODD}"]


@pytest.mark.slow
@pytest.mark.parametrize(("low", "share"), [(1, 0.5), (-80, 0.5), (0, 0.1)])
def test_a_logarithmic_axis_shortens_no_interval(low, share):
    marks = drawn(Estimates(estimates(("a", 10, low, 100)), log=True))
    (rule,) = [mark for mark in marks if mark.get("strokeWidth") == 2.5]
    (dot,) = [mark for mark in marks if "url" in mark]
    assert (rule["x"], rule["x2"]) == pytest.approx((10, 290))
    assert (dot["x"] - 10) / 280 == pytest.approx(share)


@pytest.mark.slow
def test_charts_without_values_draw_no_marks():
    assert tips(Lines(line([1], [None]))) == tips(Lines(line([1], [0.5]).clear())) == []
    assert tips(Estimates(estimates(("failed", None, None, None)), log=True)) == []
    assert tips(HeatMap(pl.DataFrame(schema=["x", "y", "value"]))) == []


def test_the_library_is_bundled_once_and_needs_no_cache(tmp_path, monkeypatch):
    made = []
    monkeypatch.setattr(vl_convert, "javascript_bundle", lambda _: made.append(1) or "script")
    (tmp_path / "file").touch()
    for folder, count in (("cache", 1), ("file/cache", 3)):
        monkeypatch.setattr(pages, "user_cache_path", lambda _, at=folder: tmp_path / at)
        assert [pages._chart_library.__wrapped__() for _ in range(2)] == ["script"] * 2
        assert len(made) == count


@pytest.fixture
def phone(browser):
    context = browser.new_context(
        viewport={"width": 390, "height": 800}, has_touch=True, offline=True
    )
    yield context.new_page()
    context.close()


@pytest.mark.slow
def test_a_touch_gives_a_value_also_in_a_notebook(tmp_path, phone):
    chart = Lines(line([0, 500, 1000], [0.1, 0.5, 0.9]))
    phone.goto(write_page(tmp_path / "p.html", "T", [Section("", figures=[chart])]).as_uri())
    for notebook in False, True:
        if notebook:
            phone.set_content(chart._repr_html_())
        view = phone.frame_locator("iframe") if notebook else phone
        view.locator(".mark-line path").wait_for()
        view.locator(".vega").tap()
        assert view.locator(".tip").inner_text() == f"{ODD}: 50.0%\ngames played: 500"
        assert phone.evaluate("document.documentElement.scrollWidth") == 390


@pytest.mark.slow
def test_a_long_table_sorts_and_filters_by_keyboard_and_fits_a_phone(tmp_path, phone):
    n = pl.int_range(100_000, eager=True)
    table = pl.DataFrame({"seed": n + 2**60, "rank": n, "name": ODD, "cause": "none"})
    table = table.with_columns(
        score=pl.when(pl.col("rank") > 0).then(pl.col("rank") * 0.5),
        share=pl.when(pl.col("rank") == 7).then(pl.lit("9.3%")).otherwise(pl.lit("9.15%")),
        path=pl.format("runs/a #{}", "rank"),
    )
    section = Section("Runs", table=table, links={"name": "path"}, details=["cause"])
    path = write_page(tmp_path / "p.html", "T", [section])
    assert path.stat().st_size < 3e6
    phone.goto(path.as_uri())
    phone.locator(".cards").wait_for()
    first = phone.locator("tbody tr").first.locator("td")
    phone.get_by_role("button", name="share").dblclick()
    assert first.nth(1).inner_text() == "7"
    phone.get_by_role("button", name="score").press("Enter")
    assert first.all_inner_texts()[1:4] == ["1", ODD, "0.5"]  # A blank sorts last.
    phone.keyboard.press("Enter")
    assert first.all_inner_texts()[:2] == [str(2**60 + 99_999), "99,999"]
    phone.get_by_role("searchbox").fill("rank<=20 a.b")
    assert phone.get_by_role("status").inner_text() == "Rows 1 to 10 of 21"
    phone.get_by_role("button", name="Next").press("Enter")
    assert first.locator("a").get_attribute("href") == "runs/a%20%2310"
    first.locator("button").press("Enter")
    assert phone.locator(".details:visible").inner_text() == "cause: none"
    assert phone.evaluate("document.documentElement.scrollWidth") == 390


def test_a_heat_map_keeps_each_value_with_its_labels():
    order = pl.Enum(["b", "a"])
    frame = pl.DataFrame({"x": pl.Series(["a", "b"], dtype=order), "y": [2, 1], "value": [7, 8]})
    spec = HeatMap(frame).spec()
    labels = {param["name"]: param["value"] for param in spec["params"]}
    assert (labels["xLabels"], labels["yLabels"]) == (["b", "a"], ["2", "1"])
    assert spec["layer"][0]["data"]["values"] == [{"x": [1, 0], "y": [0, 1], "value": [7, 8]}]


@pytest.mark.slow
def test_a_tip_rounds_no_share_to_all_and_tells_a_bound_from_a_value():
    shares = tips(Lines(line([1, 2, 3], [0.99996, 1, 0.0001], "a")))
    assert [tip.split()[1] for tip in shares] == ["99.996%", "100.0%", "0.01%"]
    runs = pl.DataFrame({"name": "a", "value": [70, 2500], "bound": [False, True]})
    chart = Estimates(estimates(("a", None, 1285, None)), runs=runs)
    assert tips(chart) == ["One run: 70", "Not there after 2,500"]
    (rule,) = [mark for mark in drawn(chart) if mark.get("strokeWidth") == 2.5]
    assert (rule["x"], rule["x2"]) == pytest.approx((150, 300))


@pytest.mark.slow
@pytest.mark.parametrize("columns", [1, 3])
def test_a_users_figure_is_legible_on_a_phone(tmp_path, phone, columns):
    figure = Figure((9, 3), layout="constrained")
    figure.subplots(1, columns)
    phone.goto(write_page(tmp_path / "p.html", "T", [Section("", figures=[figure])]).as_uri())
    image = phone.locator("img")
    width, inches = image.bounding_box()["width"], image.evaluate("one => one.naturalWidth") / 150
    assert 10 * width / inches / 72 > 12  # The pixels of 10-point text.
    assert (width <= 390) == (columns == 1)
    assert phone.evaluate("document.documentElement.scrollWidth") == 390
    assert figure.get_figwidth() == 9


@pytest.mark.slow
def test_a_heat_maps_scale_writes_plain_numbers():
    cells = pl.DataFrame({"x": ["a", "b"], "y": "c", "value": [111.0, 4000.0]})
    texts = [mark["text"] for mark in drawn(HeatMap(cells)) if "text" in mark]
    assert "4,000" in texts
    assert not [text for text in texts if "e+" in str(text)]
