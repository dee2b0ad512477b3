"""Each speaker's message for each object, and how compositional those messages are.

An object is a combination of labels. A traveller has a language for each community.
The measures are EGG's (Chaabouni et al. 2020). They take a language as two arrays with a row per
object: the codes of its attributes, and its message. One is None where it is undefined, as for a
language of one message.
"""

from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import itemgetter

import numpy as np
import polars as pl
from numpy.typing import NDArray

from sim.analysis.comparing.intervals import Names, listed
from sim.analysis.language.counting import ONE, USES, folded
from sim.analysis.language.languages import with_communities
from sim.analysis.language.meanings import labels_of
from sim.analysis.reading.run_folder import LABELS, Absent, Count, RunFolder, require_known
from sim.errors import InputError

Codes = NDArray[np.integer]
PADDING = -1
"""What follows the end of a message that is shorter than others."""
MAX_OBJECTS = 1000
"""Topographic similarity compares the pairs in a sample of this many objects."""
SHUFFLED_OBJECTS = 2000
"""A chance level takes as many shuffles as make about this many objects, and at least three."""
LANGUAGE = ["speaker", "place"]
READ = ["game", *LANGUAGE, "world", "topic", "word"]
EXPLANATION = (
    "Each speaker's last message for each object in the test. Topographic similarity (topsim) "
    "is high where alike objects have alike messages. Posdis is high where each position tells of "
    "one attribute, and bosdis where each token does. Chance is the score of the same messages "
    "dealt out at random, and perfect that of spelling out these objects' attributes. Consistency "
    "is the share of games in which the speaker said its commonest message for the object."
)


def edit_distances(messages: Codes) -> NDArray[np.float64]:
    """Levenshtein's distance over the mean length of the two, for each pair in `pdist` order."""
    first, second = np.triu_indices(len(messages), 1)
    lengths, width = (messages != PADDING).sum(1), messages.shape[1]
    ours, theirs = messages.T.take(first, axis=1), messages.T.take(second, axis=1)
    # One row of the usual table, for all pairs at once. A message that has ended keeps its row.
    row = np.arange(width + 1, dtype=np.int8)[:, None].repeat(len(first), axis=1)
    for position, tokens in enumerate(ours):
        below = np.empty_like(row)
        below[0], below[1:] = position + 1, np.minimum(row[1:] + 1, row[:-1] + (tokens != theirs))
        for column in range(width):
            np.minimum(below[column + 1], below[column] + 1, out=below[column + 1])
        row = np.where(tokens == PADDING, row, below)
    distance = row[lengths[second], np.arange(len(first))]
    return np.asarray(distance / np.maximum((lengths[first] + lengths[second]) / 2, 0.5), float)


def topsim(meanings: Codes, messages: Codes) -> float | None:
    """Spearman's correlation between objects' Hamming distances and messages' edit distances."""
    from scipy.spatial.distance import pdist
    from scipy.stats import spearmanr

    if len(meanings) < 3:
        return None
    kept = np.sort(np.random.default_rng(0).permutation(len(meanings))[:MAX_OBJECTS])
    distances = pdist(meanings[kept], "hamming"), edit_distances(messages[kept])
    return float(spearmanr(*distances).statistic) if all(map(np.ptp, distances)) else None


def posdis(meanings: Codes, messages: Codes, shuffles: int = 0) -> float | None:
    """Positional disentanglement: how far each position tells of one attribute alone.

    Over the positions that vary, that is the largest mutual information with an attribute less
    the second largest, over the position's entropy. With `shuffles`, it is the mean when the
    messages are dealt out to the objects at random that often.
    """
    columns = messages.T[np.ptp(messages, axis=0) > 0].astype(np.int64) - PADDING
    if meanings.shape[1] < 2 or not len(columns):
        return None
    order = np.tile(np.arange(len(meanings)), (max(shuffles, 1), 1))
    if shuffles:
        order = np.random.default_rng(0).permuted(order, axis=1)
    attributes = meanings.T[:, order].astype(np.int64)
    known, gaps = _entropy(attributes), []
    for column, entropy in zip(columns, _entropy(columns), strict=True):
        joint = _entropy(column + (column.max() + 1) * attributes)
        second, first = np.sort(known - joint, axis=0)[-2:]
        gaps.append((first - second) / entropy)
    return min(float(np.mean(gaps)), 1.0)


