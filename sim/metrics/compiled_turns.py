"""Turns without sorting, for long runs. Importing this starts numba, which short ones spare."""

from typing import Any

import numpy as np
from numba import types
from numpy.typing import NDArray

from sim.core.arrays import Integers
from sim.core.compiling import loop
from sim.metrics.speaker_turns import Spans, Turns

SLOTS = 2**15
"""Of the table of open spans, which should stay in the processor's cache."""
IDS = types.Array(types.int32, 1, "C", readonly=True)


class CompiledTurns(Turns):
    """As `Turns`, in a tenth of the time, and with longer spans where words alternate."""

    def __init__(
        self, speakers: NDArray[Any], words: NDArray[Any], before: Integers, window: int
    ) -> None:
        self._before, self._speakers = before, np.ascontiguousarray(speakers, np.int32)
        table = np.zeros(
            (len(before), 1 << max(SLOTS // len(before), 4).bit_length() - 1), np.int32
        )
        turns, spans = before.copy(), np.empty((len(words) + 1, 4), np.int64)
        count = _find_spans(
            self._speakers, np.ascontiguousarray(words, np.int32), window, turns, table, spans
        )
        speaker, word, first, last = spans[1:count].T
        self.spans = Spans(speaker.astype(np.int32), word.astype(np.int32), first, last)
        self.spoken = turns - before

    def _by_speaker(self) -> NDArray[Any]:
        order = np.empty(len(self._speakers), np.int32)
        _counting_sort(self._speakers, np.cumsum(self.spoken) - self.spoken, order)
        return order


@loop(IDS, IDS, types.int64, types.int64[::1], types.int32[:, ::1], types.int64[:, ::1])
def _find_spans(
    speakers: NDArray[np.int32],
    words: NDArray[np.int32],
    window: int,
    turns: Integers,
    table: NDArray[np.int32],
    spans: Integers,
) -> int:
    """Fill `spans` from row 1 on, count the `turns`, and return the first unused row.

    `table` has a few slots for each agent, which point to its latest spans. Two words that share
    a slot only make more and shorter spans. Unsigned indices spare a test for negative ones.
    """
    spans[0, 1], count, mask = -(2**62), 1, table.shape[1] - 1
    for row in range(len(speakers)):
        speaker, word = np.uint32(speakers[row]), words[row]
        turn = turns[speaker] + 1
        turns[speaker] = turn
        slot = np.uint32((word * 0x9E3779B1 >> 19) & mask)
        span = np.uint32(table[speaker, slot])
        if spans[span, 1] == word and turn - spans[span, 3] <= window:
            spans[span, 3] = turn
        else:
            spans[count, 0], spans[count, 1] = speaker, word
            spans[count, 2] = spans[count, 3] = turn
            table[speaker, slot] = count
            count += 1
    return count


@loop(IDS, types.int64[::1], types.int32[::1])
def _counting_sort(speakers: NDArray[np.int32], slots: Integers, order: NDArray[np.int32]) -> None:
    for row in range(len(speakers)):
        speaker = np.uint32(speakers[row])
        order[np.uint64(slots[speaker])] = row
        slots[speaker] += 1
