"""How near a traveller's speech in each place is to each community's, for any learner."""

import polars as pl

from sim.analysis.language.divergence import MEASURES, MIN_UTTERANCES
from sim.analysis.language.languages import traveller_divergences, with_communities
from sim.analysis.reading.labelled_games import labelled_games
from sim.analysis.reading.run_folder import Absent, RunFolder

EXPLANATION = (
    "What each traveller says in each community, against the locals of each other_community. "
    "Closeness is the chance that both say the same word of the same topic, and baseline is that "
    "chance for two of the locals. Word overlap is 1 if they use the same words equally often, "
    "whatever the topic, and 0 if they share none."
)
VISIT, TOPIC = ["place", "speaker"], ["world", "topic"]
USES = pl.col("uses")


def traveller_closeness(run: RunFolder, evaluation: str = "test") -> pl.DataFrame:
    """How near a traveller's speech in each `community` is to that of each `other_community`.

    `closeness` is the chance that it and a local say the same word of the same topic, and
    `baseline` is that chance for two locals. `word_overlap` compares their words whatever the
    topic, so it also serves communities with different worlds. The divergences need labels.

    Args:
        evaluation: The name of the evaluation whose games are counted.

    >>> results.traveller_closeness().filter("local")
    """
    games = labelled_games(run, evaluation).drop_nulls("word")
    # Without a world, all games are about one thing.
    games = games.with_columns(pl.col("place", "home", *TOPIC).fill_null(-1))
    travels, said = pl.col("role") == "traveller", [*VISIT, *TOPIC, "word"]
    visits = _counted(games.filter(travels), said)
    homes = _counted(games.filter(~travels, place=pl.col("home")), said)
    if visits.is_empty() or homes.is_empty():
        raise Absent(
            f"{run.folder} has no traveller who spoke in {evaluation!r}, or no local speaker to "
            "compare it with."
        )
    homes = homes.rename({"place": "other_place"})
    rows = [*VISIT, "other_place"]
    table = (
        _overlap(visits, homes)
        .join(_closeness(visits, homes), rows, "left")
        .join(_baseline(homes), "other_place", "left")
        .sort(rows)
    )
    table = with_communities(run, with_communities(run, table), "other_place", "other_community")
    keys = ["speaker", "community", "other_community"]
    table = run.labelled(table, "speaker")
    try:
        divergences = traveller_divergences(run, evaluation)
    except Absent:  # They need classes.
        divergences = table[keys].with_columns(**dict.fromkeys(MEASURES, pl.lit(None, pl.Float64)))
    table = table.join(divergences, keys, "left", nulls_equal=True, maintain_order="left")
    local = (pl.col("place") == pl.col("other_place")).alias("local")
    return table.select(
        *keys, *MEASURES, local, "closeness", "baseline", "word_overlap", "utterances"
    )


def _counted(games: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    return games.group_by(keys, maintain_order=True).agg(uses=pl.len().cast(pl.Int64))


def _pooled(counts: pl.DataFrame, *keys: str, name: str = "uses") -> pl.DataFrame:
    return counts.group_by(keys, maintain_order=True).agg(USES.sum().alias(name))


def _mean_share(shares: pl.DataFrame, keys: list[str], name: str) -> pl.DataFrame:
    """The mean over utterances of the share `same` / `of`. Too few of them give no row."""
    shares = shares.filter(pl.col("of") > 0).with_columns(part=USES * pl.col("same") / pl.col("of"))
    # Summed as lists, whose order is fixed, so that the last digits repeat.
    sums = shares.group_by(keys).agg(USES.sum(), pl.col("part").sort())
    mean = pl.col("part").list.sum() / USES
    return sums.filter(USES >= MIN_UTTERANCES).select(*keys, mean.alias(name))


def _closeness(visits: pl.DataFrame, homes: pl.DataFrame) -> pl.DataFrame:
    """The chance that a local says what the traveller said, over the topics that both spoke of."""
    topics = _pooled(homes, "other_place", *TOPIC, name="of")
    words = _pooled(homes, "other_place", *TOPIC, "word", name="same")
    shares = visits.join(topics, TOPIC).join(words, ["other_place", *TOPIC, "word"], "left")
    return _mean_share(shares.fill_null(0), [*VISIT, "other_place"], "closeness")


def _baseline(homes: pl.DataFrame) -> pl.DataFrame:
    """The same chance between each local and the other locals of its community."""

    def of_others(*keys: str) -> pl.Expr:
        return USES.sum().over("other_place", *keys) - USES.sum().over("speaker", *keys)

    shares = homes.with_columns(same=of_others(*TOPIC, "word"), of=of_others(*TOPIC))
    return _mean_share(shares, ["other_place"], "baseline")


def _overlap(visits: pl.DataFrame, homes: pl.DataFrame) -> pl.DataFrame:
    """Morisita's index of the two's words, which unlike other overlaps suits small samples.

    It is the chance that an utterance of each has the same word, over the mean of that chance
    within each.
    """
    own, other = _pooled(visits, *VISIT, "word"), _pooled(homes, "other_place", "word")
    repeats = (USES * (USES - 1)).sum() / (USES.sum() * (USES.sum() - 1))
    rows = [*VISIT, "other_place"]
    matches = own.join(other, "word").group_by(rows).agg(same=USES.dot("uses_right"))
    table = (
        own.group_by(VISIT)
        .agg(utterances=USES.sum(), own=repeats)
        .join(other.group_by("other_place").agg(USES.sum(), other=repeats), how="cross")
        .join(matches, rows, "left")
    )
    between = pl.col("same").fill_null(0) / (pl.col("utterances") * USES)
    index = (2 * between / (pl.col("own") + pl.col("other"))).fill_nan(None).clip(0, 1)
    enough = pl.min_horizontal("utterances", USES) >= MIN_UTTERANCES
    return table.select(*rows, "utterances", word_overlap=pl.when(enough).then(index))
