"""The words that agents start with."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import AfterValidator, Field

from learning.turn import Setup

TOLERANCE = 1e-9


def _check_shares(preset: Any) -> Any:
    if isinstance(preset, dict) and (total := sum(preset.values())) > 1 + TOLERANCE:
        raise ValueError(f"the shares add up to {total:g}, and may add up to 1 at most")
    return preset


Form = Annotated[str, Field(min_length=1)]
Share = Annotated[float, Field(ge=0, le=1)]
Preset = Annotated[
    Form | tuple[Form, ...] | dict[Form, Share] | None, AfterValidator(_check_shares)
]


def preset_words(
    presets: Sequence[Preset], setup: Setup
) -> Iterator[tuple[NDArray[np.int32], str]]:
    """Yield the agents who start with each form, given the preset of each group.

    Groups with the same preset count as one. Raises `ValueError` if the setup does not fit.

        for agents, form in preset_words([self.preset], setup):
            state["word"][agents] = state["vocabulary"].word(form)
    """
    for first, preset in enumerate(presets):
        if preset is None or presets.index(preset) < first:
            continue
        groups = [group for group, other in enumerate(presets) if other == preset]
        members = np.flatnonzero(np.isin(setup.group, groups)).astype(np.int32)
        if isinstance(preset, str):
            yield members, preset
        elif isinstance(preset, tuple):
            communities = setup.places if (setup.community >= 0).any() else 0
            if len(preset) != communities:
                raise ValueError(
                    f"learner.preset lists {len(preset)} words for {communities} communities: "
                    "give one word per community, or a single word for all"
                )
            for community, form in enumerate(preset):
                yield members[setup.community[members] == community], form
        else:
            # Sorted, so that the order in which a file lists the words changes nothing.
            forms = sorted(preset)
            ends = np.cumsum([preset[form] for form in forms]) * len(members) + 0.5 + TOLERANCE
            parts = np.split(setup.random.permutation(members), ends.astype(np.int64))
            yield from zip(parts, forms, strict=False)
