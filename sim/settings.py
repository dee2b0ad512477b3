"""What all parts of a scenario share: they are frozen, and they refuse what they do not know."""

from pydantic import BaseModel, ConfigDict


class Settings(BaseModel):
    """A part of a scenario. The docstring under each field is its entry in the reference.

    A field that holds a `Path` is an input file: it is checksummed, and in TOML it is relative to
    the scenario's file. A field that holds a polars frame is stored with the run.
    """

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        arbitrary_types_allowed=True,
        use_attribute_docstrings=True,
    )
