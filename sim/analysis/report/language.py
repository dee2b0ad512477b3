"""The sections of a run's page on what agents say: languages, dialects, words and concepts."""

from collections.abc import Iterator
from itertools import chain

import polars as pl
from markupsafe import Markup

from sim.analysis.language import compositionality, dialects, languages
from sim.analysis.pages.animation import animate
from sim.analysis.pages.charts import HeatMap, Lines
from sim.analysis.pages.page import ROWS_PER_PAGE, Section, render
from sim.analysis.pages.wording import cell, listing
from sim.analysis.plots import main_words
from sim.analysis.reading.run_folder import Absent, RunFolder
from sim.analysis.report.played import without_blanks
from sim.errors import counted

MAX_AGENTS, MAX_LINES, MAX_WORDS, MAX_SENSORS = 200, 16, 12, 4
OF_TRAVELLERS = {"speaker": "traveller", "community": "speaking in", "other_community": "locals of"}


def language_sections(run: RunFolder) -> Iterator[Section]:
    """Languages over classes and their divergences, where the summary has them."""
    if not run.summary().get("divergence"):
        return
    table = without_blanks(languages.divergences(run))
    yield Section("Languages", languages.EXPLANATION, table, [_divergence_map(run)])
    text = (
        "How often each word was said for each class of topic in the test. A large run is shown "
        "by a few speakers of each community, and by the commonest classes and words."
    )
    maps = list(_language_maps(run))
    yield Section("Each speaker's words", text, figures=maps, folded=len(maps) > 2)
    if run.keeps_log:
        yield Section("Success by agent", figures=list(_class_success(run)))


def _divergence_map(run: RunFolder) -> HeatMap:
    """The divergence between each two languages, on a fixed scale, so that one looks like one."""
    pairs = languages.divergence_matrix(run, "test")
    measure, highest, title = languages.best_known(pairs)
    if pairs[measure].null_count():
        title += ". Blank: too few games to tell"
    y, x = (
        pl.when(f"{side}traveller")
        .then(pl.format("{} in {}", f"{side}speaker", f"{side}community"))
        .fill_null(pl.col(f"{side}speaker"))
        for side in ("", "other_")
    )
    return HeatMap(pairs.select(x=x, y=y, value=measure), title, highest=highest)


def _language_maps(run: RunFolder) -> Iterator[HeatMap]:
    """Classes by words, for a few speakers of each community."""
    said = languages.counts(run, "test")
    classes, words, communities = main_words.main_languages(said)
    cells = run.spelled(classes.to_frame().join(words.to_frame(), how="cross"))
    for own in chain(*communities):
        shares = cells.join(own, ["class", "word"], "left").sort("class", "form")
        met = pl.col("class").is_in(own["class"].implode())  # The others stay blank.
        share = pl.when(met).then(pl.col("share").fill_null(0))
        speaker, home = own["speaker", "community"].row(0)
        title = speaker if home is None else f"{speaker} in community {home}"
        frame = shares.select(x="form", y="class", value=share)
        yield HeatMap(frame, title, x_title="word", y_title="class", rates=True)


def _class_success(run: RunFolder) -> Iterator[Lines]:
    """Each agent's success with the first class of topic, as speaker and as listener."""
    curves = languages.class_curves(run, None)
    curves = curves.filter(pl.col("class") == pl.col("class").min()).sort("agent")
    for side in curves.sort("side", descending=True, maintain_order=True).partition_by("side"):
        agents = side.select(name="agent", x="game", y="success").partition_by("name")
        title = f"Success as {side['side'][0]}, on topics of “{side['class'][0]}”"
        if len(agents) > MAX_LINES:
            title += f" ({MAX_LINES} of {len(agents):,} agents)"
        yield Lines(pl.concat(agents[:MAX_LINES]), title)


