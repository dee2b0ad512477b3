"""The methods of `Results` that describe words, dialects and languages."""

from collections.abc import Mapping

import polars as pl

from sim.analysis.comparing.intervals import Names, listed
from sim.analysis.language import (
    compositionality,
    concepts,
    dialects,
    languages,
    meanings,
    travellers,
    words,
)
from sim.analysis.language.dialects import Metric, Unit
from sim.analysis.language.zeros import with_word_numbers, with_zeros
from sim.analysis.reading.run_folder import Count
from sim.analysis.reading.selection import Selection


class LanguageMethods:
    """What agents know, what their words are used for, and who understands whom."""

    _runs: Selection

    def lexicons(self, game: Count = None) -> pl.DataFrame:
        """The words that each agent knows.

        Args:
            game: The game of a `Record(knowledge=True)`. By default, the end.

        >>> results.lexicons().group_by("agent").len()
        """
        return self._runs.gather(lambda run: concepts.lexicons(run, game))

    def concepts(self, game: Count = None) -> pl.DataFrame:
        """What each agent's words mean, sensor by sensor, in the data's own units.

        Args:
            game: The game of a `Record(knowledge=True)`. By default, the end.

        >>> results.concepts().select("agent", "form", "weight", "text")
        """
        return self._runs.gather(lambda run: concepts.concepts(run, game=game))

    def words(self) -> pl.DataFrame:
        """Each word's life: who coined it and when, how far it spread, and when it died.

        A word that was given, or that several agents came up with, has no coiner.

        >>> results.words().sort("uses").tail()
        """
        return self._runs.gather(words.lives)

    def word_shares(self, about: Mapping[str, object] | None = None) -> pl.DataFrame:
        """Each word's share of speech, in spans that end at `game`, with 0 where it was not said.

        Args:
            about: Count only the games whose topic has these labels.

        >>> results.word_shares(about={"shape": "sphere"})
        """
        said, name = self._runs.gather(lambda run: words.said(run, about)), self._runs.columns
        shares = with_word_numbers(with_zeros(said, [*name, "game"], ["form"]), name)
        return shares.sort(pl.struct(*name, "game").rle_id(), "word", maintain_order=True)

    def word_origins(self, window: Count = None, *, every: Count = None) -> pl.DataFrame:
        """The share of each community's speech that was coined in each `origin` community.

        `origin` is null for words that came from no one community, as a preset for all does.

        Args:
            window: How many of the last games to count. By default the scenario's `window`.
            every: Count the whole run instead, in spans of this many games.

        >>> results.word_origins(every=10_000)
        """
        origins = self._runs.gather(lambda run: words.origins(run, window, every))
        return with_zeros(origins, [*self._runs.columns, "game", "community"], ["origin"])

    def uses(
        self, labels: Names, *, agent: object = None, evaluation: str | None = None
    ) -> pl.DataFrame:
        """How each word's topics divide over the values of the world's labels, commonest first.

        Args:
            labels: The labels, such as "shape".
            agent: Count only what the agent with this label said.
            evaluation: Count the games of this evaluation, such as "test", and not training.

        >>> results.uses(["shape", "size"], evaluation="test")
        """
        uses = self._runs.gather(lambda run: meanings.uses(run, listed(labels), agent, evaluation))
        word = [*self._runs.columns, "word", "form"]
        uses = with_zeros(uses, word, uses.drop(*word, "uses", "share").columns)
        return uses.sort(pl.struct(word).rle_id(), -pl.col("uses"), maintain_order=True)

    def meanings(self, *, agent: object = None, evaluation: str | None = None) -> pl.DataFrame:
        """The labels that best describe each word's topics, as in "73% small spheres".

        They are null for a word whose topics chance could explain.

        Args:
            agent, evaluation: As for `uses`.

        >>> results.meanings(evaluation="test").select("form", "text")
        """
        return self._runs.gather(lambda run: meanings.meanings(run, agent, evaluation))

    def intelligibility(self, by: Unit = "agent") -> pl.DataFrame:
        """How well each speaker is understood by each listener, at each `Intelligibility` event.

        Args:
            by: "agent", or "community" to pool the pairs of each two communities.

        >>> results.intelligibility(by="community")
        """
        return dialects.over_moments(self._runs, lambda at: dialects.intelligibility(at, by))

    def intelligibility_by_distance(self) -> pl.DataFrame:
        """Intelligibility by the fewest edges between two agents; null where no path joins them.

        >>> results.intelligibility_by_distance().select("game", "distance", "success")
        """
        return dialects.over_moments(self._runs, dialects.by_distance)

    def dialects(self, metric: Metric = "success", threshold: float | None = None) -> pl.DataFrame:
        """Each sampled agent's dialect, at each `Intelligibility` event.

        A population is divided only where its games support that beyond noise.

        Args:
            metric: "success" groups those who understand each other, and "coherence" those who
                say the same words.
            threshold: Groups that reach this rate between them are one dialect. By default it is
                halfway from chance to 1. If you give one, each dialect must also reach it.

        >>> results.dialects().group_by("game", "dialect").len()
        """
        return dialects.gathered(
            self._runs, lambda made: dialects.dialects(dialects.clustered(made, metric, threshold))
        )

    def dialect_agreement(
        self, metric: Metric = "success", threshold: float | None = None
    ) -> pl.DataFrame:
        """The number of dialects, and how well they match the graph's communities.

        Args:
            metric, threshold: As for `dialects`.

        >>> results.dialect_agreement().select("game", "dialects", "adjusted_rand")
        """
        return dialects.gathered(
            self._runs,
            lambda made: dialects.agreement(dialects.clustered(made, metric, threshold), metric),
        )

    def languages(self, evaluation: str = "test") -> pl.DataFrame:
        """How often each speaker says each word of each class.

        Args:
            evaluation: The name of the evaluation whose games are counted.

        >>> results.languages().select("speaker", "class", "form", "share")
        """
        said = self._runs.gather(lambda run: languages.languages(run, evaluation))
        language = [*self._runs.columns, "speaker", "traveller", "community"]
        # A speaker who never spoke of a class has no shares in it.
        share = pl.when(pl.sum("uses").over(*language, "class") > 0).then("share")
        table = with_word_numbers(with_zeros(said, language, ["class", "form"]), self._runs.columns)
        return table.with_columns(share, pl.col("probability").fill_null(0))

    def divergences(self, evaluation: str = "test") -> pl.DataFrame:
        """The divergences within and between communities, of locals and of travellers.

        Args:
            evaluation: The name of the evaluation whose games are counted.

        >>> results.divergences().select("intra_local", "inter_local")
        """
        return self._runs.gather(lambda run: languages.divergence_metrics(run, evaluation))

    def divergence_matrix(self, evaluation: str = "test") -> pl.DataFrame:
        """The divergence between every two languages.

        Args:
            evaluation: The name of the evaluation whose games are counted.

        >>> results.divergence_matrix().select("speaker", "other_speaker", "divergence")
        """
        return self._runs.gather(lambda run: languages.divergence_matrix(run, evaluation))

    def traveller_closeness(self, evaluation: str = "test") -> pl.DataFrame:
        """How near a traveller's speech in each `community` is to that of each `other_community`.

        `closeness` is the chance that it and a local say the same word of the same topic, and
        `baseline` is that chance for two locals. `word_overlap` compares their words whatever the
        topic, so it also serves communities with different worlds. The divergences need labels.

        Args:
            evaluation: The name of the evaluation whose games are counted.

        >>> results.traveller_closeness().filter("local")
        """
        return self._runs.gather(lambda run: travellers.traveller_closeness(run, evaluation))

    def class_success(self, evaluation: str = "test") -> pl.DataFrame:
        """Each agent's success with each class of topic, as speaker and as listener.

        Args:
            evaluation: The name of the evaluation whose games are counted.

        >>> results.class_success().filter(side="speaker")
        """
        return self._runs.gather(lambda run: languages.class_success(run, evaluation))

    def class_curves(self, window: Count = None) -> pl.DataFrame:
        """Each agent's success with each class of topic, during training.

        Args:
            window: Games in each span. By default the run is cut into 50.

        >>> results.class_curves(window=5_000)
        """
        return self._runs.gather(lambda run: languages.class_curves(run, window))

    def compositionality(
        self, labels: Names | None = None, *, evaluation: str | None = None, window: Count = None
    ) -> pl.DataFrame:
        """Each speaker's `topsim`, `posdis` and `bosdis`, in each evaluation or during training.

        Read each against its `*_chance`, which is far above 0 where there are few objects.

        Args:
            labels: The labels that make up an object. By default, all of the world's.
            evaluation: Measure only the evaluations of this name, such as "test".
            window: Measure the training games instead, in spans of this many.

        >>> results.compositionality(window=50_000).select("game", "speaker", "topsim")
        """
        return self._runs.gather(
            lambda run: compositionality.compositionality(run, labels, evaluation, window)
        )

    def messages(
        self, labels: Names | None = None, *, evaluation: str | None = None, window: Count = None
    ) -> pl.DataFrame:
        """Each speaker's commonest message for each object, and that message's `share`.

        Args:
            labels, evaluation, window: As for `compositionality`.

        >>> results.messages(evaluation="test").select("speaker", "form", "tokens", "share")
        """
        return self._runs.gather(
            lambda run: compositionality.messages(run, labels, evaluation, window)
        )
