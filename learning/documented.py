"""Making `help()` on a settings class list its settings, and not pydantic's machinery.

`topology` holds the same class, because neither package may import the other.
"""

import inspect
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

if TYPE_CHECKING:
    from pydantic._internal._model_construction import ModelMetaclass
else:
    ModelMetaclass = type(BaseModel)


class Documented(ModelMetaclass):
    """The metaclass of settings. It adds each field's default and meaning to the docstring."""

    def __init__(cls, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments)
        lines = []
        for name, field in vars(cls).get("__pydantic_fields__", {}).items():
            default = field.get_default(call_default_factory=True)
            shown = (
                f"{type(default).__name__}()" if isinstance(default, BaseModel) else repr(default)
            )
            lines.append(f"    {name}" if field.is_required() else f"    {name} = {shown}")
            lines += [f"        {line}" for line in (field.description or "").splitlines()]
        if lines and cls.__doc__:
            cls.__doc__ = "\n".join([inspect.cleandoc(cls.__doc__), "", "Settings:", *lines])

    def __dir__(cls) -> list[str]:
        return [
            name for name in super().__dir__() if name[0] != "_" and name not in vars(BaseModel)
        ]
