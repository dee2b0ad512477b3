"""The channel as it is now, after the events that have changed it."""

from typing import Any, get_args

import numpy as np

from sim.settings.channel import Channel, Distribution
from sim.state.switches import Switches

DISTRIBUTIONS = get_args(Distribution)


class ChannelState:
    """Holds the channel's settings as switches, so that lasting changes can overlap."""

    def __init__(self, channel: Channel) -> None:
        self._switches = Switches(np.zeros((1, len(Channel.model_fields))))
        self.set(dict(channel))

    def set(self, changes: dict[str, Any], holder: str | None = None) -> None:
        """Change these settings, until `holder` releases them."""
        numbers = {
            name: DISTRIBUTIONS.index(value) if name == "distribution" else value
            for name, value in changes.items()
        }
        row = [numbers.get(name, 0) for name in Channel.model_fields]
        self._switches.set([0], row, [name in changes for name in Channel.model_fields], holder)
        self._read()

    def release(self, holder: str) -> None:
        """End the changes that this lasting event made."""
        self._switches.release(holder)
        self._read()

    def _read(self) -> None:
        values = dict(zip(Channel.model_fields, self._switches.values[0].tolist(), strict=True))
        self.current = Channel(
            **values | {"distribution": DISTRIBUTIONS[int(values["distribution"])]}
        )

    def save(self) -> dict[str, Any]:
        return self._switches.save()

    def restore(self, saved: dict[str, Any]) -> None:
        self._switches.restore(saved)
        self._read()
