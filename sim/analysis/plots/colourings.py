"""Colouring a society over time: by dialect, by the word that agents use, or by a measure."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from sim.analysis.language.dialects import Clustered
from sim.analysis.language.meanings import topics_about
from sim.analysis.plots.frames import chosen
from sim.analysis.plots.layout import MAX_NODES
from sim.analysis.plots.main_words import word_colours
from sim.analysis.plots.snapshots import NONE, UNKNOWN, Clock, Palette, Snapshots, is_painted
from sim.analysis.plots.style import COLOURS, FAINT
from sim.analysis.reading.graph_history import GraphHistory
from sim.analysis.reading.run_folder import RunFolder
from sim.core.arrays import Floats, Integers
from sim.core.space import Space
from sim.errors import InputError
from sim.metrics.log import utterances

BLANK = [FAINT, "#FFFFFF"]
"""The colours of `UNKNOWN` and `NONE`, with which every palette starts."""
STRONG = COLOURS[:7]
SPARE = ["#882255", "#332288", "#999933", "#44AA99", "#AA4499", "#117733", "#8C510A"]
"""For the groups in the legend, where the strong colours are given to others."""
PALE = ["#9ECAE1", "#FDBF8F", "#A1D99B", "#E7BCD6", "#F0E442", "#BCBDDC", "#C49C94", "#9EDAE5"]
"""For the groups that the legend has no room for."""
STEPS = 65
"""The colours on a scale."""
MAX_GAMES_BACK, GAMES_BACK_PER_AGENT = 100_000, 10
"""How many games before a moment are searched for each agent's word: whichever gives more."""
MOST_ERRORS = 0.6
"""The errors that going by the nearest measured agent may make, as a share of those of chance."""
TOPIC = ["world", "topic"]


def by_dialect(run: RunFolder, measured: Clustered, clock: Clock | None = None) -> Snapshots:
    """The society at each measurement, or at the `clock`'s moments as it was last measured."""
    sample = np.unique(np.concatenate([one.agents for one, _ in measured]))
    graphs = None if clock or is_painted(run) else [one.edges() for one, _ in measured]
    society = Snapshots(run, clock or [(one.game, one.time) for one, _ in measured], sample, graphs)
    history, drawn = GraphHistory(run), society.drawn
    for index, (one, numbers) in enumerate(measured):
        groups = shown = np.full(len(drawn), UNKNOWN)
        groups[drawn.searchsorted(one.agents)] = [NONE if n is None else n for n in numbers]
        if history.space:
            positions = np.asarray(history.positions_at(one.game, one.time))[drawn]
            positions[society.travels] = np.nan
            shown = regions(groups, positions, history.space)
        later = [moment for moment in society.moments if moment.game >= one.game]
        for moment in later if clock else [society.moments[index]]:
            moment.groups, moment.shown = groups, shown
    if any((moment.shown != moment.groups).any() for moment in society.moments):
        society.notes.append("Agents near a measured one have its colour, as an estimate.")
    names = {n: f"dialect {n}" for _, numbers in measured for n in numbers if n is not None}
    names |= {NONE: "no dialect", UNKNOWN: "not measured"}
    society.palette = of_kinds(_pictures(society), names)
    return society


def regions(groups: Integers, positions: Floats, space: Space) -> Integers:
    """Give each agent who was not measured the dialect of the nearest who was, if that is sound.

    Any sample would give patches in this way, even of dialects that are mixed everywhere. So the
    rule is first tried on the measured agents, and must be wrong clearly less often than chance.
    """
    placed = np.isfinite(positions[:, 0])
    known, rest = (np.flatnonzero(placed & side) for side in (groups != UNKNOWN, groups == UNKNOWN))
    own, spots = groups[known], positions[known]
    if not len(rest) or (speaks := own >= 0).sum() < 2:
        return groups
    first, second = (space.nearest(spots, spots, rank) for rank in (1, 2))
    other = np.where(first == np.arange(len(own)), second, first)  # Agents may share a position.
    by_chance = 1 - (np.bincount(own[speaks])[own[speaks]] - 1) / (len(own) - 1)
    if (own[other] != own)[speaks].sum() > MOST_ERRORS * by_chance.sum():
        return groups
    shown, nearest = groups.copy(), space.nearest(positions[rest], spots)
    # Nobody stands for a village in which the measured agents differ.
    _, firsts, spot = np.unique(spots @ [1, 1j], return_index=True, return_inverse=True)
    speaks &= ~np.isin(spot, spot[own != own[firsts][spot]])
    # A sample from one part of the map says nothing of the others.
    reach = 1.5 * space.distances(spots, spots[other]).max()
    near = speaks[nearest] & (space.distances(positions[rest], spots[nearest]) <= reach)
    shown[rest[near]] = own[nearest[near]]
    return shown