def traveller_sections(run: RunFolder) -> Iterator[Section]:
    """How near the travellers' speech is to each community's."""
    if "traveller" in run.agents()["role"]:
        table = without_blanks(languages.traveller_closeness(run).drop("local"))
        table = table.with_columns(
            pl.Series(one.name, ["too few games" if v is None else cell(v) for v in one])
            for one in table
            if one.has_nulls()
        ).rename(lambda name: OF_TRAVELLERS.get(name, name.replace("_", " ")))
        apart = " Both divergences are 0 where they use words alike for each class."
        yield Section(
            "Travellers", languages.OF_TRAVELLERS + apart * ("divergence" in table), table
        )


def _composition(run: RunFolder) -> Iterator[Section]:
    if run.has_columns("words", "tokens"):
        said = compositionality.said(run, None, "test", None)
        scores = compositionality.measured(run, said, ROWS_PER_PAGE)
        table = without_blanks(scores.drop("name", "game"))
        yield Section("Compositionality", compositionality.EXPLANATION, table)


def dialect_sections(run: RunFolder) -> Iterator[Section]:
    """Dialects and who understands whom, where the run measured them."""
    moments = dialects.thinned(dialects.moments(run))
    measured, last = dialects.clustered(moments), moments[-1]
    text = (
        "Agents of one colour understand each other clearly better than they understand the rest. "
        "Point at a dot for the agent's label."
    )
    if last.among is not None:
        text += f" This page uses {len(last.agents):,} of the agents who were sampled."
    yield Section("Dialects", text, figures=[animate(run, "dialect", measured=measured)])
    agreement = without_blanks(dialects.agreement(measured))
    yield Section("Dialects at each measurement", table=agreement, folded=True)
    distances = dialects.by_distance(last)
    text = "Every sampled pair plays with learning off, whether or not they ever met."
    table = distances if distances.height > 1 else None
    if table is not None:
        text += " Distance is the number of ties on the shortest way between the two."
    yield Section("Who understands whom", text, table, [_understanding_map(measured)])
    if run.has("space"):
        text = "A row pools the pairs that were beyond the last row's distance, and up to its own."
        table = dialects.by_space(last, dialects.band_width([run]))
        yield Section("Understanding by distance in space", text, table, folded=True)


