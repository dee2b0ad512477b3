"""The code in the docs runs, their links lead somewhere, and the reference is current."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tools.python_reference import python_reference
from tools.settings_reference import reference

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def name(page):
    return page.relative_to(ROOT).as_posix()


def code(page):
    return "\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.M | re.S))


@pytest.mark.slow
@pytest.mark.parametrize("page", list(filter(code, PAGES)), ids=name)
def test_the_code_of_a_page_runs(page, tmp_path):
    (tmp_path / "page.py").write_text(code(page), "utf-8")
    environment = {key: value for key, value in os.environ.items() if key != "KOINESIM_DATA"}
    done = subprocess.run(
        [sys.executable, "page.py"], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_the_links_of_a_page_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), anchor


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [name(page) for page in PAGES[1:] if f"({name(page)})" not in readme] == []


def test_the_reference_of_settings_is_current():
    stored = (ROOT / "docs/reference/settings.md").read_text("utf-8")
    assert stored == reference(), (
        "run: python -m tools.settings_reference > docs/reference/settings.md"
    )


def test_the_reference_of_python_names_has_fields_and_nothing_of_the_engine():
    page = python_reference()
    entries = {part.split()[0]: part for part in page.split("\n### ")}
    assert "| `percepts` |" in entries["Turn"]
    assert "| `largest_scene` |" in entries["Setup"]
    assert "`Channel(*, latency, loss, " in entries["Channel"]
    assert "| `NO_WORD` |" in page
    assert not re.search(r"refuse_links|model_post_init|For the engine|The engine calls", page)


def test_the_reference_of_python_names_is_current():
    stored = (ROOT / "docs/reference/python.md").read_text("utf-8")
    assert stored == python_reference(), (
        "run: python -m tools.python_reference > docs/reference/python.md"
    )