def by_word(
    run: RunFolder, clock: Clock, about: Mapping[str, object] | None
) -> tuple[Snapshots, str]:
    """The society coloured by the word that each agent uses, and that said in words."""
    society, log = Snapshots(run, clock, None), run.log()
    columns = log.with_replies(["speaker", "listener", "word", "outcome", *TOPIC])
    back = max(MAX_GAMES_BACK, GAMES_BACK_PER_AGENT * len(society.drawn))
    forms = dict(run.forms().iter_rows()) | {NONE: "no word used yet"}
    topics, meaning = _topics(run, about, forms)
    groups, start = np.full(len(society.drawn), NONE), 0
    for moment in society.moments:
        said = utterances(log.between(columns, max(start, moment.game - back), moment.game))
        agent, word = _words_used(said.drop_nulls("word"), society.drawn, topics).to_numpy().T
        groups, start = groups.copy(), moment.game
        groups[society.drawn.searchsorted(agent)] = word
        moment.groups = moment.shown = groups
    won = said.filter(outcome="success")["word"]
    if topics is None and run.settled and moment.game == log.end and len(won):
        # The game that brought consensus was a success with the word that everyone now has.
        groups[:] = won[-1]
    shown = np.unique([moment.groups for moment in society.moments]).tolist()
    names = {number: forms.get(number, str(number)) for number in shown}
    society.palette = of_kinds(_pictures(society), names, word_colours(run))
    return society, meaning


