"""Calling a user's module for many agents at once, and without repeating its work."""

import inspect
import warnings
from collections.abc import Callable, Hashable
from contextlib import nullcontext, suppress
from typing import Any

import torch
from torch import Tensor
from torch.func import debug_unwrap, vmap
from torch.overrides import TorchFunctionMode


def _embedding(tokens: Tensor, weight: Tensor, padding_idx: int | None, **others: Any) -> Tensor:
    found = torch.nn.functional.embedding(tokens, weight, **others)
    if padding_idx is None:
        return found
    return torch.where((tokens == padding_idx % len(weight))[..., None], found.detach(), found)


STACKED: dict[Any, Any] = {
    getattr(torch, name): getattr(getattr(torch.ops.aten, name), overload).decompose
    for kind in ("gru", "lstm", "rnn_tanh", "rnn_relu")
    for name, overload in ((kind, "input"), (f"{kind}_cell", "default"))
} | {
    torch.nn.functional.embedding: _embedding,
    Tensor.requires_grad.__get__: lambda each: debug_unwrap(each).requires_grad,  # type: ignore[attr-defined]
}
"""What stands for an operation under `vmap`. That has no rule for recurrent layers, heeds an
embedding's `padding_idx` only for the first agent, and says that no tensor has a gradient."""
EXPOSING = {"numpy", "__array__", "register_hook"}
"""Operations through which a module can change a tensor, or its gradient, unseen."""
PLAIN = {type(None), type(...), bool, int, float, str, torch.dtype, torch.device}
QUERIES = {Tensor.dim, Tensor.size, Tensor.__len__}
"""Frequent operations that give no tensor, and so are not worth looking up."""


def asking(rule: str, function: Any, *arguments: Any) -> Any:
    """Call a user's code. If that fails, raise `ValueError` with the rule and what it raised."""
    try:
        return function(*arguments)
    except Exception as error:
        raise ValueError(f"{rule} raised {type(error).__name__}: {error}") from error


class Shell:
    """A module, and the places in it where an agent's parameters go.

    `torch.func.functional_call` would look for those at every call, which costs as much as a layer.
    """

    def __init__(self, module: torch.nn.Module) -> None:
        self.module = module
        self.takes_state = "state" in list(inspect.signature(module.forward).parameters)[2:]
        names = {each: name for name, each in module.named_parameters() if each.requires_grad}
        self.places: list[tuple[dict[str, Any], str, str]] = [
            (layer._parameters, key, names[each])
            for layer in module.modules()
            for key, each in layer._parameters.items()
            if each in names
        ]


class Calls:
    """The calls of a module for one action in each game, for agents with equally many games.

    `parameters` and `seen` hold several agents along their first axis, or one without that axis.
    """

    def __init__(
        self, shell: Shell, parameters: dict[str, Tensor], seen: Tensor, speaking: bool
    ) -> None:
        self._shell, self._parameters, self.seen = shell, parameters, seen
        self._speaking, self._stacked = speaking, seen.dim() > (2 if speaking else 3)
        self._stateful = speaking and shell.takes_state
        self._state, self._read = None, 0
        """A stateful speaker's state, and the tokens so far that its next call is to be given."""
        self._operations = Operations(self._stacked, speaking and not self._stateful)
        self._wrapped: tuple[dict[str, Tensor], Tensor] | None = None
        self._apart: list[Calls] = []

    def scores(self, tokens: Tensor) -> Any:
        """Return the module's result. A speaker is given more tokens each time."""
        if not self._stacked:
            return self._catch_up(self._call, tokens)
        if not self._apart:
            # `vmap` refuses what depends on a tensor's values. The agents then go one by one.
            with suppress(Exception), warnings.catch_warnings(action="ignore"):
                return self._catch_up(self._call_stacked, tokens)
            for agent, seen in enumerate(self.seen):
                own = {name: stack[agent] for name, stack in self._parameters.items()}
                self._apart.append(Calls(self._shell, own, seen, self._speaking))
        return torch.stack(list(map(Calls.scores, self._apart, tokens)))

    def _catch_up(self, call: Callable[..., Any], tokens: Tensor) -> Any:
        while self._stateful and self._read < tokens.shape[-1]:
            call(tokens[..., : self._read])
        with suppress(WritesInPlace):
            return call(tokens)
        self._operations.remembers = False
        return call(tokens)

    def _call_stacked(self, tokens: Tensor) -> Any:
        """`vmap` wraps the parameters and inputs once, so that each call has the same objects."""
        if not self._wrapped:
            return vmap(self._first_call)(self._parameters, self.seen, tokens)
        return vmap(self._call)(tokens)

    def _first_call(self, parameters: dict[str, Tensor], seen: Tensor, tokens: Tensor) -> Any:
        self._wrapped = parameters, seen
        return self._call(tokens)

    def _call(self, tokens: Tensor) -> Any:
        parameters, seen = self._wrapped or (self._parameters, self.seen)
        state = {"state": self._state} if self._stateful else {}
        watched = self._stacked or self._operations.remembers
        self._operations.with_gradient = torch.is_grad_enabled()
        for held, key, name in self._shell.places:
            held[key] = parameters[name]
        with self._operations if watched else nullcontext():
            found = self._shell.module(seen, tokens, **state)
        if self._stateful and isinstance(found, tuple):
            found, self._state = found
        self._read += 1
        return found


class WritesInPlace(BaseException):
    """A module is about to change a tensor that may be remembered. It must not catch this."""


class Operations(TorchFunctionMode):
    """Sees each of a module's torch operations, and gives one that it repeats its first result.

    So a speaker that reads all its tokens again for each new one pays only for the new one.
    """

    def __init__(self, stacked: bool, remembers: bool) -> None:
        self._stacked, self.remembers = stacked, remembers
        self.with_gradient = False
        self._results: dict[Hashable, tuple[Any, ...]] = {}

    def __torch_function__(
        self, function: Callable[..., Any], _: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        run = STACKED.get(function, function) if self._stacked else function
        if not self.remembers or function in QUERIES:
            return run(*args, **kwargs)
        if _writes(function, kwargs):
            raise WritesInPlace
        if torch.is_grad_enabled() != self.with_gradient:
            # It may be within an `autograd.Function`, which gives the result a gradient of its own.
            return run(*args, **kwargs)
        key = function, *kwargs, _identity((*args, *kwargs.values()))
        if known := self._results.get(key):
            return known[0]
        found = run(*args, **kwargs)
        if isinstance(found, Tensor | tuple):
            # The arguments are kept too, so that no other object comes to have their `id`.
            self._results[key] = found, args, kwargs
        return found


def _writes(function: Callable[..., Any], kwargs: dict[str, Any]) -> bool:
    if (name := getattr(function, "__name__", "")) in EXPOSING:
        return True
    if name.startswith("__"):
        return name.startswith(("__set", "__i")) and name not in ("__iter__", "__int__")
    return name.endswith("_") or bool(kwargs.get("inplace")) or kwargs.get("out") is not None


def _identity(value: Any) -> Any:
    """What two arguments share only if an operation makes the same of them, gradient included."""
    if isinstance(value, Tensor):
        if value.is_floating_point() or value.is_complex():
            return id(value)
        held = debug_unwrap(value)
        return value.shape, held.shape, held.dtype, held.cpu().numpy().tobytes()
    if type(value) in PLAIN:
        return type(value), value
    if isinstance(value, tuple | list):
        return type(value), *map(_identity, value)
    if isinstance(value, slice):
        return slice, _identity((value.start, value.stop, value.step))
    return object()
