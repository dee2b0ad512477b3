"""Making methods of `Results` out of the functions that do their work.

Such a function takes runs first. Its other arguments and its docstring are the method's.
"""

from collections.abc import Callable
from functools import cache, update_wrapper
from inspect import Parameter, signature
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

import polars as pl

from sim.analysis.reading.run_folder import RunFolder
from sim.analysis.reading.selection import Selection

P = ParamSpec("P")
R = TypeVar("R")


def of_all(function: Callable[Concatenate[Selection, P], R]) -> Callable[Concatenate[Any, P], R]:
    """A method that gives the function all the selected runs."""
    return _method(function, lambda runs, call: call(runs))


def of_one(function: Callable[Concatenate[RunFolder, P], R]) -> Callable[Concatenate[Any, P], R]:
    """A method that needs exactly one run."""
    return _method(function, lambda runs, call: call(runs.only(f"{function.__name__}()")))


def of_each(
    function: Callable[Concatenate[RunFolder, P], pl.DataFrame],
) -> Callable[Concatenate[Any, P], pl.DataFrame]:
    """A method that stacks the function's frame of each finished run."""
    return _method(function, lambda runs, call: runs.gather(call))


def _method(
    function: Callable[..., Any], apply: Callable[[Selection, Any], Any]
) -> Callable[..., Any]:
    def method(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        return apply(self._runs, lambda runs: function(runs, *args, **kwargs))

    own = signature(function)
    shown = [Parameter("self", Parameter.POSITIONAL_OR_KEYWORD), *list(own.parameters.values())[1:]]
    vars(method)["__signature__"] = own.replace(parameters=shown)
    return update_wrapper(method, function)


def late(make: Callable[[], R]) -> R:
    """A method that is made when it is first looked up, since matplotlib is slow to import."""
    made: Callable[[], Any] = cache(make)

    class Late:
        def __get__(self, results: object, owner: type) -> Any:
            return made().__get__(results, owner)

    return cast(R, Late())
