"""What the settings of this package share: they are frozen and refuse what they do not know."""

from pydantic import BaseModel, ConfigDict

from topology.basics.documented import Documented


class TopologySettings(BaseModel, metaclass=Documented):
    """The docstring under each field is its entry in the reference."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        arbitrary_types_allowed=True,
        defer_build=True,
        coerce_numbers_to_str=True,
    )
