"""People's name games, beside the rule that fits their answers best."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl
from matplotlib.figure import Figure

from learning import Learner, NameGame
from scenarios.reproductions import Estimate, Options, Reproduction
from sim import Commit, InputError, Scenario, Who, argument, dataset, fit, import_games, pairing
from sim.analysis import Results, colour, legend, new_chart, percent_axis

COLUMNS: dict[str, Any] = {
    "speaker": "Agent_A_id",
    "listener": "Agent_B_id",
    "word": "Agent_A_output",
    "reply": "Agent_B_output",
    "group": "ExpID",
    "scripted": ["Agent_A_isconfed", "Agent_B_isconfed"],
}
RULES = {choice: NameGame(choice=choice) for choice in ("sample", "threshold", "commonest")}
MEMORIES = [1, 2, 3, 4, 6, 8, 12, 16, 24]
SEEDS = 40
PARTS = ("fit", "mixing", "tipping")


def reproduce(out: Path, options: Options) -> Reproduction:
    if options.games:
        raise InputError(
            f"Each group plays as many games as its people did. Leave out {argument('games')}."
        )
    options.wanted(PARTS)  # Refuses an unknown part before the work starts.
    with TemporaryDirectory() as scratch:
        people = import_games(
            dataset("name-games"), scratch, missing=["na"], report=False, **COLUMNS
        )
        groups = dict(zip(people.table()["condition"], people.runs(), strict=True))
        tested = {name: run for name, run in groups.items() if run.agents()["scripted"].any()}
        free = {name: run for name, run in groups.items() if name not in tested}
        fitted = fit(RULES, people.where(condition=list(free)), vary={"memory": MEMORIES})
        rule = fitted.best.with_settings({"stop_at_consensus": False})
        settings = ", ".join(f"{key} = {getattr(rule, key)}" for key in ("choice", "memory"))
        text = (
            "The people are those of Centola and Baronchelli (2015) and of Centola, Becker, "
            "Brackbill and Baronchelli (2018). The rule is the name game that fits the answers of "
            f"2015 best: {settings}. It plays on each group's own pairing, without lapses or "
            "missing answers, and its agents begin with invented names."
        )
        mixing, tipping = partial(_mixing, rule, free), partial(_tipping, rule, tested)
        parts = dict(zip(PARTS, (partial(_fit, fitted.table), mixing, tipping), strict=True))
        found = Reproduction(out, options).play(parts)
    return found.publish("Conventions: people beside a rule", text)


def _fit(table: pl.DataFrame, found: Reproduction) -> None:
    """Whether the best rule predicts single answers better than the baseline does."""
    best = table.filter(pl.col("learner").is_in(list(RULES))).row(0, named=True)
    repeated = table.filter(~pl.col("learner").is_in(list(RULES)))["predicted"].item()
    gain = Estimate(best["gain"], best["gain_low"], best["gain_high"])
    found.claim(
        "The rule predicts an answer better than the player's own last answer does",
        f"held-out log-likelihood {gain:+.2f} per answer; "
        f"{best['predicted']:,.0f} answers predicted, against {repeated:,.0f}",
        gain.has_sign(1),
    )
    shown = table.select("learner", "learner.memory", "lapse", "predicted", "held_out", "^gap.*$")
    text = (
        "Each rule with its best memory. The held-out figure is the log-likelihood of an answer, "
        "and the gap is how far that lies below the first row's."
    )
    found.show("Fit", text, shown)


def _mixing(rule: Learner, groups: dict[str, Results], found: Reproduction) -> None:
    """The leading name's share in groups with few partners, and in mixed ones."""
    scenario = Scenario(learner=rule, test_games=0)
    conditions = {name: _like(run) for name, run in groups.items()}
    played = found.sweep("mixing", scenario, seeds=SEEDS, conditions=conditions)
    rows = []
    for name, run in groups.items():
        shares = [_leading(one) for one in played.where(condition=name).runs()]
        kind = "local" if run.summary["graph"]["degree"] <= 4 else "mixed"
        about = {"group": name, "kind": kind, "players": run.summary["agents"]}
        rows.append(about | _beside(_leading(run), shares))
    table = pl.DataFrame(rows).sort("kind", "players", "group")
    for kind, end in ("local", "no name has a majority"), ("mixed", "one name has a majority"):
        own = table.filter(kind=kind)
        agree = all((share > 0.5) == (kind == "mixed") for share in (*own["people"], *own["rule"]))
        seen = f"people {_span(own['people'])}, the rule {_span(own['rule'])}"
        found.claim(f"In {kind} groups {end}, for people and rule", seen, agree)
        _within(found, own, f"{kind} groups")
    labels = [f"{kind}\n{players}" for kind, players in table.select("kind", "players").rows()]
    figure = _draw(table, labels, "Group, and its players", "Share of the leading name")
    text = (
        "The commonest name's share of the answers in the last two games per player. In a local "
        "group, a player has at most four partners. The rule has its mean, and the range of nine "
        "runs in ten."
    )
    found.show("Local and mixed groups", text, table, figure)


