import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def data():
    """The folder of real data sets."""
    if "KOINESIM_DATA" not in os.environ:
        pytest.skip("KOINESIM_DATA is not set")
    return Path(os.environ["KOINESIM_DATA"])
