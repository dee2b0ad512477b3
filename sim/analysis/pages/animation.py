"""A society over time, which plays in a page or a notebook and saves as a film."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from io import BytesIO
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl

from sim.analysis.language import dialects
from sim.analysis.pages.charts import Lines
from sim.analysis.pages.page import Drawing, Section, render, write_page
from sim.analysis.plots import colourings
from sim.analysis.plots.frames import where_dialects_change, where_words_change
from sim.analysis.plots.snapshots import Snapshot, Snapshots, paint
from sim.analysis.reading.graph_history import GraphHistory
from sim.analysis.reading.run_folder import Absent, RunFolder
from sim.core.arrays import Floats, Integers
from sim.errors import InputError

FRAMES, MAX_FRAMES, FRAMES_PER_SECOND = 40, 1000, 6
RECENT_GAMES, UNDERSTOOD = 100, 0.8
"""Agents share one word only if this share of so many games before a frame succeeded."""
GREYS = {"success": "#222222", "coherence": "#AAAAAA"}
"""For the curves, since colours stand for words or dialects."""


@dataclass(frozen=True, repr=False)
class Animation(Drawing):
    """One run's society over time, with its curves beneath. `Results.animate` makes it.

    It plays in Jupyter, and among the `figures` of a `Section`.

    >>> results.animate().save("society.gif")
    """

    run: RunFolder
    society: Snapshots
    by: str
    meaning: str
    """What the colours stand for."""
    measured_at: tuple[int, ...] = ()
    """The games at which dialects were measured."""
    values: Floats | None = None
    """For one of the learner's measures: the value that each group stands for."""

    def __repr__(self) -> str:
        return f"Animation({len(self.society.moments)} frames, coloured by {self.by})"

    @property
    def frame(self) -> pl.DataFrame:
        """Each agent in each picture: its place, and its `dialect`, `word` or measure's `value`."""
        group = pl.when(pl.col("group") >= 0).then("group")
        frame = self.society.frame.with_columns(group)
        if self.values is None:
            return frame.rename({"group": self.by})
        values = pl.Series(self.values).gather(frame["group"])
        return frame.with_columns(group=values).rename({"group": "value"})

    @property
    def captions(self) -> list[str]:
        """Each picture's game, its number of dialects or words, and the events since the last."""
        events = self.run.perturbations()
        games = [moment.game for moment in self.society.moments]
        name = pl.col("name") + pl.col("phase").replace({"start": "", "end": " ends"})
        fired = events.select(name, at=np.searchsorted(games, events["game"].to_numpy()))
        names = dict(fired.unique(maintain_order=True).group_by("at").agg("name").iter_rows())
        return [
            " · ".join([f"Game {moment.game:,}", *self._count(moment), *names.get(at, [])[:2]])
            for at, moment in enumerate(self.society.moments)
        ]

    def _count(self, moment: Snapshot) -> list[str]:
        if self.values is not None:
            return []
        count = int((np.unique(moment.groups[moment.present]) >= 0).sum())
        if self.by == "word" and count == 1 and (doubt := self._doubt(moment)) is not None:
            return doubt
        last = max((game for game in self.measured_at if game <= moment.game), default=moment.game)
        then = "" if last == moment.game else f" at {last:,}"
        return [f"{count:,} {self.by}{'' if count == 1 else 's'}{then}"] if count else []

    def _doubt(self, moment: Snapshot) -> list[str] | None:
        """What to say in place of "1 word", unless most agents use it and are understood.

        Agents at chance can all say the same word most often, or say it of everything.
        """
        log = self.run.log()
        if self.run.settled and moment.game == log.end:
            return None
        recent = log.between(["outcome"], max(moment.game - RECENT_GAMES, 0), moment.game)
        won = (recent.filter(pl.col("outcome") != "lost")["outcome"] == "success").to_numpy()
        if len(won) < RECENT_GAMES / 5:
            return []
        if won.mean() < UNDERSTOOD:
            return [f"{won.sum()} of the last {len(won)} games won"]
        return [] if (moment.groups[moment.present] < 0).mean() > 0.5 else None

    def save(self, path: str | Path, *, fps: float = FRAMES_PER_SECOND, dpi: int = 100) -> Path:
        """Write a `.gif`, an `.mp4` (which needs ffmpeg) or an `.html` page. Returns its path.

        Args:
            path: The file. Its suffix chooses the format.
            fps: A film's frames per second.
            dpi: Its pixels per inch. It is 6 inches wide.

        >>> results.animate().save("society.mp4", fps=10)
        """
        path = Path(path)
        if path.suffix.lower() == ".html":
            return write_page(path, self.run.title, [Section("The society", figures=[self])])
        from sim.analysis.plots.society import save_film

        save_film(path, self.run, self.society, self.captions, self.meaning, fps, dpi)
        return path

    def __html__(self) -> str:
        society, end = self.society, self.run.summary()["games"]
        frames = [
            self._picture(moment) | {"caption": caption, "at": round(100 * moment.game / end, 2)}
            for moment, caption in zip(society.moments, self.captions, strict=True)
        ]
        # Most frames repeat the edges, the places and the painting of the one before.
        changes = [
            {part: value for part, value in now.items() if value != before.get(part)}
            for before, now in pairwise([{}, *frames])
        ]
        film = {"changes": changes, "colours": society.palette.colours, "fps": FRAMES_PER_SECOND}
        rates = self.run.curves().select("success", "coherence", x="game")
        lines = rates.unpivot(index="x", variable_name="name", value_name="y")
        chart = Lines(lines, colours=GREYS, events=self.run.perturbations(), end=end, height=100)
        agents = society.agents.select("label", "community", square=society.squares)
        shown = {"agents": agents.filter(society.dots).rows(), "last": frames[-1], "chart": chart}
        return render("animation.html", animation=self, film=film, **shown)

    def _picture(self, moment: Snapshot) -> dict[str, object]:
        """The edges, the dots, and the attributes of an image of the agents who have none."""
        society, painting = self.society, {}
        places = np.nan_to_num(1000 * (moment.places * [1, -1] + [0, 1])).round().astype(int)
        edges = (f"M{x} {y}L{u} {v}" for (x, y), (u, v) in places[moment.edges].tolist())
        fills, rows = np.full(len(places), -1), society.dotted(moment)
        fills[rows] = society.palette.of(moment.shown[rows])
        if not society.dots.all():
            image, (left, right, bottom, top) = paint(society, moment)
            image.save(png := BytesIO(), "png")
            box = {"x": left, "y": 1 - top, "width": right - left, "height": top - bottom}
            painting = {name: str(1000 * length) for name, length in box.items()}
            painting["href"] = f"data:image/png;base64,{b64encode(png.getvalue()).decode()}"
        dots = {"places": places[society.dots].tolist(), "fills": fills[society.dots].tolist()}
        return {"edges": "".join(edges), "painting": painting, **dots}


