"""Colouring a society over time: by dialect, by the word that agents use, or by a measure."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import polars as pl

from sim.analysis.language.dialects import Clustered
from sim.analysis.language.meanings import topics_about
from sim.analysis.plots.frames import chosen
from sim.analysis.plots.main_words import word_colours
from sim.analysis.plots.palette import NONE, UNKNOWN, of_kinds, of_values
from sim.analysis.plots.positions import MAX_NODES
from sim.analysis.plots.snapshots import Moment, Snapshots, is_painted, snapshots
from sim.analysis.reading.graph_history import GraphHistory, adjacency
from sim.analysis.reading.run_folder import Absent, RunFolder
from sim.core.arrays import Floats, Integers
from sim.core.space import Space
from sim.errors import InputError
from sim.metrics.log import LogReader, utterances

MAX_GAMES_BACK, GAMES_BACK_PER_AGENT = 100_000, 10
"""How many games before a moment are searched for each agent's word: whichever gives more."""
MOST_ERRORS = 0.6
"""The errors that going by the nearest measured agent may make, as a share of those of chance."""
TOPIC = ["world", "topic"]
Clock = Sequence[tuple[int, float]]
"""The game and the time of each moment."""


def by_dialect(run: RunFolder, measured: Clustered, clock: Clock | None = None) -> Snapshots:
    """The society at each measurement, or at the `clock`'s moments as it was last measured."""
    drawn = np.unique(np.concatenate([moment.agents for moment, _ in measured]))
    games = [game for game, _ in clock] if clock else [moment.game for moment, _ in measured]
    if (everyone := _everyone(run, games)) is not None:
        drawn = np.union1d(drawn, everyone)
    history, moments = GraphHistory(run), []
    stays = run.agents()["role"].ne_missing("traveller").to_numpy()[drawn]
    for moment, numbers in measured:
        groups = np.full(len(drawn), UNKNOWN)
        known = [NONE if number is None else number for number in numbers]
        groups[np.searchsorted(drawn, moment.agents)] = known
        edges = moment.edges() if clock is None and not is_painted(run) else None
        shown, positions = None, history.positions_at(moment.game, moment.time)
        if history.space and positions is not None:
            homes = np.where(stays[:, None], positions[drawn], np.nan)
            shown = regions(groups, homes, history.space)
        moments.append(Moment(moment.game, moment.time, groups, edges, shown))
    note = ""
    if clock is not None:
        graphs, note = _graphs(run, games)
        latest = np.searchsorted([moment.game for moment in moments], games, side="right")
        states = [Moment(0, 0, np.full(len(drawn), UNKNOWN), None), *moments]
        moments = [
            states[index]._replace(game=game, time=time, edges=edges)
            for (game, time), index, edges in zip(clock, latest, graphs, strict=True)
        ]
    if any(one.shown is not None and (one.shown != one.groups).any() for one in moments):
        note = f"{note} Agents near a measured one have its colour, as an estimate.".strip()
    names = {n: f"dialect {n}" for _, numbers in measured for n in numbers if n is not None}
    names |= {NONE: "no dialect", UNKNOWN: "not measured"}
    return snapshots(run, drawn, moments, partial(of_kinds, name=names.__getitem__), note)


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
    games = [game for game, _ in clock]
    graphs, note = _graphs(run, games)
    drawn = _everyone(run, games)
    drawn = _sample(run, graphs[0]) if drawn is None else drawn
    log, columns = run.log(), ["speaker", "listener", "word", "outcome", *TOPIC]
    back = max(MAX_GAMES_BACK, GAMES_BACK_PER_AGENT * len(drawn))
    starts = np.maximum([0, *games[:-1]], np.subtract(games, back)).tolist()
    forms = dict(run.forms().iter_rows())
    topics, meaning = _topics(run, log, about, forms)
    groups, moments = np.full(len(drawn), NONE), []
    last_word = None
    for start, (game, time), edges in zip(starts, clock, graphs, strict=True):
        said = utterances(log.between(log.with_replies(columns), start, game))
        agent, word = _words_used(said, drawn, topics).to_numpy().T
        groups, last_word = groups.copy(), word[-1] if len(word) else last_word
        groups[np.searchsorted(drawn, agent)] = word
        if game == games[-1] and topics is None and run.settled and last_word is not None:
            # The game that brought consensus was a success with the word that everyone now has.
            groups[:] = last_word
        moments.append(Moment(game, time, groups, edges))
    forms[NONE] = "no word used yet"
    inks, shown = word_colours(run), np.unique([moment.groups for moment in moments]).tolist()
    names = {number: forms.get(number, str(number)) for number in shown}
    given = {number: inks[form] for number, form in names.items() if form in inks and number >= 0}
    # A colour that stands for a word elsewhere on the page stands for no other here.
    palette = partial(of_kinds, name=names.__getitem__, given=given, taken=inks.values())
    return snapshots(run, drawn, moments, palette, note), meaning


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
        clock = clock.filter(pl.col("game").is_in(kept.tolist()))
    graphs, note = _graphs(run, games := clock["game"].to_list())
    drawn = _everyone(run, games)
    drawn = _sample(run, graphs[0]) if drawn is None else drawn
    each = (
        each.filter(pl.col("agent").is_in(drawn.tolist()))
        .join(clock, on=clock.columns)
        .drop_nulls()
    )
    values, moments = np.unique(each["value"].to_numpy()), []
    for (game, time), edges in zip(clock.rows(), graphs, strict=True):
        now, groups = each.filter(game=game), np.full(len(drawn), UNKNOWN)
        groups[np.searchsorted(drawn, now["agent"])] = values.searchsorted(now["value"])
        moments.append(Moment(game, time, groups, edges))
    return snapshots(run, drawn, moments, partial(of_values, values=values), note), values


