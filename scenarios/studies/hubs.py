"""Does it matter to a young convention whether the hubs leave, or as many agents at random?"""

from pathlib import Path

from matplotlib.figure import Figure

from learning import Naming
from scenarios.studies import Options, main
from sim import RemoveAgents, Scenario, Who
from topology import ScaleFree


def study(out: Path, options: Options) -> Figure:
    """Play the sweep into `out`, and draw success and the number of words."""
    games = options.games or 150_000
    scenario = Scenario(
        topology=ScaleFree(agents=500, neighbours=4),
        learner=Naming(stop_at_consensus=False),
        games=games,
        test_games=0,
        keep_log=False,
    )

    def removal(best_connected: bool) -> dict[str, list[RemoveAgents]]:
        who = Who(fraction=0.15, best_connected=best_connected)
        return {"events": [RemoveAgents(at_game=games // 30, who=who)]}

    conditions = {"nobody leaves": {}, "15% at random": removal(False), "15% hubs": removal(True)}
    results = options.sweep(scenario, out, seeds=20, conditions=conditions)
    return results.plot(metrics=["success", "distinct_words"], x="game")


if __name__ == "__main__":
    main(study, __file__)
