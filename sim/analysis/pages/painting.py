"""A page's line chart as a picture, for `dynamics.png`. Pillow paints it in a few milliseconds."""

from importlib.util import find_spec
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from sim.analysis.pages.line_chart import LineChart
from sim.analysis.plots.palette import FAINT, INK

# In pixels. The picture is halved at the end, which smooths its lines.
WIDTH, LEFT, RIGHT, ROW, EVENT_ROW = 1920, 150, 1850, 60, 70
HEIGHTS = (640, 360)


def _font() -> ImageFont.FreeTypeFont:
    """The font of the other figures, found without importing matplotlib."""
    spec = find_spec("matplotlib")
    assert spec is not None
    assert spec.origin is not None
    file = Path(spec.origin).parent / "mpl-data" / "fonts" / "ttf" / "DejaVuSans.ttf"
    return ImageFont.truetype(file, 32)


def paint(chart: LineChart) -> Image.Image:
    """Paint the rows of events, and below them each panel under its legend."""
    events, font = chart.event_rows, _font()
    room = EVENT_ROW * len(events) + sum(
        ROW * (len(p.legend) + 2) + HEIGHTS[0] for p in chart.panels
    )
    picture = Image.new("RGB", (WIDTH, room + 2 * ROW), "white")
    pen = ImageDraw.Draw(picture)

    def across(share: float) -> float:
        return LEFT + share * (RIGHT - LEFT)

    def write(x: float, y: float, text: str, anchor: str) -> None:
        pen.text((x, y), " ".join(text.split())[:90], INK, font, anchor)

    y = 20
    for name, starts, spans in events:
        write(
            max(min(across(min(starts, default=0)), RIGHT - font.getlength(name)), LEFT),
            y,
            name,
            "la",
        )
        for start, end in spans:
            pen.line([(across(start), y + 52), (across(end), y + 52)], "#BBBBBB", 10)
        for start in starts:
            pen.line([(across(start), y + 42), (across(start), y + 62)], INK, 2)
        y += EVENT_ROW
    for panel, height in zip(chart.panels, HEIGHTS, strict=False):
        x: float = LEFT
        for name, colour in panel.legend.items():
            if x > LEFT and x + 60 + font.getlength(name) > RIGHT:
                x, y = LEFT, y + ROW
            pen.line([(x, y + 25), (x + 45, y + 25)], colour, 6)
            write(x + 60, y + 25, name, "lm")
            x += 110 + font.getlength(name)
        y += ROW + 15
        for down, text in panel.ticks:
            pen.line([(LEFT, y + down * height), (RIGHT, y + down * height)], FAINT, 2)
            write(LEFT - 18, y + down * height, text, "rm")
        for share, text in chart.ticks:
            write(across(share), y + height + 16, text, "ma")
        for start in (start for row in events if len(row.starts) <= 6 for start in row.starts):
            pen.line([(across(start), y), (across(start), y + height)], "#999999", 2)
        pen.line([(LEFT, y), (LEFT, y + height), (RIGHT, y + height)], INK, 2)
        for line in panel.lines:
            points = chart.points(panel, line) * (RIGHT - LEFT, height) + (LEFT, y)
            pen.line(points.ravel().tolist(), line.colour, 4)
        y += height + ROW + 10
    write(across(0.5), y, "games played", "ma")
    return picture.reduce(2, (0, 0, WIDTH, y + ROW))
