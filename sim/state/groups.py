"""Which learner settings each agent has: those of its group, as events have changed them."""

from typing import Any, get_args

import numpy as np
import polars as pl
from pydantic_core import to_jsonable_python

from learning import Learner
from learning.mixed import owner_of
from sim.core.arrays import Ids, checked, lengthened
from sim.errors import InputError
from sim.randomness import Streams
from sim.settings.agents import LearnerGroup, combined
from topology import Society


class AgentGroups:
    """Group 0 has the learner's own settings. Groups go by seat, and so survive turnover."""

    def __init__(
        self, groups: tuple[LearnerGroup, ...], learner: Learner, society: Society, streams: Streams
    ) -> None:
        self._groups, self._society = groups, society
        learner, settings = combined(learner, groups)
        self._first_learner = self.learner = learner
        """`learner` has the changes that were made for everyone."""
        self._first_settings = self.settings = ({}, *settings)
        self._changes: list[dict[str, Any]] = []
        """What `change` was given, oldest first."""
        self._changed = np.zeros(0, np.int32)
        """While there are changes: each seat's position in `settings`."""
        self.version = 0
        """Rises whenever the settings of an agent may have changed."""
        self._by_seat = np.zeros(society.size, np.int32)
        for index, group in enumerate(groups):
            try:
                members = group.who.select(society, streams.generator("learner groups", index))
            except ValueError as error:
                raise InputError(f"learner_groups.{index}: {error}") from error
            self._by_seat[society.seat[members]] = index + 1

    def admit(self, newcomers: Ids) -> None:
        """A newcomer on a new seat joins a group that takes all of its community or role."""
        society, known = self._society, len(self._by_seat)
        if not len(new := newcomers[society.seat[newcomers] >= known]):
            return
        self._by_seat = lengthened(self._by_seat, len(society.seats))
        for index, group in enumerate(self._groups):
            if group.who.labels is None and group.who.amount is None:
                members = new[group.who.fit(society, society.seat[new])]
                self._by_seat[society.seat[members]] = index + 1
        if self._changes:
            before = self.settings
            self._regroup()
            self.version += self.settings != before

    def by_agent(self) -> Ids:
        """Each agent's position in `settings`."""
        if len(self.settings) == 1:
            return np.zeros(self._society.size, np.int32)
        return (self._changed if self._changes else self._by_seat)[self._society.seat]

    def with_names(self, agents: pl.DataFrame) -> pl.DataFrame:
        """Add each agent's `group`, if there are any: its name or its position, or null."""
        if not self._groups:
            return agents
        given = [group.name or str(index) for index, group in enumerate(self._groups)]
        names = pl.Series([None, *given], dtype=pl.String)
        return agents.with_columns(group=names.gather(self._by_seat[self._society.seat]))

    def check(self, settings: dict[str, Any], for_all: bool, gradual: bool) -> None:
        """Raise `ValueError` unless every group can take this change in the course of a run."""
        learner, title = self._first_learner, type(self._first_learner).__name__
        changed = learner.with_settings(settings)
        if fixed := sorted(learner.fixed_settings() & set(settings)):
            raise ValueError(
                f"{fixed[0]} cannot change during a run, because {title} builds the agents' state "
                "on it: set it on the learner, or on one of the `learner_groups`."
            )
        if learner.with_settings(to_jsonable_python(settings, fallback=repr)) != changed:
            raise ValueError("a checkpoint cannot hold such values: give numbers, text or lists.")
        for group in self._first_settings:
            (changed if for_all else learner).variant(group | settings)
            for name in settings if gradual else ():
                ends = [
                    getattr(owner_of(at, name), name) for at in (learner.variant(group), changed)
                ]
                if not all(isinstance(end, int | float) and type(end) is not bool for end in ends):
                    raise ValueError(
                        f"{name} cannot move gradually from {ends[0]!r} to {ends[1]!r}: "
                        "give a number for both, or leave out `over_games` and `over_time`."
                    )

    def change(
        self,
        name: str,
        settings: dict[str, Any],
        agents: Ids | None,
        progress: float,
        lasting: bool,
    ) -> None:
        """Give these agents, or all, these settings, or take them the share `progress` of the way.

        The change covers all earlier ones: for good, or if it is `lasting` until `release`.
        """
        changes, seats = self._changes, None if agents is None else self._society.seat[agents]
        moving = [c["name"] == name and c["progress"] < 1 for c in changes]
        if not any(moving):
            changes.append({"name": name, "settings": to_jsonable_python(settings), "seats": seats})
        place = [*moving, True].index(True)
        changes[place]["progress"] = progress
        # What can never show again is dropped, or repeated changes would pile up.
        for old in changes[:place] if progress == 1 and not lasting else ():
            if old["progress"] == 1 and old["settings"].keys() <= settings.keys():
                if seats is None:
                    old["seats"] = ()
                elif old["seats"] is not None:
                    old["seats"] = np.setdiff1d(old["seats"], seats)
        self._keep([c for c in changes if c["seats"] is None or len(c["seats"])])

    def _keep(self, changes: list[dict[str, Any]]) -> None:
        self._changes = changes
        self._regroup()
        self.version += 1

    def release(self, name: str) -> None:
        """End the change of this name, if there is one."""
        if any(change["name"] == name for change in self._changes):
            self._keep([change for change in self._changes if change["name"] != name])

    def _regroup(self) -> None:
        """Work out the distinct settings that the changes have led to, and who has which."""
        # A last seat, which only changes for everyone reach, keeps group 0 in existence.
        group, settings = np.append(self._by_seat, 0), list(self._first_settings)
        for change in self._changes:
            hit = slice(None) if change["seats"] is None else change["seats"]
            for old in np.unique(before := group[hit].copy()).tolist():
                if (new := self._moved(settings[old], change)) not in settings:
                    settings.append(new)
                group[hit] = np.where(before == old, settings.index(new), group[hit])
        common = int(group[-1])
        used = [common, *np.setdiff1d(group, common).tolist()]
        position = np.zeros(len(settings), np.int32)
        position[used] = range(len(used))
        self._changed = position[group[:-1]]
        self.learner = self._first_learner.with_settings(settings[common])
        others = (settings[number] for number in used[1:])
        self.settings = ({}, *others) if self._changes else self._first_settings

    def _moved(self, settings: dict[str, Any], change: dict[str, Any]) -> dict[str, Any]:
        """Return a group's settings under a change. Whole numbers stay whole on the way."""
        moved: dict[str, Any] = settings | change["settings"]
        if change["progress"] < 1:
            ends = [self._first_learner.with_settings(each) for each in (settings, moved)]
            for name in change["settings"]:
                first, last = (owner_of(learner, name) for learner in ends)
                start, end = getattr(first, name), getattr(last, name)
                value = start + (end - start) * change["progress"]
                declared = type(first).model_fields[name].annotation
                real = float in (declared, *get_args(declared), type(end))
                moved[name] = value if real else round(value)
        return moved

    def save(self) -> dict[str, Any]:
        """Return the parts of a checkpoint that hold the groups and the changes."""
        changes = [dict(change) for change in self._changes]
        return {"groups": self._by_seat if self._groups else None, "learner_changes": changes}

    def restore(self, saved: dict[str, Any]) -> None:
        """Take up those parts of a checkpoint, once the society has been restored."""
        if saved["groups"] is not None:
            groups, last = saved["groups"].astype(np.int32), len(self._groups)
            self._by_seat = checked(groups, "groups", np.int32, (None,), 0, last)
        self._by_seat = lengthened(self._by_seat, len(self._society.seats))
        if changes := saved.get("learner_changes"):
            self._keep([dict(change) for change in changes])
