"""What a game is: its steps, who takes them, and the messages that set them off.

The Python steps, the compiled loop and the neural batches all play what `SEQUENCE` says. The engine
reads from it how many delays a game has, what bystanders overhear, and when advice is sent.
"""

from typing import NamedTuple

from learning.turn import ALIGNS, OWN_WORD, POINTS, REPLIES, SAYS

SPEAKER, LISTENER = 0, 1
"""The two sides of a game."""
METHODS = {SAYS: "speak", REPLIES: "reply", POINTS: "interpret", OWN_WORD: "speak", ALIGNS: "align"}
"""The learner's method that each phase of a turn calls.

`SAYS` gives the game its word, and ends the game if there is none. `POINTS` gives it its pointing.
`REPLIES` gives it the word that travels back with the pointing, if the learner has `reply`.
`OWN_WORD` gives it its coherence: from the reply, or else by asking an agent with learning off.
`ALIGNS` lets an agent whose learning is on learn from the outcome.
"""


class Step(NamedTuple):
    """What one agent does at one moment of a game."""

    message: str | None
    """What the step before sends, and whose arrival sets this one off. It may be slow or lost."""
    side: int
    phases: tuple[int, ...]
    knows_topic: bool = True
    overheard: bool = False
    """Whether bystanders get the message too. They take all such steps once all have arrived."""
    advises: bool = False
    """Whether the agent then passes a success on to its fellows, if the learner gives advice."""


SEQUENCE = (
    Step(None, SPEAKER, (SAYS,)),
    Step("utterance", LISTENER, (REPLIES, POINTS), knows_topic=False, overheard=True),
    Step("pointing", SPEAKER, (ALIGNS,), advises=True),
    Step("feedback", LISTENER, (OWN_WORD, ALIGNS), overheard=True, advises=True),
)

SPEAK, INTERPRET, SPEAKER_ALIGNS, LISTENER_ALIGNS = range(len(SEQUENCE))
MESSAGES = LAST_STEP = len(SEQUENCE) - 1
OVERHEAR = LAST_STEP + 1
"""The number of a bystander's only step."""
OVERHEARD_STEPS = tuple(number for number, step in enumerate(SEQUENCE) if step.overheard)
ADVISING_STEPS = tuple(number for number, step in enumerate(SEQUENCE) if step.advises)


class Call(NamedTuple):
    """One phase of one step: one call of the learner."""

    step: int
    side: int
    phase: int
    knows_topic: bool
    overheard: bool


CALLS = tuple(
    Call(number, step.side, phase, step.knows_topic, step.overheard)
    for number, step in enumerate(SEQUENCE)
    for phase in step.phases
)


def calls(first: int, last: int, replies: bool = False) -> list[Call]:
    """Return the calls that the steps from `first` through `last` make, in order."""
    made = [call for call in CALLS if replies or call.phase != REPLIES]
    if first == OVERHEAR:
        return [call for call in made if call.overheard]
    return [call for call in made if first <= call.step <= last]
