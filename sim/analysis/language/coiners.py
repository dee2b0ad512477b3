"""Who made up each word, and which community it came from, where it had one source."""

import polars as pl

from sim.analysis.reading.run_folder import RunFolder


def has_fixed_vocabulary(run: RunFolder) -> bool:
    """Whether the agents choose among given words or tokens, and invent none."""
    return run.has_columns("words", "fixed") and run.table("words")["fixed"].any()


def _given(run: RunFolder) -> pl.DataFrame:
    """The `word`s that settings and commitments handed out, with each `community` that got one.

    That is null for a preset that was handed out regardless of communities. `since` is the game
    at which anyone was first given the word.
    """
    settings, community = run.record["scenario"], run.agents()["community"]
    learners = [g.get("learner", {}) | g["settings"] for g in settings.get("learner_groups", ())]
    rows: list[tuple[str, str | None]] = []
    for learner in (settings.get("learner", {}), *learners):
        preset = learner.get("preset")
        if isinstance(names := learner.get("names"), list):
            rows += [(form, None) for form in names if isinstance(form, str)]
        if isinstance(preset, list):
            rows += zip(preset, (name for _, name in sorted(run.places().items())), strict=False)
        elif isinstance(preset, str | dict):
            rows += [(form, None) for form in ([preset] if isinstance(preset, str) else preset)]
    since = {form: 0 for form, _ in rows}
    commitments = run.table("events").filter(kind="commit", phase="start")
    for form, agents, game in commitments.select("detail", "agents", "game").drop_nulls().rows():
        rows += [(form, name) for name in community.gather(agents).unique()]
        since.setdefault(form, game)
    given = pl.DataFrame(rows, {"form": pl.String, "community": pl.String}, orient="row")
    given = given.with_columns(since=pl.Series([since[form] for form, _ in rows], dtype=pl.Int64))
    return given.join(run.forms(), on="form").drop("form")


def coiners(run: RunFolder, contacts: pl.DataFrame) -> pl.DataFrame:
    """Each spoken word's `coined_by` and `origin`, from when each agent first said and heard it.

    A word's sources are those who were given it, or else who said it before they had heard it.
    Only a word with one source, who was not given it, has a coiner. It has an origin if all of
    its sources are in one community.
    """
    said = pl.col("said")
    unheard = said < pl.col("heard").fill_null(said + 1)
    if run.record["scenario"].get("bystanders"):
        # The log does not say who overheard what.
        unheard = said == said.min().over("word")
    sources = contacts.filter(unheard).select("word", "agent")
    sources = sources.with_columns(run.agents()["community"].gather(sources["agent"]))
    # A word that was said before it was given is an invented one with the same spelling.
    # Replies do not show that, since they may come long after their game began.
    given = _given(run).join(contacts.group_by("word").agg(pl.min("led")), on="word")
    given = given.filter(pl.coalesce("led", "since") >= pl.col("since")).select("word", "community")
    sources = pl.concat([sources.join(given, on="word", how="anti"), given], how="diagonal")

    def only(name: str) -> pl.Expr:
        alone = (pl.col(name).n_unique() == 1) & (not has_fixed_vocabulary(run))
        return pl.when(alone).then(pl.first(name))

    return sources.group_by("word").agg(coined_by=only("agent"), origin=only("community"))
