"""Each speaker's message for each object, and how compositional those messages are.

An object is a combination of labels. A traveller has a language for each community.
"""

from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import itemgetter

import numpy as np
import polars as pl

from sim.analysis.comparing.intervals import Names, listed
from sim.analysis.language.composition_measures import PADDING, with_levels
from sim.analysis.language.languages import with_communities
from sim.analysis.language.meanings import labels_of
from sim.analysis.reading.run_folder import LABELS, Absent, Count, RunFolder, require_known
from sim.errors import InputError

SCORES = (
    *("topsim", "topsim_chance"),
    *("posdis", "posdis_chance", "posdis_perfect"),
    *("bosdis", "bosdis_chance", "bosdis_perfect"),
)
LANGUAGE = ["speaker", "place"]
READ = ["game", *LANGUAGE, "world", "topic", "word"]
EXPLANATION = (
    "Each speaker's last message for each object in the test. Topographic similarity (topsim) "
    "is high where alike objects have alike messages. Posdis is high where each position tells of "
    "one attribute, and bosdis where each token does. Chance is the score of the same messages "
    "dealt out at random, and perfect that of spelling out these objects' attributes. Consistency "
    "is the share of games in which the speaker said its commonest message for the object."
)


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
    for name, game, chunks in _spans(run, evaluation, window):
        counts = pl.concat(
            games.drop_nulls("word")
            .join(objects, on=["world", "topic"])
            .with_columns(place=place)
            .group_by(*keys, "word")
            .agg(pl.max("game"), uses=pl.len().cast(pl.Int64))
            for games in chunks
        )
        if counts.is_empty():
            continue
        found = True
        yield (
            counts.group_by(*keys, "word")
            .agg(pl.max("game"), pl.sum("uses"))
            .sort("uses", "game", descending=True)
            .group_by(keys)
            .agg(
                pl.first("word"),
                last=pl.col("word").get(pl.col("game").arg_max()),
                games=pl.sum("uses"),
                share=pl.first("uses") / pl.sum("uses"),
            )
            .sort(keys)
            .select(pl.lit(name).alias("name"), pl.lit(game, pl.Int64).alias("game"), pl.all())
        )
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
            games = language["games"].to_numpy()
            rows.append(
                (
                    *language.select("name", "game", *LANGUAGE).row(0),
                    *itemgetter(*SCORES)(with_levels(codes, spelt)),
                    language.height,
                    language["word"].n_unique(),
                    float(np.average(language["share"], weights=games)),
                )
            )
    schema = {
        **{"name": pl.String, "game": pl.Int64, "speaker": pl.Int32, "place": pl.Int32},
        **dict.fromkeys(SCORES, pl.Float64),
        **{"objects": pl.Int64, "messages": pl.Int64, "consistency": pl.Float64},
    }
    return _named(run, pl.DataFrame(rows, schema, orient="row"))
