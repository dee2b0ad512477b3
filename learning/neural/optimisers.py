"""One agent's torch optimiser, and its state as plain arrays."""

import inspect
import json
from collections.abc import Callable, Collection, Iterable, Iterator
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from learning.learner import Arrays
from learning.neural.calls import asking
from learning.neural.settings import OWN_MODULE_BETAS, NeuralSettings

OUTER_INPUTS, INNER_INPUTS = 100, 20
"""The inputs of a unit that takes the full step: in a first or last layer, and in any other."""
LARGEST_SHARE = 4


class AgentOptimiser:
    """An agent's parameters as torch trains them, with an optimiser that is the agent's alone."""

    def __init__(
        self, settings: NeuralSettings, speaking: bool, values: dict[str, Tensor], inputs: int
    ) -> None:
        self.settings = settings
        self.parameters = {name: torch.nn.Parameter(each) for name, each in values.items()}
        self._torch = self._built(speaking, inputs)
        self._takes_closure = "closure" in inspect.signature(self._torch.step).parameters
        self._as_built = [
            deepcopy({key: value for key, value in group.items() if key != "params"})
            for group in self._torch.param_groups
        ]
        names = {parameter: name for name, parameter in self.parameters.items()}
        self._names = [names[each] for g in self._torch.param_groups for each in g["params"]]
        shapes = {name: list(each.shape) for name, each in values.items()}
        self._about = {"kind": type(self._torch).__name__, "shapes": shapes}

    def _built(self, speaking: bool, inputs: int) -> torch.optim.Optimizer:
        settings, rate = self.settings, self.settings.given_rate(speaking)
        if settings.optimiser is None:
            groups: dict[float, list[Tensor]] = {}
            for parameter, share in _shares(self.parameters.values(), inputs, settings.vocabulary):
                step = settings.rate(speaking) * share if rate is None else rate
                groups.setdefault(step, []).append(parameter)
            given = [{"params": each, "lr": step} for step, each in groups.items()]
            return torch.optim.Adam(given, betas=settings.betas or OWN_MODULE_BETAS, fused=True)
        rule = "learner.optimiser is called with a list of one agent's parameters, and"
        built = asking(rule, settings.optimiser, list(self.parameters.values()))
        if not isinstance(built, torch.optim.Optimizer):
            raise ValueError(f"learner.optimiser gave a {type(built).__name__}, not an optimiser")
        for group in built.param_groups if rate is not None else ():
            group["lr"] = rate
        return built

    def step(self, loss: Tensor, again: Callable[[], Tensor], pace: float) -> None:
        """Follow the gradient that `loss` left. An optimiser such as L-BFGS computes it `again`."""
        ready = [loss.detach()]

        def closure() -> Any:
            if not ready:
                self._forget_gradient()
            found = ready.pop() if ready else again()
            if largest := self.settings.largest_gradient:
                torch.nn.utils.clip_grad_norm_(self.parameters.values(), largest)
            return found

        if self.settings.optimiser is None:
            for group, built in zip(self._torch.param_groups, self._as_built, strict=True):
                group["lr"] = built["lr"] * pace
        if loss.requires_grad and self._takes_closure:
            self._torch.step(closure)
        elif loss.requires_grad:
            closure()
            self._torch.step()
        self._forget_gradient()

    def _forget_gradient(self) -> None:
        for parameter in self.parameters.values():
            parameter.grad = None

    def items(self) -> Iterable[tuple[str, NDArray[Any]]]:
        """Each tensor of the state by its path, and as `tree`, the rest of it in JSON.

        Of its settings, only those are saved that the optimiser itself has changed.
        """
        held, arrays = self._torch.state_dict(), dict[str, NDArray[Any]]()
        state = {self._names[number]: each for number, each in held["state"].items()}
        groups = [
            {k: v for k, v in group.items() if k != "params" and _differs(v, built.get(k, ...))}
            for group, built in zip(held["param_groups"], self._as_built, strict=True)
        ]
        content = {"state": state, "groups": groups if self.settings.optimiser else []}
        tree = json.dumps(self._about | _packed(content, "", arrays), sort_keys=True)
        return (arrays | {"tree": np.frombuffer(tree.encode(), np.uint8)}).items()

    def restore(self, saved: Arrays) -> None:
        """Take up a state, unless it is that of another optimiser, or of fewer inputs."""

        def unpacked(node: dict[str, Any]) -> Any:
            if "$tensor" in node:
                return torch.tensor(saved[node["$tensor"]])
            return tuple(node["$tuple"]) if "$tuple" in node else dict(node.get("$items", node))

        tree = json.loads(saved["tree"].tobytes(), object_hook=unpacked)
        if all(tree[key] == value for key, value in self._about.items()):
            groups = self._torch.state_dict()["param_groups"]
            for group, changed in zip(groups, tree["groups"], strict=False):
                group |= changed
            state = {n: tree["state"][k] for n, k in enumerate(self._names) if k in tree["state"]}
            self._torch.load_state_dict({"state": state, "param_groups": groups})


def _shares(
    parameters: Collection[Tensor], inputs: int, vocabulary: int
) -> Iterator[tuple[Tensor, float]]:
    """Yield each parameter with the share of the default learning rate that it takes.

    Adam moves every weight about equally far, so a unit with many inputs needs shorter steps.
    Inner layers need shorter ones still: long steps there make a network forget what it reads.
    """
    first = next((each for each in parameters if each.shape[1:] == (inputs,)), None)
    for each in parameters:
        outer = each is first or each.shape.count(vocabulary) == 1
        reads = max(each.shape[1:].numel(), 1)
        share = OUTER_INPUTS / reads if outer else (INNER_INPUTS / reads) ** 1.5
        yield each, min(share, LARGEST_SHARE) if each.dim() > 1 else 1


def _differs(value: Any, built: Any) -> bool:
    return isinstance(value, Tensor) or not np.array_equal(value, built)


def _packed(value: Any, path: str, arrays: Arrays) -> Any:
    """Return a value for JSON, and put its tensors in `arrays`."""
    if isinstance(value, Tensor):
        arrays[path[1:]] = value.detach().cpu().numpy()
        return {"$tensor": path[1:]}
    if isinstance(value, dict):
        packed = {key: _packed(each, f"{path}.{key}", arrays) for key, each in value.items()}
        return packed if all(isinstance(k, str) for k in value) else {"$items": [*packed.items()]}
    if isinstance(value, list | tuple):
        items = [_packed(each, f"{path}.{number}", arrays) for number, each in enumerate(value)]
        return items if isinstance(value, list) else {"$tuple": items}
    if value is None or isinstance(value, str | int | float):
        return value
    raise ValueError(
        f"learner.optimiser keeps a {type(value).__name__} in {path[1:]}, which no checkpoint can "
        "hold. Its state must be made of tensors, numbers, text, lists, tuples and dicts."
    )
