"""Where this machine keeps public data sets."""

import os
from pathlib import Path

from platformdirs import user_cache_path


def data_folders() -> list[Path]:
    """The folder that `KOINESIM_DATA` names, if any, and then the user's cache."""
    own, cache = os.environ.get("KOINESIM_DATA"), user_cache_path("koinesim") / "data"
    return [Path(own).expanduser().absolute(), cache] if own else [cache]
