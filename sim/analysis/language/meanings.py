"""What words are used for, in terms of the labels of their topics."""

from collections.abc import Iterable, Mapping
from itertools import chain, combinations

import polars as pl

from sim.analysis.comparing.intervals import Names, listed
from sim.analysis.language.counting import USES, share, summed, tally, with_zeros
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
    wanted = pl.lit(True) if agent is None else pl.col("speaker") == run.agent_id(agent)
    return tally(utterances(games).filter(wanted)[columns[1:]].drop_nulls() for games in chunks)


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
        table = summed(counts.hstack(list(map(pl.Series.alias, known[names], columns))))
        return run.spelled(table.with_columns(share=share("word")).sort("word"))

    word = [*runs.columns, "word", "form"]
    table = with_zeros(runs.gather(of_run), word, columns)
    return table.sort(pl.struct(word).rle_id(), -USES, maintain_order=True)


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
    joint = summed(counts.hstack(numbered))
    candidates = []
    for chosen in chain(*(combinations(range(len(kinds)), size) for size in (1, 2))):
        columns = [str(i) for i in chosen]
        described = summed(joint, "word", *columns).select(
            "word",
            uses=USES.sum().over("word"),
            meaning=_phrase({kinds[i].name: pl.col(str(i)) for i in chosen}, labels.columns),
            share=share("word"),
            baseline=USES.sum().over(columns) / USES.sum(),
            labels=pl.lit(len(chosen)),
        )
        candidates.append(described.drop_nulls("meaning"))
    part, baseline = pl.col("share"), pl.col("baseline")
    gain, rest = part * (part / baseline).log(), 1 - part
    # Chance gives so high a share less often than exp(-uses × KL(share, baseline)), by Chernoff.
    evidence = USES * (gain + (rest * (rest / (1 - baseline)).log()).fill_nan(0))
    real = (gain > 0) & (evidence > (pl.n_unique("meaning") / LEVEL).log())
    best = (
        pl.concat(candidates)
        .with_columns(real=real)
        .sort(-USES, "word", ~pl.col("real"), -gain, "labels", "meaning")
        .unique("word", keep="first", maintain_order=True)
        .select("word", "uses", pl.when("real").then(pl.col("meaning", "share", "baseline")))
    )
    percent = (part * 100).round().cast(pl.Int64)
    return run.spelled(best.with_columns(text=pl.format("{}% {}", percent, "meaning")))


def _phrase(values: dict[str, pl.Expr], known: list[str]) -> pl.Expr:
    """Read "small spheres" for objects in scenes, and "quality = 6" for any other labels."""
    if not set(values) <= set(NOUN_PHRASE) or "shape" not in known:
        pairs = [pl.format("{} = {}", pl.lit(name), value) for name, value in values.items()]
        return pl.concat_str(pairs, separator=", ")
    words = [values[name] for name in NOUN_PHRASE if name in values]
    return pl.concat_str(words, separator=" ") + ("s" if "shape" in values else " objects")