def _topics(
    run: RunFolder, about: Mapping[str, object] | None, forms: dict[int, str]
) -> tuple[pl.DataFrame | None, str]:
    """The topics whose names are followed, or None without a world, and that said in words."""
    if about:
        described = ", ".join(f"{name} = {value}" for name, value in about.items())
        return topics_about(run, about), f"each agent's usual word for things with {described}"
    log = run.log()
    late = log.between(["word", *TOPIC], max(log.end // 2, log.end - MAX_GAMES_BACK), log.end)
    spoken = late.drop_nulls(["word", "topic"])
    if spoken.is_empty():
        return None, "the word last said or understood"
    # Agents have many words, so follow the rivals for one meaning: that of the commonest word.
    top = spoken["word"].tail(max(spoken.height // 10, 1000)).mode().sort()[0]
    meaning = f"each agent's usual word for the things that end up called {forms.get(top, top)}"
    return late.filter(word=top).select(TOPIC).unique(), meaning


def _words_used(said: pl.DataFrame, drawn: Integers, topics: pl.DataFrame | None) -> pl.DataFrame:
    """`agent` and `word`, for the drawn agents who used a word in these games."""
    if topics is None:
        understood = pl.when(outcome="success").then("listener").otherwise("speaker")
        last = np.full(drawn[-1] + 2, -1)
        for agents in said.select("speaker", understood.alias("listener")).fill_null(-1):
            np.maximum.at(last, agents.to_numpy().clip(max=len(last) - 1), np.arange(said.height))
        used = drawn[last[drawn] >= 0]
        return pl.DataFrame({"agent": used, "word": said["word"].gather(last[used])})
    said = said.join(topics, on=TOPIC, how="semi").select("word", agent="speaker")
    # Ties go to the word said last. Any fixed order would make agents seem to agree.
    favourite = pl.col("word").filter(pl.col("word").is_in(pl.col("word").mode().implode())).last()
    is_drawn = pl.col("agent").is_in(pl.Series(drawn).implode())
    return said.filter(is_drawn).group_by("agent").agg(favourite)


def by_measure(run: RunFolder, name: str, frames: int | Integers) -> tuple[Snapshots, Floats]:
    """The society at some of a measure's records, and the value of each group."""
    each = run.observations().drop_nulls("agent") if run.has("observations") else pl.DataFrame()
    known = each["name"].unique(maintain_order=True).to_list() if each.height else []
    if name not in known:
        choices = ", ".join(map(repr, ["dialect", "word", *known]))
        raise InputError(f"by is {name!r}: choose a colouring that each agent has: {choices}.")
    run.require_curve(name, run.curves().columns)
    each = each.filter(name=name)
    clock = each.select("game", "time").unique("game", keep="last", maintain_order=True)
    recorded = clock["game"].to_numpy()
    if not isinstance(frames, int):
        clock = clock[np.unique(recorded.searchsorted(frames).clip(max=len(recorded) - 1))]
    elif len(recorded) > frames:
        step = pl.col("value").diff().abs().over("agent").fill_nan(None)
        change = each.with_columns(step).group_by("game").agg(pl.sum("value")).sort("game")
        kept = chosen(run, recorded, [change["value"].to_numpy()], frames)
        clock = clock[recorded.searchsorted(kept)]
    each = each.join(clock, on=clock.columns).drop_nulls()
    sample = np.unique(each["agent"].to_numpy()).astype(np.int64)
    society = Snapshots(run, clock.rows(), sample if 0 < len(sample) <= MAX_NODES else None)
    each = each.filter(pl.col("agent").is_in(society.drawn.tolist()))
    values = np.unique(each["value"].to_numpy())
    for moment in society.moments:
        now = each.filter(game=moment.game)
        moment.groups[society.drawn.searchsorted(now["agent"])] = values.searchsorted(now["value"])
    society.palette = of_values(_pictures(society), values)
    return society, values


def _pictures(society: Snapshots) -> list[Integers]:
    return [moment.shown[moment.present] for moment in society.moments]


def of_kinds(
    pictures: list[Integers], names: Mapping[int, str], given: Mapping[str, str] = {}
) -> Palette:
    """Colours for the groups in these pictures. Those that last and grow get the strong ones.

    A colour that is `given` to a name elsewhere on the page stands for that name alone.
    """
    weights = np.repeat(np.arange(1, len(pictures) + 1), [len(one) for one in pictures])
    groups, index = np.unique(np.concatenate(pictures), return_inverse=True)
    ranked = np.argsort(-np.bincount(index, weights), kind="stable")
    ranked = ranked[groups[ranked] >= 0]
    fixed = [group for group, name in names.items() if name in given]
    listed = (np.arange(len(ranked)) < len(STRONG)) | np.isin(groups[ranked], fixed)
    named, others = ranked[listed], ranked[~listed]
    free = (ink for ink in [*STRONG, *SPARE] if ink not in given.values())
    inks = [given.get(names[group]) or next(free) for group in groups[named]]
    shades = groups - UNKNOWN
    shades[named] = len(BLANK) + np.arange(len(named))
    shades[others] = len(BLANK) + len(named) + np.arange(len(others)) % len(PALE)
    entries = [(names[group], ink) for group, ink in zip(groups[named], inks, strict=True)]
    # By length first, so that dialect 12 follows dialect 2.
    legend = dict(sorted(entries, key=lambda entry: (len(entry[0]), entry[0])))
    if len(others):
        legend[f"pale: {len(others):,} more"] = PALE[0]
    legend |= {names[group]: BLANK[group] for group in (NONE, UNKNOWN) if group in groups}
    return Palette([*BLANK, *inks, *PALE], groups, shades, legend)


def of_values(pictures: list[Integers], values: Floats) -> Palette:
    """Colours for groups that stand for these sorted values: one each, or else a scale."""
    if len(values) <= len(STRONG) and not (values % 1).any():  # They are kinds, and not amounts.
        names = {group: f"{value:g}" for group, value in enumerate(values)}
        return of_kinds(pictures, names | {UNKNOWN: "no value"})
    from matplotlib import colormaps, colors

    scale = [colors.to_hex(ink) for ink in colormaps["viridis"](np.linspace(0, 1, STEPS))]
    steps = np.linspace(values[0], values[-1], STEPS)
    legend = {f"{steps[at]:.4g}": scale[at] for at in range(STEPS)[:: -(STEPS // 4)]}
    if any(UNKNOWN in one for one in pictures):
        legend["no value"] = FAINT
    shades = np.searchsorted(steps, values) + len(BLANK)
    return Palette(BLANK + scale, np.arange(UNKNOWN, len(values)), np.r_[0, 1, shades], legend)