def bosdis(meanings: Codes, messages: Codes, shuffles: int = 0) -> float | None:
    """Bag-of-symbols disentanglement: the same for the number of times that each token occurs."""
    tokens = np.unique(messages[messages != PADDING])
    return posdis(meanings, (messages[:, :, None] == tokens).sum(1), shuffles)


def with_levels(meanings: Codes, messages: Codes) -> dict[str, float | None]:
    """The three measures, each with what it would be by `chance` on these same objects.

    Few objects also hold a compositional language down. `*_perfect` is the score of one that has
    a position for each attribute and a token for each value. Its topsim is always 1.
    """
    scores = {"topsim": topsim(meanings, messages)}
    # Over all ways to deal out the messages, the correlation averages exactly 0.
    scores["topsim_chance"] = None if scores["topsim"] is None else 0.0
    spelt_out = meanings + (meanings.max() + 1) * np.arange(meanings.shape[1])
    shuffles = int(np.clip(SHUFFLED_OBJECTS // len(meanings), 3, 200))
    for name, measure in (("posdis", posdis), ("bosdis", bosdis)):
        scores[name] = measure(meanings, messages)
        scores[f"{name}_chance"] = measure(meanings, messages, shuffles)
        scores[f"{name}_perfect"] = measure(meanings, spelt_out)
    return scores


def _entropy(codes: Codes) -> NDArray[np.float64]:
    """In bits, along the last axis."""
    ordered, count = np.sort(codes), codes.shape[-1]
    starts = np.flatnonzero(np.diff(ordered, prepend=ordered[..., :1] - 1))
    shares = np.diff(starts, append=codes.size) / count
    bits = np.bincount(starts // count, -shares * np.log2(shares))
    return np.asarray(bits, np.float64).reshape(codes.shape[:-1])


def _objects(run: RunFolder, labels: Names | None) -> tuple[pl.DataFrame, list[str]]:
    """Each entity that has all the labels, and the names of their columns."""
    entities = run.entities()
    known = labels_of(run, entities).columns
    require_known(chosen := listed(labels or known), known, "There is no label")
    columns = [f"label:{name}" for name in dict.fromkeys(chosen)]
    if (entities := entities.select("world", "topic", *columns).drop_nulls()).is_empty():
        raise Absent(f"No entity of {run.folder} has all of {', '.join(known)}. Give `labels`.")
    return entities, columns


def _spans(
    run: RunFolder, evaluation: str | None, window: Count
) -> Iterator[tuple[str, int, Iterator[pl.DataFrame]]]:
    """The name, the last game and the games of each evaluation, or of each window of training."""
    if window is None:
        evaluations = run.evaluations()
        if evaluation is None:
            # It has the test's speakers and objects, and would count them twice.
            evaluations = evaluations.filter(pl.col("pairs") != "any")
        else:
            run.evaluation_games(evaluation)  # It refuses an unknown name.
            evaluations = evaluations.filter(name=evaluation)
        for name, game, table in evaluations.select("name", "game", "table").iter_rows():
            yield name, game, iter([run.table(f"evaluations/{table}").select(READ)])
        return
    if evaluation is not None:
        raise InputError("Give `evaluation` or `window`, not both: a window is of training games.")
    width, log = run.count(window, "window"), run.log("Compositionality during training")
    parts = (
        part
        for games in log.chunks(READ)
        for part in games.group_by(pl.col("game").alias("span") // width, maintain_order=True)
    )
    for (number,), within in groupby(parts, key=itemgetter(0)):
        yield "training", min((number + 1) * width, log.end), map(itemgetter(1), within)


def said(
    run: RunFolder, labels: Names | None, evaluation: str | None, window: Count
) -> Iterator[pl.DataFrame]:
    """For each span, language and object: the commonest `word` and the `last` one."""
    objects, columns = _objects(run, labels)
    travellers = run.agents().filter(role="traveller")["agent"].implode()
    place = pl.when(pl.col("speaker").is_in(travellers)).then("place")
    keys, found = [*LANGUAGE, *columns], False

    def merged(uses: pl.DataFrame) -> pl.DataFrame:
        return uses.group_by(*keys, "word").agg(pl.max("game"), USES.sum())

    for name, game, chunks in _spans(run, evaluation, window):
        spoken = (games.drop_nulls("word").join(objects, on=["world", "topic"]) for games in chunks)
        counts = folded((games.with_columns(place=place, uses=ONE) for games in spoken), merged)
        if counts.height:
            found = True
            ranked = counts.sort("uses", "game", descending=True).group_by(keys)
            table = ranked.agg(
                pl.first("word"),
                last=pl.col("word").get(pl.col("game").arg_max()),
                games=USES.sum(),
                share=USES.first() / USES.sum(),
            )
            yield table.sort(keys).with_columns(name=pl.lit(name), game=pl.lit(game, pl.Int64))
    if not found:
        raise Absent(f"Nobody spoke of a labelled topic in those games of {run.folder}.")


def _with_tokens(run: RunFolder, frame: pl.DataFrame) -> pl.DataFrame:
    """A word that is no sequence is its own single token."""
    if not run.has_columns("words", "tokens"):
        return frame.with_columns(tokens=pl.concat_list("word"))
    tokens = run.table("words").select("word", "tokens")
    return frame.join(tokens, on="word", how="left", maintain_order="left")


def _named(run: RunFolder, frame: pl.DataFrame) -> pl.DataFrame:
    """Put labels for ids. The community is where a traveller spoke, and anyone else's home."""
    home = run.agents()["community"].gather(frame["speaker"])
    frame = with_communities(run, frame).with_columns(pl.col("community").fill_null(home))
    frame = run.labelled(frame, "speaker").drop("place")
    first = ["name", "game", "speaker", "community"]
    return frame.select(*first, pl.exclude(first))


def messages(
    run: RunFolder,
    labels: Names | None = None,
    *,
    evaluation: str | None = None,
    window: Count = None,
) -> pl.DataFrame:
    """Each speaker's commonest message for each object, and that message's `share`.

    Args:
        labels, evaluation, window: As for `compositionality`.

    >>> results.messages(evaluation="test").select("speaker", "form", "tokens", "share")
    """
    table = run.spelled(_with_tokens(run, pl.concat(said(run, labels, evaluation, window))))
    table = _named(run, table.drop("last"))
    # A label that shares its name with one of our columns keeps its prefix.
    return table.rename(lambda c: c if (bare := c.removeprefix("label:")) in table else bare)


def compositionality(
    run: RunFolder,
    labels: Names | None = None,
    *,
    evaluation: str | None = None,
    window: Count = None,
) -> pl.DataFrame:
    """Each speaker's `topsim`, `posdis` and `bosdis`, in each evaluation or during training.

    Read each against its `*_chance`, which is far above 0 where there are few objects.

    They take the last message for each object. The commonest would look the more regular, the
    more games there were to pick it from.

    Args:
        labels: The labels that make up an object. By default, all of the world's.
        evaluation: Measure only the evaluations of this name, such as "test".
        window: Measure the training games instead, in spans of this many.

    >>> results.compositionality(window=50_000).select("game", "speaker", "topsim")
    """
    return measured(run, said(run, labels, evaluation, window))


def measured(
    run: RunFolder, spans: Iterable[pl.DataFrame], most: int | None = None
) -> pl.DataFrame:
    """The measures of each language in these spans of `said`, or of the first `most` in each."""
    rows = []
    for span in spans:
        spoken = _with_tokens(run, span.with_columns(word="last"))
        for language in spoken.partition_by(LANGUAGE, maintain_order=True)[:most]:
            codes = language.select(pl.col(LABELS).rank("dense").cast(pl.Int64)).to_numpy()
            positions = range(max(language["tokens"].list.len().to_numpy().max(), 1))
            tokens = [language["tokens"].list.get(n, null_on_oob=True) for n in positions]
            spelt = np.column_stack([column.fill_null(PADDING) for column in tokens])
            levels = with_levels(codes, spelt)
            scores = language.select(
                pl.first("name", "game", *LANGUAGE),
                **{name: pl.lit(score, pl.Float64) for name, score in levels.items()},
                objects=pl.len().cast(pl.Int64),
                messages=pl.n_unique("word").cast(pl.Int64),
                consistency=pl.col("share").dot("games") / pl.sum("games"),
            )
            rows.append(scores)
    return _named(run, pl.concat(rows))
