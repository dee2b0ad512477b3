"""What words are used for, in terms of the labels of their topics."""

from collections.abc import Callable, Iterable, Mapping
from itertools import chain, combinations

import polars as pl

from sim.analysis.comparing.intervals import Names, listed
from sim.analysis.language.zeros import with_zeros
from sim.analysis.reading.run_folder import LABELS, Absent, RunFolder
from sim.analysis.reading.selection import Selection, matching, require_columns
from sim.errors import InputError
from sim.metrics.log import utterances

MAX_VALUES = 50
"""A label with more values than this is a name or a measurement, and describes no kind."""
MAX_LABELS = 8
LEVEL = 0.05
"""A word that is said of topics at random gets a meaning less often than this."""
NOUN_PHRASE = ("size", "colour", "color", "material", "shape")


def folded(
    parts: Iterable[pl.DataFrame], merge: Callable[[pl.DataFrame], pl.DataFrame]
) -> pl.DataFrame:
    """`merge` of all the parts in order, in memory that follows the size of the result."""
    held: list[pl.DataFrame] = []
    for part in parts:
        held.append(merge(part))
        if sum(later.height for later in held[1:]) > held[0].height:
            held = [merge(pl.concat(held))]
    return merge(pl.concat(held))


def tally(chunks: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """Count equal rows over all chunks as `uses`."""
    return folded((chunk.with_columns(uses=pl.lit(1, pl.Int64)) for chunk in chunks), _merged)


def _merged(counts: pl.DataFrame) -> pl.DataFrame:
    return counts.group_by(pl.exclude("uses")).agg(pl.sum("uses"))


def labels_of(run: RunFolder, entities: pl.DataFrame) -> pl.DataFrame:
    """Row for row, the labels of these entities, under their own names."""
    if not (labels := entities.select(LABELS)).width:
        hint = "A table keeps columns as labels with world.labels, and `attributes` has them all."
        if entities.is_empty():
            hint = "The run had no world, or one whose scenes are drawn anew for each game."
        raise Absent(f"The entities of {run.folder} have no labels. {hint}")
    return labels.rename(lambda name: name.removeprefix("label:"))


def topics_about(run: RunFolder, about: Mapping[str, object]) -> pl.DataFrame:
    """The `world` and `topic` of the entities that have these labels."""
    entities = run.entities()
    return entities.filter(matching(labels_of(run, entities), about)).select("world", "topic")


def spoken_of(run: RunFolder, agent: object, evaluation: str | None) -> pl.DataFrame:
    """How often each `word` was said of each `topic` of each `world`, as `uses`."""
    columns = ["speaker", "word", "world", "topic"]
    chunks: Iterable[pl.DataFrame]
    if evaluation is None:
        log = run.log("Without evaluation='test', what words are used for")
        chunks = log.chunks(log.with_replies(columns))
    else:
        games = run.evaluation_games(evaluation)
        if games["world"].null_count() == games.height:
            raise Absent(f"{evaluation!r} had no games in a world that {run.folder} trained in.")
        chunks = [games]
    chunks = (utterances(games).select(columns) for games in chunks)
    if agent is not None:
        speaker = run.agent_id(agent)
        chunks = (games.filter(pl.col("speaker") == speaker) for games in chunks)
    return tally(games.drop("speaker").drop_nulls() for games in chunks)


def _topics(
    run: RunFolder, agent: object, evaluation: str | None
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """How often each word was said of each entity, and row for row, that entity's labels."""
    entities = run.entities()
    labels_of(run, entities)  # It refuses a world without labels before the log is read.
    counts = spoken_of(run, agent, evaluation)
    found = counts.join(entities, on=["world", "topic"], how="left")
    return found.select("word", "uses"), labels_of(run, found)


def uses(
    runs: Selection, labels: Names, *, agent: object = None, evaluation: str | None = None
) -> pl.DataFrame:
    """How each word's topics divide over the values of the world's labels, commonest first.

    Args:
        labels: The labels, such as "shape".
        agent: Count only what the agent with this label said.
        evaluation: Count the games of this evaluation, such as "test", and not training.

    >>> results.uses(["shape", "size"], evaluation="test")
    """
    if not (names := listed(labels)):
        raise InputError("Name at least one label.")
    taken = ("word", "form", "uses", "share", "condition", "seed")
    columns = [f"label:{name}" if name in taken else name for name in names]

    def of_run(run: RunFolder) -> pl.DataFrame:
        counts, known = _topics(run, agent, evaluation)
        require_columns(known, names)
        table = _merged(counts.hstack(list(map(pl.Series.alias, known[names], columns))))
        table = table.with_columns(share=pl.col("uses") / pl.sum("uses").over("word"))
        return run.spelled(table.sort("word"))

    word = [*runs.columns, "word", "form"]
    table = with_zeros(runs.gather(of_run), word, columns)
    return table.sort(pl.struct(word).rle_id(), -pl.col("uses"), maintain_order=True)


def meanings(
    run: RunFolder, *, agent: object = None, evaluation: str | None = None
) -> pl.DataFrame:
    """The labels that best describe each word's topics, as in "73% small spheres".

    They are null for a word whose topics chance could explain.

    That is the description with the largest share × log(share / baseline), where the baseline is
    its share among all topics. It must be both frequent for the word and particular to it.

    Args:
        agent, evaluation: As for `uses`.

    >>> results.meanings(evaluation="test").select("form", "text")
    """
    counts, labels = _topics(run, agent, evaluation)
    kinds = [label for label in labels if label.n_unique() <= MAX_VALUES][:MAX_LABELS]
    if not kinds:
        raise Absent(f"Every label in {run.folder} has over {MAX_VALUES} values. Try uses().")
    numbered = [label.cast(pl.String).alias(str(i)) for i, label in enumerate(kinds)]
    joint = _merged(counts.hstack(numbered))
    candidates = []
    for chosen in chain(*(combinations(range(len(kinds)), size) for size in (1, 2))):
        columns = [str(i) for i in chosen]
        candidates.append(
            _merged(joint.select("word", "uses", *columns))
            .select(
                "word",
                total=pl.sum("uses").over("word"),
                meaning=_phrase({kinds[i].name: pl.col(str(i)) for i in chosen}, labels.columns),
                share=pl.col("uses") / pl.sum("uses").over("word"),
                baseline=pl.sum("uses").over(columns) / pl.sum("uses"),
                labels=pl.lit(len(chosen)),
            )
            .drop_nulls("meaning")
        )
    gain = pl.col("share") * (pl.col("share") / pl.col("baseline")).log()
    percent = (pl.col("share") * 100).round().cast(pl.Int64)
    # Chance gives so high a share less often than exp(-uses × KL(share, baseline)), by Chernoff.
    rest = 1 - pl.col("share")
    evidence = pl.col("total") * (
        gain + (rest * (rest / (1 - pl.col("baseline"))).log()).fill_nan(0)
    )
    real = (gain > 0) & (evidence > (pl.n_unique("meaning") / LEVEL).log())
    best = (
        pl.concat(candidates)
        .with_columns(real=real)
        .sort(-pl.col("total"), "word", ~pl.col("real"), -gain, "labels", "meaning")
        .unique("word", keep="first", maintain_order=True)
        .select(
            "word",
            pl.col("total").alias("uses"),
            pl.when("real").then(pl.col("meaning", "share", "baseline")),
        )
    )
    return run.spelled(best.with_columns(text=pl.format("{}% {}", percent, "meaning")))


def _phrase(values: dict[str, pl.Expr], known: list[str]) -> pl.Expr:
    """Read "small spheres" for objects in scenes, and "quality = 6" for any other labels."""
    if not set(values) <= set(NOUN_PHRASE) or "shape" not in known:
        pairs = [pl.format("{} = {}", pl.lit(name), value) for name, value in values.items()]
        return pl.concat_str(pairs, separator=", ")
    words = [values[name] for name in NOUN_PHRASE if name in values]
    return pl.concat_str(words, separator=" ") + ("s" if "shape" in values else " objects")