def _understanding_map(measured: dialects.Clustered) -> HeatMap:
    """Speakers by listeners at the last measurement, sorted by community and then by dialect."""
    moment, numbers = measured[-1]
    members = moment.run.agents()[moment.agents].with_columns(
        dialect=pl.Series(numbers, dtype=pl.Int64)
    )
    labels = members.sort("community", "dialect", "agent", nulls_last=True)["label"]
    title = f"Success at game {moment.game:,}"
    if (step := -(-len(labels) // MAX_AGENTS)) > 1:
        title += f", for one agent in {step}"
    pairs = dialects.intelligibility(moment, "agent")
    frame = pairs.select(x="listener", y="speaker", value="success")
    frame = frame.cast(dict.fromkeys("xy", pl.Enum(labels.gather_every(step))), strict=False)
    frame = frame.drop_nulls(["x", "y"]).sort("y", "x")
    return HeatMap(frame, title, x_title="listener", y_title="speaker", rates=True)


def _competition(run: RunFolder) -> Iterator[Section]:
    if not run.keeps_log or run.founders > main_words.MAX_RIVALS:
        return
    shares = main_words.rivals(run).select(name="form", x="game", y="share")
    first, last = shares["x"][0], shares["x"][-1]
    colours, start = main_words.word_colours(run), first if last > 100 * first else 0
    chart = Lines(shares, colours=colours, fitted=True, events=run.perturbations(), log_from=start)
    text = "How much of all speech each word had: those said most at the end, and those that fell."
    yield Section("Competition between words", text, figures=[chart])


def _failed(run: RunFolder) -> pl.DataFrame:
    """The `agent`, by id, and the `sensor` of each failure that lasts to the end."""
    if not run.has("unsensed"):
        return pl.DataFrame(schema={"agent": pl.Int32, "sensor": pl.String})
    failed = run.table("unsensed").filter("failed")
    return failed.select("agent", run.table("sensors")["sensor"].gather(failed["channel"]))


def failed_sensor_sections(run: RunFolder) -> Iterator[Section]:
    """Each sensor that is out of order at the end, and for how many agents."""
    if (failed := _failed(run)).height:
        table = failed.group_by("sensor").len("agents who lost it")
        table = table.sort("agents who lost it", "sensor", descending=[True, False])
        agents = counted(failed["agent"].n_unique(), "agent")
        text = f"A sensor reads one feature of an object. At the end, {agents} had failed sensors."
        yield Section("Failed sensors", text, table)


def concept_sections(run: RunFolder) -> Iterator[Section]:
    """One agent's main words: where sensors have failed, of an agent who lost some."""
    agent, failed = main_words.first_agent(run), _failed(run)
    knowing = run.table("concepts", columns=["agent"])["agent"].unique()
    if (hit := failed.filter(pl.col("agent").is_in(knowing.implode()))).height:
        agent = hit["agent"][0]
    lost = failed.filter(agent=agent)["sensor"]
    concepts = main_words.described(run, agent, main_words.favourites(run, agent).head(MAX_WORDS))
    broken = pl.col("sensor").is_in(lost.implode())
    text = pl.when(broken).then(pl.col("text") + " (FAILED)").otherwise("text")
    # A failed sensor is never among those that are left out.
    shown = (pl.int_range(pl.len()) < MAX_SENSORS) | broken
    more = pl.when(~shown.all()).then(pl.format("; and {} more", (~shown).sum())).fill_null("")
    table = concepts.group_by(word="form", maintain_order=True).agg(
        pl.col("score").first().cast(pl.Float64).round(2),
        (text.filter(shown).str.join("; ") + more).alias("concept"),
        pl.col("used_for").first().alias("used for"),
    )
    about = (
        f"The main words of the agent “{concepts['agent'][0]}”. A word's concept is the readings "
        "that the agent expects of its sensors, the most important first, as mean ± spread in the "
        "data's own units. Its score, from 0 to 1, rises with each success."
    )
    if table["used for"].count():
        about += " “Used for” is what the agent said it of in the test."
    if len(lost):
        about += (
            f" This agent has lost {listing(lost.to_list(), MAX_SENSORS)}. A concept keeps what it "
            "learnt through such a sensor, which is marked FAILED, but can no longer use it."
        )
    yield Section("Concepts", about, without_blanks(table))


def _cutouts(run: RunFolder) -> Iterator[Section]:
    """What the commonest words were used for in the pictures, and then folded away the others."""
    if not run.worlds("cutouts-"):
        return
    from sim.analysis.plots.words import MAX_ROWS, PER_WORD, ROWS, objects_named

    try:
        objects, games = objects_named(run, None, "test"), "the held-out test"
    except Absent:
        if not run.keeps_log:
            return
        objects, games = objects_named(run, None, None), "training"
    words = objects.partition_by("word")
    text = (
        f"For each word, up to {PER_WORD} objects that it was said of most often in {games}, cut "
        "out of the pictures at one scale. A word for a place in the picture has mixed objects."
    )
    sheet = Markup(render("cutouts.html", words=words[:ROWS]))
    yield Section("Words in pictures", text, figures=[sheet])
    if others := words[ROWS : ROWS + MAX_ROWS]:
        rarer = len(words) - ROWS - len(others)
        text = f"plot_cutouts() shows any of the {rarer:,} rarer words." if rarer else ""
        sheet = Markup(render("cutouts.html", words=others))
        yield Section("More words in pictures", text, figures=[sheet], folded=True)


PARTS = (
    *(language_sections, traveller_sections, _composition, dialect_sections),
    *(_competition, failed_sensor_sections, concept_sections, _cutouts),
)
"""In the order of the page."""
