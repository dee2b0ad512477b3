"""A large and a small community develop apart and then meet. Whose words win?"""

from pathlib import Path

import polars as pl
from matplotlib.figure import Figure

from scenarios.studies import Options, draw_shares, main
from sim import Intelligibility, Scenario, Split
from sim.analysis import legend, means, new_chart
from topology import Blocks


def study(out: Path, options: Options) -> Figure:
    """Play the sweep into `out`, and draw intelligibility and the origin of the words spoken."""
    games = options.games or 300_000
    scenario = Scenario(
        topology=Blocks(agents=(12, 6), p_in=1, p_out=1),
        events=[
            Split(at_game=0, until_game=games // 2),
            Intelligibility(every=games // 20, games_per_pair=10),
        ],
        games=games,
        test_games=0,
    )
    results = options.sweep(scenario, out, seeds=8)

    inside = pl.col("speaker") == pl.col("listener")
    pairs = pl.when(inside).then(pl.lit("within communities")).otherwise(pl.lit("between them"))
    understood = results.intelligibility(by="community").group_by("seed", "game", line=pairs)
    size = pl.col("community").replace({"0": "said by the 12", "1": "said by the 6"})
    origins = results.word_origins(every=games // 20).group_by("seed", "game", line=size)
    frames = [
        means(understood.agg(pl.mean("success")), "success", ["line", "game"]),
        means(origins.agg(pl.col("share").filter(origin="0").sum()), "share", ["line", "game"]),
    ]
    figure, panels = new_chart(pl.concat(frames).sort("line", "game"), columns=2, size=(8, 3.2))
    titles = ["intelligibility", "words that the 12 coined"]
    for axes, frame, title in zip(panels, frames, titles, strict=True):
        draw_shares(axes, frame.sort("line"), title, by="line")
        axes.axvline(games // 2, color="grey", linestyle=":")
        legend(axes)
    return figure


if __name__ == "__main__":
    main(study, __file__)