def _tipping(rule: Learner, groups: dict[str, Results], found: Reproduction) -> None:
    """Whether the scripted players' name wins, if they start when they did among people."""
    conditions, scripts = {}, {}
    for name, run in groups.items():
        labels, answers = run.agents().filter("scripted")["label"].to_list(), _answers(run)
        scripted = pl.col("player").is_in(labels)
        word = _last(run).filter(scripted)["name"].mode().item()
        first = answers.filter(scripted, name=word)["game"].min()
        share = answers.filter(pl.col("game") >= first).select(scripted.mean()).item()
        commit = Commit(at_game=first, who=Who(labels=labels), word=word)
        conditions[name], scripts[name] = _like(run) | {"events": [commit]}, (share, labels, word)
    scenario = Scenario(learner=rule.with_settings({"preset": "old name"}), test_games=0)
    played = found.sweep("tipping", scenario, seeds=SEEDS, conditions=conditions)
    rows = []
    for name, (share, labels, word) in scripts.items():
        runs = groups[name], *played.where(condition=name).runs()
        others = (_last(run).filter(~pl.col("player").is_in(labels)) for run in runs)
        people, *shares = (own.select((pl.col("name") == word).mean()).item() for own in others)
        tipped = sum(one >= 0.5 for one in shares) / len(shares)
        rows.append({"group": name, "scripted": share, **_beside(people, shares), "tipped": tipped})
    table = pl.DataFrame(rows).sort("scripted")
    for changed, did in (False, "kept"), (True, "changed"):
        own = table.filter((pl.col("people") >= 0.5) == changed)
        seen = (
            f"with {_span(own['scripted'])} scripted, the rule changes it in "
            f"{_span(own['tipped'])} of its runs"
        )
        agree = ((own["tipped"] > 0.5) == changed).all()
        found.claim(f"Where people {did} their name, most runs of the rule did too", seen, agree)
        _within(found, own, f"groups that {did} their name")
    labels = [f"{share:.0%}" for share in table["scripted"]]
    figure = _draw(table, labels, "Group, by its scripted share", "Share of the scripted name")
    text = (
        "The scripted players' name, as a share of the others' answers in the last two games per "
        "player. A group has tipped if that is a half or more. The scripted share is that of all "
        "answers since the name was first said. Until then, the rule's agents all hold one other "
        "name."
    )
    found.show("The tipping point", text, table, figure)


def _like(run: Results) -> dict[str, Any]:
    """The settings that give a scenario the games of a recorded group."""
    return {"topology": pairing(run), "games": run.summary["games"]}


def _answers(run: Results) -> pl.DataFrame:
    """Both players' answers in each game, without the missing ones."""
    games, sides = run.games(labels=True), {"speaker": "form", "listener": "reply_form"}
    both = (games.select("game", player=player, name=form) for player, form in sides.items())
    return pl.concat(both).drop_nulls().collect()


def _last(run: Results) -> pl.DataFrame:
    """The answers of the last two games per player."""
    return _answers(run).filter(pl.col("game") >= run.summary["games"] - 2 * run.summary["agents"])


def _leading(run: Results) -> float:
    return float(_last(run).select(pl.col("name").unique_counts().max() / pl.len()).item())


def _beside(people: float, shares: list[float]) -> dict[str, Any]:
    runs = pl.Series(shares)
    ends = {"low": runs.quantile(0.05), "high": runs.quantile(0.95)}
    return {"people": people, "rule": runs.mean()} | ends


def _span(shares: pl.Series) -> str:
    return " to ".join(dict.fromkeys([f"{min(shares):.0%}", f"{max(shares):.0%}"]))


def _within(found: Reproduction, table: pl.DataFrame, groups: str) -> None:
    """Whether people end as the rule's runs do. One group may lie outside by chance."""
    above = table.filter(pl.col("people") > pl.col("high")).height
    below = table.filter(pl.col("people") < pl.col("low")).height
    seen = f"of {table.height} groups, {above} lie above that range and {below} below"
    claim = f"In {groups}, people end within the range of the rule's runs"
    found.claim(claim, seen, above + below <= 1)


def _draw(table: pl.DataFrame, labels: list[str], xlabel: str, ylabel: str) -> Figure:
    figure, (axes,) = new_chart(table, size=(6.8, 3.4))
    places = range(table.height)
    axes.vlines(places, table["low"], table["high"], colour(0), lw=7, alpha=0.3)
    axes.plot(places, table["rule"], "o", color=colour(0), label="rule")
    axes.plot(places, table["people"], "x", color=colour(1), ms=8, mew=2, label="people")
    axes.set_xticks(places, labels)
    axes.set(xlabel=xlabel, ylabel=ylabel, ylim=(-0.04, 1.04))
    percent_axis(axes.yaxis)
    legend(figure)
    return figure
