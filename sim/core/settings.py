"""The base of all settings: those of topologies, of learners and of a scenario's other parts."""

import ast
import inspect
import itertools
import textwrap
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from pydantic import BaseModel, ConfigDict, model_validator

if TYPE_CHECKING:
    from pydantic._internal._model_construction import ModelMetaclass
else:
    ModelMetaclass = type(BaseModel)


class Documented(ModelMetaclass):
    # Makes `help()` on a class list its settings, and not pydantic's machinery.
    # Sources are read only when asked for: pydantic's `use_attribute_docstrings` would read them
    # on import, which takes a third of a second.

    def meanings(cls) -> dict[str, str]:
        """The docstring under each field, inherited ones included."""
        meanings = {}
        for base in reversed(cls.__mro__[: cls.__mro__.index(BaseModel)]):
            try:
                source = ast.parse(textwrap.dedent(inspect.getsource(base)))
            except (OSError, TypeError, SyntaxError):  # As for a class made in a notebook.
                continue
            for statements in itertools.pairwise(getattr(source.body[0], "body", [])):
                match statements:
                    case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                        meanings[name] = inspect.cleandoc(text)
        return meanings

    @property
    def __doc__(cls) -> str | None:
        """The class's docstring, followed by each field's default and meaning."""
        lines, meanings, written = [], cls.meanings(), vars(cls).get("__doc__")
        for name, field in vars(cls).get("__pydantic_fields__", {}).items():
            default = field.get_default(call_default_factory=True)
            shown = (
                f"{type(default).__name__}()" if isinstance(default, BaseModel) else repr(default)
            )
            lines.append(f"    {name}" if field.is_required() else f"    {name} = {shown}")
            lines += [
                f"        {line}"
                for line in meanings.get(name, field.description or "").splitlines()
            ]
        if not (lines and written):
            return written
        return "\n".join([inspect.cleandoc(written), "", "Settings:", *lines])

    @__doc__.setter
    def __doc__(cls, text: str | None) -> None:
        # cloudpickle sets it when it rebuilds a user's class in a sweep's worker.
        vars(type)["__doc__"].__set__(cls, text)

    def __dir__(cls) -> list[str]:
        return [
            name for name in super().__dir__() if name[0] != "_" and name not in vars(BaseModel)
        ]


class FrozenSettings(BaseModel, metaclass=Documented):
    """Settings that cannot change, and that refuse unknown names, infinities and NaN.

    The docstring under each field is its entry in the reference.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)
    deleted_settings: ClassVar[Mapping[str, str]] = {}
    """The settings that an earlier koinesim had, each with what to do instead."""

    @model_validator(mode="before")
    @classmethod
    def _refuse_deleted(cls, given: Any) -> Any:
        for name, step in cls.deleted_settings.items():
            if isinstance(given, Mapping) and name in given and name not in cls.model_fields:
                raise ValueError(f"`{name}` is no longer a setting. {step}")
        return given


def descendants(model: type[BaseModel]) -> Iterator[type[BaseModel]]:
    """Every class of this process that derives from this one."""
    for child in model.__subclasses__():
        yield child
        yield from descendants(child)
