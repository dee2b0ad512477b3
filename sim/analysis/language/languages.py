"""Languages as distributions over classes and words, and how far apart they are (Verma 2020).

A local speaker has one language: what it says in its own community. A traveller has one for
each community in which it spoke. How near those are to the locals' needs no classes.
"""

from collections.abc import Iterable

import polars as pl

from sim.analysis.language import divergence
from sim.analysis.language.counting import USES, share, summed, tally, with_word_numbers, with_zeros
from sim.analysis.language.divergence import LANGUAGE, MEASURES, MIN_UTTERANCES, UNRELATED
from sim.analysis.reading.run_folder import LABELS, Absent, Count, RunFolder
from sim.analysis.reading.selection import Selection

CURVE_POINTS = 50
EXPLANATION = (
    "A language is a speaker's distribution over words for each class in the test. The divergence "
    "is KL(p, q) + KL(q, p) in nats, from 0 to 7.2, and Jensen-Shannon (js) is in bits, from 0 to "
    "1. Both are means over the classes, corrected for sampling, and left out where speakers "
    "repeat themselves too seldom. A lone traveller's intra-travel compares its speech to "
    "different listeners of one community."
)
IN_RANGE = pl.col("divergence").clip(0), pl.col("jensen_shannon").clip(0, 1)
ORDER = ["place", "traveller", "speaker"]
WON = pl.col("outcome") == "success"
OF_TRAVELLERS = (
    "What each traveller says in each community, against the locals of each community. "
    "Closeness is the chance that both say the same word of the same topic, and baseline is that "
    "chance for two of the locals. Word overlap is 1 if they use the same words equally often, "
    "whatever the topic, and 0 if they share none."
)
VISIT, TOPIC = ["place", "speaker"], ["world", "topic"]


def _classes(run: RunFolder) -> pl.DataFrame:
    """Each entity's class: its label `class`, or in a world without that, all its labels."""
    worlds = []
    for entities in (run.entities([world]) for world in run.worlds()):
        if labels := entities.select(LABELS).columns:
            labels = ["label:class"] if "label:class" in labels else labels
            name = pl.concat_str(labels, separator=" ").alias("class")
            worlds.append(entities.select(name, *TOPIC))
    if not worlds:
        raise Absent(
            f"The world of {run.folder} has no labels to tell classes by. Set world.labels."
        )
    return pl.concat(worlds).drop_nulls()


def _evaluated(run: RunFolder, evaluation: str) -> pl.DataFrame:
    """The labelled games whose topic has a `class`."""
    games = divergence.labelled_games(run, evaluation)
    if (games := games.join(_classes(run), on=TOPIC, maintain_order="left")).is_empty():
        raise Absent(f"No topic of {evaluation!r} in {run.folder} has a known `class`.")
    return games


def _speech(run: RunFolder, evaluation: str) -> pl.DataFrame:
    """The utterances that make up the languages."""
    if (speech := divergence.of_languages(_evaluated(run, evaluation))).is_empty():
        raise Absent(f"Nobody spoke in {evaluation!r} of {run.folder}, so there is no language.")
    return speech


def with_communities(run: RunFolder, frame: pl.DataFrame) -> pl.DataFrame:
    """Add the `community` that `place` numbers, and the `other_community` of any `other_place`."""
    named = pl.col("^(other_)?place$").replace_strict(
        run.places(), default=None, return_dtype=pl.String
    )
    return frame.with_columns(named.name.replace("place", "community"))


def languages(runs: Selection, evaluation: str = "test") -> pl.DataFrame:
    """How often each speaker says each word of each class.

    Args:
        evaluation: The name of the evaluation whose games are counted.

    >>> results.languages().select("speaker", "class", "form", "share")
    """
    said = runs.gather(lambda run: counts(run, evaluation))
    language = [*runs.columns, "speaker", "traveller", "community"]
    # A speaker who never spoke of a class has no shares in it.
    known = pl.when(USES.sum().over(*language, "class") > 0).then("share")
    table = with_word_numbers(with_zeros(said, language, ["class", "form"]), runs.columns)
    return table.with_columns(known, pl.col("probability").fill_null(0))


def counts(run: RunFolder, evaluation: str = "test") -> pl.DataFrame:
    """How often each speaker said each word of each class.

    `probability` sums to 1 over a language, and `share` over each class in it.
    """
    speech = with_communities(run, _speech(run, evaluation))
    table = tally([speech.select(*LANGUAGE, "community", "class", "word")])
    table = table.sort(*ORDER, "class", "word")
    table = table.with_columns(probability=share(*LANGUAGE), share=share(*LANGUAGE, "class"))
    return run.spelled(run.labelled(table.drop("place"), "speaker"))


def divergence_matrix(run: RunFolder, evaluation: str = "test") -> pl.DataFrame:
    """The divergence between every two languages.

    Args:
        evaluation: The name of the evaluation whose games are counted.

    >>> results.divergence_matrix().select("speaker", "other_speaker", "divergence")
    """
    return _pairs(run, evaluation).with_columns(IN_RANGE)


def best_known(pairs: pl.DataFrame) -> tuple[str, float, str]:
    """The measure that most pairs have, the fixed top of its picture's scale, and its name."""
    if pairs["jensen_shannon"].count() > pairs["divergence"].count():
        return "jensen_shannon", 1.0, "Jensen-Shannon divergence (bits)"
    return "divergence", UNRELATED, "Symmetric KL divergence (nats)"


