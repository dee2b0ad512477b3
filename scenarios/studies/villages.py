"""Three villages develop apart, the roads open, and two of them are struck. Who pays?"""

from pathlib import Path

import polars as pl
from matplotlib.figure import Figure

from scenarios.studies import Options, draw_shares, main
from sim import (
    AddTravellers,
    Classes,
    Intelligibility,
    Record,
    Scenario,
    SensorFailure,
    Shapes,
    SwitchWorld,
    When,
    Who,
)
from sim.analysis import colour, legend, new_chart, percent_axis
from topology import Communities, Travel

WORLDS = {"hill": Shapes(cogent="A"), "coast": Shapes(cogent="B"), "plain": Shapes(seed=1)}
TRAVELLERS = "events.0.count"


def study(out: Path, options: Options) -> Figure:
    """Play the sweeps into `out`, and save their tables and one word's drift beside it."""
    unit = (options.games or 200_000) // 20
    apart = Scenario(
        topology=Communities(names=tuple(WORLDS), agents=(8, 6, 4), travellers=0),
        community_worlds=WORLDS,
        games=5 * unit,
        window=unit // 2,
        test_games=0,
    )
    burn_in = options.sweep(apart, out / "apart", seeds=6)

    hill, coast = Who(community="hill"), Who(community="coast")
    calm = [
        AddTravellers(name="roads open", at_game="fork", travel=Travel(stay=100)),
        Record(at_game="fork", every=unit, knowledge=True),
        Intelligibility(at_game=8 * unit, who=Who(role="both"), world=WORLDS["plain"]),
    ]
    fluent = When(metric="success", above=0.93, window=unit // 2, who=hill)
    shocks = [
        SensorFailure(name="failure", at_game=8 * unit, when=fluent, sensors=10, who=hill),
        SwitchWorld(name="switch", at_game=15 * unit, world=Classes(), who=coast),
    ]
    results = options.sweep(
        apart.changed({"games": 20 * unit}),
        out / "roads",
        seeds=6,
        start_from=burn_in,
        conditions={"control": {"events": calm}, "struck": {"events": calm + shocks}},
        vary={TRAVELLERS: [0, 1, 4]},
    )
    struck = results.where(condition="struck")

    for name in {"failure", "switch"} & set(struck.events()["name"]):
        results.recovery(by="community", event=name).write_csv(out.parent / f"{name}.csv")
    struck.intelligibility(by="community").write_csv(out.parent / "intelligibility.csv")

    example = struck.where({TRAVELLERS: 4}).one(seed=1)
    word = example.words().sort("uses")["form"][-1]
    example.plot_drift(word).savefig(out.parent / "drift.png", dpi=100)

    curves = struck.mean_curves(by="community").filter(metric="success")
    words = results.means("share", frame=struck.word_origins(), by=["community", "origin"])
    figure, panels = new_chart(curves, 2, len(WORLDS), size=(9, 5.6), sharey="row")
    for village, upper, lower in zip(WORLDS, panels, panels[len(WORLDS) :], strict=False):
        lines = curves.filter(community=village)
        lines = lines.with_columns(line=pl.format("travellers: {}", TRAVELLERS))
        draw_shares(upper, lines, f"success: {village}", by="line")
        for index, origin in enumerate([*WORLDS, "travellers"]):
            shares = words.filter(community=village, origin=origin).sort(TRAVELLERS)
            line = shares[TRAVELLERS], shares["mean"]
            lower.plot(*line, "o-", color=colour(3 + index), label=origin)
        lower.set(
            xlabel="travellers", ylabel=f"words said in {village}, by origin", xticks=[0, 1, 4]
        )
        percent_axis(lower.yaxis)
    legend(panels[2])
    legend(panels[5])
    return figure


if __name__ == "__main__":
    main(study, __file__)