def animate(
    run: RunFolder,
    by: str | None = None,
    about: Mapping[str, object] | None = None,
    frames: int | Sequence[int] = FRAMES,
    measured: dialects.Clustered | None = None,
) -> Animation:
    """Animate a run. `Results.animate` explains the arguments. `measured` are its dialects."""
    if by not in (None, "word") and about:
        raise InputError("`about` chooses the topics whose words are followed: use by='word'.")
    end, curves = run.summary()["games"], run.curves()
    if not end:
        raise Absent(f"{run.folder} has no games to animate.")
    wanted = _checked(frames, end)
    if by is None:
        by = "dialect" if not about and follows_dialects(run) else "word"
    if by not in ("dialect", "word"):
        society, values = colourings.by_measure(run, by, wanted)
        return Animation(run, society, by, f"the measure {by!r}", values=values)
    if by == "dialect":
        measured = measured or dialects.clustered(dialects.thinned(dialects.moments(run)))
    elif not run.keeps_log:
        raise Absent(
            f"{run.folder} kept no log, so the words that agents used are not known. Run it with "
            "keep_log = true, or with the event Intelligibility(every=...) to colour by dialect."
        )
    measured_at = tuple(moment.game for moment, _ in measured or ())
    if not isinstance(wanted, int):
        games = wanted
    elif by == "dialect":
        games = where_dialects_change(run, np.unique(measured_at), wanted)
    else:
        games = where_words_change(run, wanted)
    times = np.interp(games, [0, *curves["game"]], [0, *curves["time"]])
    if run.keeps_log and run.has("space"):  # Agents are then where `graph(game)` has them.
        times = np.vectorize(GraphHistory(run).time_at)(games)
    clock = list(zip(games.tolist(), times.tolist(), strict=True))
    if measured and by == "dialect":
        society = colourings.by_dialect(run, measured, clock)
        return Animation(run, society, by, "the dialect, as last measured", measured_at)
    society, meaning = colourings.by_word(run, clock, about)
    if isinstance(wanted, int):
        society = society.without_repeats({end, *run.perturbations()["game"]})
    return Animation(run, society, by, meaning)


def _checked(frames: int | Sequence[int], end: int) -> int | Integers:
    """A number of frames, or their games in order."""
    given = np.asarray(frames)
    if given.dtype.kind in "iu":
        if given.ndim == 0 and 2 <= given <= MAX_FRAMES:
            return int(given)
        if given.ndim == 1 and len(given) <= MAX_FRAMES and ((given >= 0) & (given <= end)).all():
            return np.unique(given).astype(np.int64)
    raise InputError(
        f"frames is {frames!r:.60}: give a number from 2 to {MAX_FRAMES:,}, or a list of as many "
        f"games between 0 and {end:,}."
    )


def follows_dialects(run: RunFolder) -> bool:
    """Whether dialects were measured more than once, or are all that the run can show."""
    try:
        return len(dialects.moments(run)) > 1 or not run.keeps_log
    except Absent:
        return False
