"""The command behind performance.md writes only its tables, and a failure loses no others."""

import importlib
import re
import sys
from pathlib import Path

import pytest


@pytest.fixture
def performance(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parent.parent / "benchmarks")
    return importlib.import_module("performance")


def test_the_page_has_a_place_for_each_table(performance):
    page = performance.PAGE.read_text("utf-8")
    places = re.findall(r"<!-- ([\w-]+) -->\n.*?<!-- end of \1 -->", page, re.S)
    assert sorted(places) == sorted(["machine", *performance.TABLES])


def test_a_failure_loses_no_other_row_or_table(performance, monkeypatch, tmp_path):
    (tmp_path / "crash.py").write_text("raise SystemExit(1)")
    (tmp_path / "rows.py").write_text(
        f"import sys; sys.path.append({str(performance.HERE)!r}); from measuring import table\n"
        "table(['Case', 'Rate'], {'bad': lambda: 1 / 0, 'good': lambda: ['7']})"
    )
    kept = "Text\n<!-- a -->\nold\n<!-- end of a -->\n<!-- b -->"
    (page := tmp_path / "page.md").write_text(f"{kept}\nold\n<!-- end of b -->\nMore")
    scripts = {"a": "crash.py", "b": "rows.py"}
    monkeypatch.setattr(performance, "HERE", tmp_path)
    monkeypatch.setattr(performance, "TABLES", scripts)
    monkeypatch.setattr(sys, "argv", ["performance.py", "a", "b", "--page", str(page)])
    with pytest.raises(SystemExit, match="again: a b"):
        performance.main()
    table = "| Case | Rate |\n|---|---|\n| bad | failed |\n| good | 7 |"
    assert page.read_text() == f"{kept}\n\n{table}\n\n<!-- end of b -->\nMore"
