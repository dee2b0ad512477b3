"""Scenario files, and settings as people type them."""

import pytest

from sim import InputError, describe, load_scenario, parse_setting, parse_variation

TOML = """\
# Scénario
games = 1_000

[world]
kind = "table"
path = "data/table.csv"

[[events]]
kind = "sensor-failure"
at_game = 500
sensors = 1
"""


@pytest.fixture
def save(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "data").mkdir()
    (tmp_path / "data/table.csv").write_text("a,b\n1,2\n")

    def write(text, name="scenario.toml", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return write


def test_paths_are_relative_to_the_file(save, tmp_path):
    scenario = load_scenario(save(TOML))
    assert scenario.world.path == tmp_path / "data/table.csv"
    assert (scenario.games, scenario.events[0].at_game) == (1000, 500)


def test_a_file_saved_on_windows_is_the_same_scenario(save):
    windows = save(TOML.replace("\n", "\r\n"), "Windows.TOML", "utf-8-sig")
    assert describe(load_scenario(windows)) == describe(load_scenario(save(TOML)))


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_another_encoding_is_named(save, encoding):
    with pytest.raises(InputError, match="encoding UTF-8"):
        load_scenario(save(TOML, encoding=encoding))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"data/table.csv"', r'"data\table.csv"', r"world\.path.*forward slashes"),
        ('"data/table.csv"', r"'data\table.csv'", r"world\.path.*forward slashes"),
        ('"data/table.csv"', r'"C:\Users\me\table.csv"', "line 6.*forward slashes"),
        ('"table"', "\u201ctable\u201d", "line 5.*straight quotes"),
        ('"table"', "table", "line 5.*in quotes"),
        ("1_000", "1,000", "line 2.*without commas"),
        ("games", "gaems", "scenario.toml.*gaems.*games"),
        ("[[events]]", "[events]", r"\[\[events\]\], in double brackets"),
        ("sensors = 1", "sensors = 1\ntest_games = 0", "test_games, move it above the first"),
    ],
)
def test_a_slip_is_named_with_its_fix(save, old, new, message):
    with pytest.raises(InputError, match=f"(?s){message}"):
        load_scenario(save(TOML.replace(old, new)))


def test_a_script_gives_its_scenario_without_running_its_main_part(own, script):
    assert own.script == script
    assert type(own.learner).__qualname__ == "Voter"


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("scenario = Scenario(games=)", "mine.py, line 2: "),
        ("\nscenario = Scenari()", "mine.py, line 3: NameError"),
        ("scenario = Scenario(games=-1)", "(?s)mine.py, line 2: .*games"),
        ("import beside", "beside.py, line 1: ZeroDivisionError"),
        ("raise SystemExit(0)", "mine.py, line 2: SystemExit"),
        ("scenario = 3", "must define `scenario"),
    ],
)
def test_a_fault_in_a_script_is_located(save, body, message):
    save("1 / 0", "beside.py")
    with pytest.raises(InputError, match=message):
        load_scenario(save(f"from sim import Scenario\n{body}\n", "mine.py"))


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1_000", 1000),
        ("1e-3", 0.001),
        (".5", 0.5),
        ("False", False),
        ("none", None),
        ("small-world", "small-world"),
        ("100 per agent", "100 per agent"),
        ('"7"', "7"),
        ("2024-01-02", "2024-01-02"),
        ("1#2.csv", "1#2.csv"),
        ("a=b.csv", "a=b.csv"),
        ("[quality, residual sugar]", ["quality", "residual sugar"]),
        ('[{kind="learning-off", at_game=5}]', [{"kind": "learning-off", "at_game": 5}]),
    ],
)
def test_values_are_toml_or_plain_text(text, value):
    assert repr(parse_setting(f"a.b={text}")) == repr(("a.b", value))


def test_only_outer_commas_separate_values():
    listed = 'a=0, 0.1,ring,"x,y",[1,2],{kind="ring",agents=5}'
    values = [0, 0.1, "ring", "x,y", [1, 2], {"kind": "ring", "agents": 5}]
    assert parse_variation(listed) == ("a", values)


@pytest.mark.parametrize(
    "text", ["games", "=1", "games=", "a=1,,2", "games=1,000", "a={kind=ring}"]
)
def test_malformed_settings_are_refused(text):
    with pytest.raises(InputError):
        parse_variation(text)


@pytest.mark.parametrize("text", ["", "# Later.\n"])
def test_an_empty_file_is_refused(text, tmp_path):
    (path := tmp_path / "empty.toml").write_text(text)
    with pytest.raises(InputError, match="holds no settings"):
        load_scenario(path)