def _pairs(run: RunFolder, evaluation: str) -> pl.DataFrame:
    pairs = divergence.language_pairs(_speech(run, evaluation), LANGUAGE)
    pairs = with_communities(run, pairs.sort(*ORDER, *(f"other_{name}" for name in ORDER)))
    sides = (
        f"{side}{name}" for side in ("", "other_") for name in ("speaker", "traveller", "community")
    )
    return run.labelled(pairs, "speaker", "other_speaker").select(*sides, *MEASURES)


def divergences(run: RunFolder, evaluation: str = "test") -> pl.DataFrame:
    """The divergences within and between communities, of locals and of travellers.

    Args:
        evaluation: The name of the evaluation whose games are counted.

    >>> results.divergences().select("intra_local", "inter_local")
    """
    return divergence.paper_divergences(_speech(run, evaluation))


def class_success(run: RunFolder, evaluation: str = "test") -> pl.DataFrame:
    """Each agent's success with each class of topic, as speaker and as listener.

    Args:
        evaluation: The name of the evaluation whose games are counted.

    >>> results.class_success().filter(side="speaker")
    """
    games = _evaluated(run, evaluation).select("class", "speaker", "listener", won=WON)
    return _by_agent(run, [games])


def class_curves(run: RunFolder, window: Count = None) -> pl.DataFrame:
    """Each agent's success with each class of topic, during training.

    The spans end at `game`, and lost games are left out.

    Args:
        window: Games in each span. By default the run is cut into 50.

    >>> results.class_curves(window=5_000)
    """
    classes, log = _classes(run), run.log("Success by agent and class")
    if not log.end:
        raise Absent(f"{run.folder} has no training games.")
    width = -(-log.end // CURVE_POINTS) if window is None else run.count(window, "window")
    end = ((pl.col("game") // width + 1) * width).clip(upper_bound=log.end)
    chunks = (
        games.filter(pl.col("outcome") != "lost")
        .join(classes, on=["world", "topic"])
        .select(end, "class", "speaker", "listener", won=WON)
        for games in log.chunks(["game", "speaker", "listener", "world", "topic", "outcome"])
    )
    return _by_agent(run, chunks, "game")


def _by_agent(run: RunFolder, chunks: Iterable[pl.DataFrame], *index: str) -> pl.DataFrame:
    """Count each game for its speaker and for its listener."""
    kept, keys = [*index, "class", "won"], [*index, "agent", "side", "class"]
    counts = tally(
        games.unpivot(index=kept, variable_name="side", value_name="agent") for games in chunks
    )
    table = counts.group_by(keys).agg(games=USES.sum(), success=USES.dot("won") / USES.sum())
    return run.labelled(table.sort(keys), "agent")


def traveller_closeness(run: RunFolder, evaluation: str = "test") -> pl.DataFrame:
    """How near a traveller's speech in each `community` is to that of each `other_community`.

    `closeness` is the chance that it and a local say the same word of the same topic, and
    `baseline` is that chance for two locals. `word_overlap` compares their words whatever the
    topic, so it also serves communities with different worlds. The divergences need labels.

    Args:
        evaluation: The name of the evaluation whose games are counted.

    >>> results.traveller_closeness().filter("local")
    """
    games = divergence.of_languages(divergence.labelled_games(run, evaluation))
    # Without a world, all games are about one thing.
    said = tally([games.select(*LANGUAGE, pl.col(TOPIC).fill_null(-1), "word")])
    visits, homes = said.filter("traveller"), said.filter(traveller=False)
    if visits.is_empty() or homes.is_empty():
        raise Absent(
            f"{run.folder} has no traveller who spoke in {evaluation!r}, or no local speaker to "
            "compare it with."
        )
    homes, rows = homes.rename({"place": "other_place"}), [*VISIT, "other_place"]
    table = _overlap(visits, homes).join(_closeness(visits, homes), rows, "left")
    table = table.join(_baseline(homes), "other_place", "left").sort(rows)
    table = run.labelled(with_communities(run, table), "speaker")
    keys = ["speaker", "community", "other_community"]
    try:
        pairs = _pairs(run, evaluation).filter("traveller", ~pl.col("other_traveller"))
        divergences = pairs.group_by(keys).agg(*MEASURES).with_columns(pl.col(MEASURES).list.mean())
    except Absent:  # They need classes.
        divergences = table[keys].with_columns(**dict.fromkeys(MEASURES, pl.lit(None, pl.Float64)))
    table = table.join(divergences, keys, "left", nulls_equal=True, maintain_order="left")
    local = (pl.col("place") == pl.col("other_place")).alias("local")
    return table.select(
        *keys, *IN_RANGE, local, "closeness", "baseline", "word_overlap", "utterances"
    )


def _mean_share(shares: pl.DataFrame, keys: list[str], name: str) -> pl.DataFrame:
    """The mean over utterances of the share `same` / `of`. Too few of them give no row."""
    shares = shares.filter(pl.col("of") > 0).with_columns(part=USES * pl.col("same") / pl.col("of"))
    # Summed as lists, whose order is fixed, so that the last digits repeat.
    sums = shares.group_by(keys).agg(USES.sum(), pl.col("part").sort())
    mean = pl.col("part").list.sum() / USES
    return sums.filter(USES >= MIN_UTTERANCES).select(*keys, mean.alias(name))


def _closeness(visits: pl.DataFrame, homes: pl.DataFrame) -> pl.DataFrame:
    """The chance that a local says what the traveller said, over the topics that both spoke of."""
    topics = summed(homes, "other_place", *TOPIC).rename({"uses": "of"})
    words = summed(homes, "other_place", *TOPIC, "word").rename({"uses": "same"})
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
    own, other = summed(visits, *VISIT, "word"), summed(homes, "other_place", "word")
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
