"""The grounded game in plain NumPy and double precision, written from the paper.

It shares no code with the compiled learner. A scene is entities by channels, with infinity for a
missing value; `readable` marks the channels that the agent senses.
"""

from itertools import combinations

import numpy as np

NO_WORD, UNKNOWN, UNDECIDED = -1, -1, -2
SUCCESS, MISUNDERSTOOD, UNKNOWN_WORD, WORDLESS = range(4)


def power(similarities, topic):
    """Discriminative power: the topic's similarity less that of the closest other entity."""
    others = np.delete(similarities, topic, axis=-1)
    return similarities[..., topic] - others.max(axis=-1, initial=0)


def normalised(weights):
    total = weights.sum(axis=-1, keepdims=True)
    return weights / np.where(total > 0, total, 1)


class Agent:
    """One row per word. `rules` has the attributes of `Grounded`."""

    def __init__(self, rules, categories):
        self.rules, self.categories = rules, np.array(categories)
        self.word, self.score = np.zeros(0, int), np.zeros(0)
        self.mean, self.m2, self.n, self.position = np.zeros((4, 0, len(categories)))
        self.counts = np.zeros((0, len(categories), max(categories)))

    def row(self, word):
        rows = np.flatnonzero(self.word == word)
        return rows[0] if len(rows) else None

    def weights(self, rows, readable):
        x = self.position[rows] * self.rules.sigmoid_slope
        weights = np.where(np.abs(x) > 17.5, x > 0, 1 / (1 + np.exp(-np.clip(x, -18, 18))))
        return weights * (self.n[rows] > 0) * readable

    def sd(self, rows):
        return np.sqrt(np.where(self.n[rows] > 0, self.m2[rows], 1) / np.maximum(self.n[rows], 1))

    def shares(self, rows, channel):
        counts = self.counts[rows, channel, : self.categories[channel]] + 1
        return counts / counts.sum(axis=-1, keepdims=True)

    def channel_similarities(self, rows, scene):
        """Words by channels by entities."""
        z = (scene.T - self.mean[rows][:, :, None]) / self.sd(rows)[:, :, None]
        similarities = np.exp(-np.abs(z))
        for channel in np.flatnonzero(self.categories):
            there = np.isfinite(scene[:, channel])
            codes = np.where(there, scene[:, channel], 0).astype(int)
            similarities[:, channel] = self.shares(rows, channel)[:, codes] * there
        return similarities

    def similarities(self, rows, scene, readable):
        """Equation 1: words by entities."""
        weights = normalised(self.weights(rows, readable))
        return (weights[:, :, None] * self.channel_similarities(rows, scene)).sum(axis=1)

    def concept_similarities(self, row, rows, readable):
        """Equation 2: one word against several."""
        sd, sds = self.sd(row), self.sd(rows)
        variance = sd**2 + sds**2
        distance = (self.mean[row] - self.mean[rows]) ** 2
        affinity = np.sqrt(2 * sd * sds / variance) * np.exp(-distance / (4 * variance))
        for channel in np.flatnonzero(self.categories):
            products = self.shares(row, channel) * self.shares(rows, channel)
            affinity[:, channel] = np.sqrt(products).sum(axis=-1)
        hellinger = np.sqrt(np.maximum(1 - affinity, 0))
        hellinger[(self.n[row] == 0) | (self.n[rows] == 0)] = 1
        a, b = normalised(self.weights(row, readable)), normalised(self.weights(rows, readable))
        weighted = a.any(axis=-1) & b.any(axis=-1)
        return weighted * ((1 - hellinger) * (1 - np.abs(a - b)) * (a + b) / 2).sum(axis=-1)

    def candidates(self, scene, readable, topic):
        """Rows and their merit: live words by adequacy, or else dormant ones by power."""
        for live in (True, False):
            rows = np.flatnonzero((self.score > 0) == live)
            powers = power(self.similarities(rows, scene, readable), topic)
            if (powers > 0).any():
                break
        merit = powers * self.score[rows] if live else powers
        return rows[powers > 0], merit[powers > 0]

    def speak(self, scene, readable, topic, new_word=None):
        """Return the word and the candidates. The agent invents only if given a `new_word`."""
        rows, merit = self.candidates(scene, readable, topic)
        if len(rows):
            return self.word[rows][merit == merit.max()].min(), rows
        if new_word is None:
            return NO_WORD, rows
        before = dict(vars(self))
        self.add(new_word, scene, readable, topic)
        if power(self.similarities([-1], scene, readable), topic)[0] > 0:
            return new_word, rows
        vars(self).update(before)
        return NO_WORD, rows

    def interpret(self, scene, readable, word):
        row = self.row(word)
        if row is None or not self.weights(row, readable).any():
            return UNKNOWN
        similarities = self.similarities([row], scene, readable)[0]
        best = np.flatnonzero(similarities == similarities.max())
        return best[0] if len(best) == 1 else UNDECIDED

    def add(self, word, scene, readable, topic):
        for name in ("word", "score", "mean", "m2", "n", "position", "counts"):
            old = getattr(self, name)
            setattr(self, name, np.concatenate([old, np.zeros((1, *old.shape[1:]), old.dtype)]))
        self.word[-1], self.score[-1] = word, self.rules.initial_score
        self.observe(-1, scene[topic], readable)

    def observe(self, row, entity, readable):
        rules, seen = self.rules, readable & np.isfinite(entity)
        fresh = seen & (self.n[row] == 0)
        odds = rules.initial_weight / (1 - rules.initial_weight)
        self.m2[row, fresh] = rules.initial_sd**2
        self.position[row, fresh] = np.log(odds) / rules.sigmoid_slope
        seen = seen if rules.update_distributions else fresh
        self.n[row, seen] += 1
        numbers = seen & (self.categories == 0)
        delta = entity[numbers] - self.mean[row, numbers]
        self.mean[row, numbers] += delta / self.n[row, numbers]
        self.m2[row, numbers] += delta * (entity[numbers] - self.mean[row, numbers])
        kinds = seen & (self.categories > 0)
        self.counts[row, kinds, entity[kinds].astype(int)] += 1

    def supersets(self, row, scene, readable, topic):
        """Every superset of the discriminating channels, smallest first, with its power."""
        similarities = self.channel_similarities([row], scene)[0]
        weights = self.weights(row, readable & np.isfinite(scene[topic]))
        core = readable & (power(similarities, topic) > 0)
        heaviest_first = np.argsort(-weights.astype(np.float32), kind="stable")
        optional = [channel for channel in heaviest_first if weights[channel] and not core[channel]]
        for size in range(0 if core.any() else 1, len(optional) + 1):
            for extra in combinations(optional, size):
                subset = core.copy()
                subset[list(extra)] = True
                weighted = normalised(weights * subset)[:, None] * similarities
                yield subset, power(weighted.sum(axis=0), topic)

    def rewarded(self, row, scene, readable, topic):
        chosen = readable & (power(self.channel_similarities([row], scene)[0], topic) > 0)
        if self.rules.rewarded_channels == "best-superset":
            best = -np.inf
            for subset, strength in self.supersets(row, scene, readable, topic):
                if strength > best + 1e-12:
                    chosen, best = subset, strength
        return chosen if chosen.any() else readable & np.isfinite(scene[topic])

    def shift(self, row, scene, readable, topic):
        self.observe(row, scene[topic], readable)
        rewarded = self.rewarded(row, scene, readable, topic)
        if self.rules.update_weights and rewarded.any():
            steps = np.where(rewarded, self.rules.weight_reward, self.rules.weight_punishment)
            self.position[row] += steps * readable * (self.n[row] > 0)

    def rescore(self, rows, change):
        score = np.minimum(self.score[rows] + change, 1)
        self.score[rows] = np.where(score < 1e-9, 0, score)

    def align(self, scene, readable, topic, word, outcome, speaking, candidates):
        rules, row = self.rules, self.row(word)
        if outcome == SUCCESS:
            self.rescore(row, rules.score_reward * rules.reward)
            self.shift(row, scene, readable, topic)
            others = candidates[candidates != row]
            alike = self.concept_similarities(row, others, readable)
            self.rescore(others, rules.score_inhibition * rules.inhibit * alike)
        elif speaking or outcome == MISUNDERSTOOD:
            self.rescore(row, rules.score_punishment * rules.punish)
            if not speaking:
                self.shift(row, scene, readable, topic)
        elif rules.adopt and (readable & np.isfinite(scene[topic])).any():
            if row is None:
                self.add(word, scene, readable, topic)
            else:
                for array in (self.mean, self.m2, self.n, self.position, self.counts):
                    array[row] = 0
                self.observe(row, scene[topic], readable)


def play(speaker, listener, scene, readable, topic, new_word):
    """Play one game, and return its word, outcome and coherence."""
    word, candidates = speaker.speak(scene, readable, topic, new_word)
    if word == NO_WORD:
        return word, WORDLESS, False
    pointing = listener.interpret(scene, readable, word)
    outcome = {topic: SUCCESS, UNKNOWN: UNKNOWN_WORD}.get(pointing, MISUNDERSTOOD)
    speaker.align(scene, readable, topic, word, outcome, True, candidates)
    own_word, candidates = listener.speak(scene, readable, topic)
    listener.align(scene, readable, topic, word, outcome, False, candidates)
    return word, outcome, own_word == word
