"""The charts of languages and dialects on a run's page."""

import polars as pl

from sim.analysis.language import dialects, languages
from sim.analysis.language.divergence import UNRELATED
from sim.analysis.pages.charts import HeatMap, Lines
from sim.analysis.reading.run_folder import RunFolder

MAX_AGENTS, MAX_LINES = 200, 16
MAX_COMMUNITIES, MAX_SPEAKERS, MAX_CLASSES, MAX_WORDS = 6, 5, 15, 12


def language_maps(run: RunFolder) -> list[HeatMap]:
    """Classes by words, for a few speakers of each community."""
    said = languages.counts(run, "test")
    classes, words = (
        said.group_by(key).agg(pl.sum("uses")).sort(-pl.col("uses"), key).select(key).head(most)
        for key, most in (("class", MAX_CLASSES), ("form", MAX_WORDS))
    )
    cells = classes.join(words, how="cross")
    maps = []
    for community in said.partition_by("community")[:MAX_COMMUNITIES]:
        # Travellers come last, and are what the picture is for.
        for own in community.partition_by("speaker")[-MAX_SPEAKERS:]:
            shares = cells.join(own, ["class", "form"], "left").sort("class", "form")
            met = pl.col("class").is_in(own["class"].implode())  # The others stay blank.
            frame = shares.select(
                x="form", y="class", value=pl.when(met).then(pl.col("share").fill_null(0))
            )
            speaker, home = own["speaker", "community"].row(0)
            title = speaker if home is None else f"{speaker} in community {home}"
            maps.append(HeatMap(frame, title, x_title="word", y_title="class", rates=True))
    return maps


def divergence_map(run: RunFolder) -> HeatMap:
    """The divergence between each two languages, on a fixed scale, so that one looks like one."""
    pairs = languages.divergence_matrix(run, "test")
    measure, highest, title = "divergence", UNRELATED, "Symmetric KL divergence (nats)"
    if pairs["jensen_shannon"].count() > pairs["divergence"].count():
        measure, highest, title = "jensen_shannon", 1.0, "Jensen-Shannon divergence (bits)"
    if pairs[measure].null_count():
        title += ". Blank: too few games to tell"
    speakers = pairs.select("speaker", "traveller", "community").unique(maintain_order=True)
    names = pl.Series(
        "y", [f"{name} in {at}" if travels else name for name, travels, at in speakers.rows()]
    )
    frame = names.to_frame().join(names.to_frame("x"), how="cross", maintain_order="left_right")
    return HeatMap(frame.with_columns(value=pairs[measure]), title, highest=highest)


def class_success(run: RunFolder) -> list[Lines]:
    """Each agent's success with the first class of topic, as speaker and as listener."""
    curves = languages.class_curves(run, None)
    curves = curves.filter(pl.col("class") == pl.col("class").min()).sort("agent")
    charts = []
    for side in curves.sort("side", descending=True, maintain_order=True).partition_by("side"):
        agents = side["agent"].unique(maintain_order=True)
        title = f"Success as {side['side'][0]}, on topics of “{side['class'][0]}”"
        if len(agents) > MAX_LINES:
            title += f" ({MAX_LINES} of {len(agents):,} agents)"
        shown = side.filter(pl.col("agent").is_in(agents.head(MAX_LINES).implode()))
        charts.append(Lines(shown.select(name="agent", x="game", y="success"), title))
    return charts


def understanding_map(measured: dialects.Clustered) -> HeatMap:
    """Speakers by listeners at the last measurement, sorted by community and then by dialect."""
    moment, numbers = measured[-1]
    members = moment.run.agents()[moment.agents].with_columns(
        dialect=pl.Series(numbers, dtype=pl.Int64)
    )
    labels = members.sort("community", "dialect", "agent", nulls_last=True)["label"]
    title = f"Success at game {moment.game:,}"
    if (step := -(-len(labels) // MAX_AGENTS)) > 1:
        title += f", for one agent in {step}"
    pairs = dialects.intelligibility(moment, "agent").select(
        pl.col("speaker", "listener").cast(pl.Enum(labels.gather_every(step)), strict=False),
        "success",
    )
    frame = pairs.drop_nulls(["speaker", "listener"]).sort("speaker", "listener")
    frame = frame.select(x="listener", y="speaker", value="success")
    return HeatMap(frame, title, x_title="listener", y_title="speaker", rates=True)
