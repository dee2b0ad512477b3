"""The sections on failed sensors, and on what one agent's words mean."""

from collections.abc import Iterator

import polars as pl

from sim.analysis.pages.page import Section
from sim.analysis.plots.main_words import described, favourites, first_agent
from sim.analysis.reading.run_folder import RunFolder
from sim.analysis.report.played import counted, listing

MAX_WORDS, MAX_SENSORS = 12, 4


def failed_sensor_sections(run: RunFolder) -> Iterator[Section]:
    """Each sensor that is out of order at the end, and for how many agents."""
    if (failed := _failed(run)).is_empty():
        return
    table = failed.group_by("sensor").agg(pl.len().alias("agents who lost it"))
    table = table.sort("agents who lost it", "sensor", descending=[True, False])
    text = (
        f"A sensor reads one feature of an object. At the end, "
        f"{counted(failed['agent'].n_unique(), 'agent')} had failed sensors. "
        "These had failed in at least one agent: "
        f"{listing(table['sensor'].to_list(), 20)}."
    )
    yield Section("Failed sensors", text, table)


def concept_sections(run: RunFolder) -> Iterator[Section]:
    """One agent's main words: where sensors have failed, of an agent who lost some."""
    agent, failed = first_agent(run), _failed(run)
    knowing = run.table("concepts", columns=["agent"])["agent"].unique()
    if (hit := failed.filter(pl.col("agent").is_in(knowing.implode()))).height:
        agent = hit["agent"][0]
    lost = failed.filter(agent=agent)["sensor"]
    concepts = described(run, agent, favourites(run, agent).head(MAX_WORDS))
    broken = pl.col("sensor").is_in(lost.implode())
    text = pl.when(broken).then(pl.col("text") + " (FAILED)").otherwise("text")
    # A failed sensor is never among those that are left out.
    shown = (pl.int_range(pl.len()) < MAX_SENSORS) | broken
    more = pl.when(~shown.all()).then(pl.format("and {} more", (~shown).sum()))
    table = concepts.group_by(word="form", maintain_order=True).agg(
        pl.col("score").first().cast(pl.Float64).round(2),
        concept=pl.concat_str(
            text.filter(shown).str.join("; "), more, separator="; ", ignore_nulls=True
        ),
        **{"used for": pl.col("used_for").first()},
    )
    about = (
        f"The main words of the agent “{concepts['agent'][0]}”. A word's concept is the readings "
        "that the agent expects of its sensors, the most important first, as mean ± spread in the "
        "data's own units. Its score, from 0 to 1, rises with each success."
    )
    if table["used for"].count():
        about += " “Used for” is what the agent said it of in the test."
    else:
        table = table.drop("used for")
    if len(lost):
        about += (
            f" This agent has lost {listing(lost.to_list(), 20)}. A concept keeps what it learnt "
            "through such a sensor, which is marked FAILED, but can no longer use it."
        )
    yield Section("Concepts", about, table)


def _failed(run: RunFolder) -> pl.DataFrame:
    """The `agent`, by id, and the `sensor` of each failure that lasts to the end."""
    if not run.has("unsensed"):
        return pl.DataFrame(schema={"agent": pl.Int32, "sensor": pl.String})
    failed = run.table("unsensed").filter("failed")
    return failed.select("agent", run.table("sensors")["sensor"].gather(failed["channel"]))
