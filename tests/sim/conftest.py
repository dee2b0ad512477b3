import shutil
import sys
from pathlib import Path

import pytest

from sim import load_scenario


@pytest.fixture
def script(tmp_path, monkeypatch):
    """A user's script, with a module beside it."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    folder = tmp_path / "my study"
    folder.mkdir()
    (folder / "own_rules.py").write_text("def invented(game):\n    return game\n")
    yield Path(shutil.copy(Path(__file__).with_name("own_study.py"), folder))
    sys.modules.pop("own_rules", None)


@pytest.fixture
def own(script):
    return load_scenario(script)