def _graphs(run: RunFolder, games: Sequence[int]) -> tuple[list[pl.DataFrame | None], str]:
    """The edges at each game, or None if none are drawn, and a note if some are not known."""
    if is_painted(run) or run.has("courses"):  # Who is within reach shows in the positions.
        return [None] * len(games), ""
    history = GraphHistory(run)
    moments = [run.agents()["left_game"], run.perturbations()["game"]]
    if run.has("graph_changes"):
        moments.append(run.table("graph_changes")["game"])
    changes = np.searchsorted(pl.concat(moments).drop_nulls().sort(), games, side="right")
    graphs: list[pl.DataFrame | None] = []
    for index, game in enumerate(games):
        if index and changes[index] == changes[index - 1]:
            graphs.append(graphs[-1])
            continue
        try:
            graphs.append(None if history.is_mixed_at(game) else history.edges_at(game))
        except Absent:
            last = graphs[-1] if graphs else run.table("graph") if run.has("graph") else None
            note = "This folder did not store how its edges changed."
            return graphs + [last] * (len(games) - index), note
    return graphs, ""


def _everyone(run: RunFolder, games: Sequence[int]) -> Integers | None:
    """The agents who are there at any of these games, unless they are too many to draw."""
    mapped = run.has("space")
    if run.founders > MAX_NODES and not mapped:
        return None
    agents = run.agents()
    joined, left = agents["joined_game"].to_numpy(), agents["left_game"].cast(float).to_numpy()
    moments = np.sort(games)
    there = np.flatnonzero(np.searchsorted(moments, joined) < np.searchsorted(moments, left))
    return there if mapped or 0 < len(there) <= 10 * MAX_NODES else None


def _sample(run: RunFolder, edges: pl.DataFrame | None) -> Integers:
    """Of a large society, some of each community, or else one patch of the graph."""
    agents = run.agents()
    if edges is None or agents["community"].n_unique() > 1 or run.founders <= MAX_NODES:
        return np.unique(np.linspace(0, agents.height - 1, MAX_NODES).astype(np.int64))
    from scipy.sparse.csgraph import breadth_first_order

    hub = int(np.bincount(edges["source", "target"].to_numpy().ravel(), minlength=1).argmax())
    graph = adjacency(edges, agents.height)
    near = breadth_first_order(graph, hub, directed=False, return_predecessors=False)
    return np.sort(near[:MAX_NODES]).astype(np.int64)


def _topics(
    run: RunFolder,
    log: LogReader,
    about: Mapping[str, object] | None,
    forms: dict[int, str],
) -> tuple[pl.DataFrame | None, str]:
    """The topics whose names are followed, or None without a world, and that said in words."""
    if about:
        described = ", ".join(f"{name} = {value}" for name, value in about.items())
        return topics_about(run, about), f"each agent's usual word for things with {described}"
    late = log.between(["word", *TOPIC], max(log.end // 2, log.end - MAX_GAMES_BACK), log.end)
    spoken = late.drop_nulls(["word", "topic"])
    if spoken.is_empty():
        return None, "the word last said or understood"
    # Agents have many words, so follow the rivals for one meaning: that of the commonest word.
    top = spoken["word"].tail(max(spoken.height // 10, 1000)).mode().sort()[0]
    topics = late.filter(word=top).select(TOPIC).unique()
    return (
        topics,
        f"each agent's usual word for the things that end up called {forms.get(top, top)}",
    )


def _words_used(games: pl.DataFrame, drawn: Integers, topics: pl.DataFrame | None) -> pl.DataFrame:
    """`agent` and `word`, for the drawn agents who used a word in these games."""
    spoken, is_drawn = (
        games.lazy().drop_nulls("word"),
        pl.col("agent").is_in(pl.Series(drawn).implode()),
    )
    if topics is None:
        understood = pl.when(outcome="success").then("listener").otherwise("speaker")
        both = spoken.select("speaker", understood.alias("listener"), "word").collect()
        last = np.full(drawn[-1] + 2, -1)
        for side in ("speaker", "listener"):
            agents = both[side].fill_null(-1).to_numpy().clip(max=len(last) - 1)
            np.maximum.at(last, agents, np.arange(both.height))
        used = drawn[last[drawn] >= 0]
        return pl.DataFrame({"agent": used, "word": both["word"].gather(last[used])})
    said = spoken.join(topics.lazy(), on=TOPIC, how="semi").select("word", agent="speaker")
    # Ties go to the word said last. Any fixed order would make agents seem to agree.
    favourite = pl.col("word").filter(pl.col("word").is_in(pl.col("word").mode().implode())).last()
    return said.filter(is_drawn).group_by("agent").agg(favourite).collect()
