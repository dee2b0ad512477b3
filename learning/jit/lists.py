"""Adding to the agents' lists of `learning.lists` in compiled code."""

from learning.lists import MIN_ROOM, ListArrays
from sim.core.compiling import compiled


@compiled
def has_room(lists: ListArrays, one: int, other: int) -> bool:
    """Whether each of two agents can take one more item. If not, call `AgentLists.make_room`."""
    rooms = lists.heads[one]["room"] + lists.heads[other]["room"] + MIN_ROOM
    return bool(lists.used[0] + 2 * rooms <= len(lists.items))


@compiled
def move(lists: ListArrays, agent: int, room: int) -> None:
    """Move an agent's list to the end of the flat array, and give it this much room."""
    head, start = lists.heads[agent], lists.used[0]
    if start + room > len(lists.items):
        raise MemoryError("there is no room for the agent's list to grow")
    for place in range(head["length"]):
        lists.items[start + place] = lists.items[head["start"] + place]
    head["start"], head["room"] = start, room
    lists.used[0] += room


@compiled
def append(lists: ListArrays, agent: int, item: int) -> None:
    """Add an item to the end of an agent's list. Check `has_room` first."""
    head = lists.heads[agent]
    if head["length"] == head["room"]:
        move(lists, agent, max(2 * head["room"], MIN_ROOM))
    lists.items[head["start"] + head["length"]] = item
    head["length"] += 1
