import os
import shutil
from collections import Counter
from functools import partial

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from learning import LanguageModel, Policy
from learning.models.language_model import HuggingFaceModel
from sim import (
    Commit,
    InputError,
    Scenario,
    Who,
    check,
    check_learner,
    explain,
    fork,
    import_games,
    replay,
    resume,
    run,
    score,
    sweep,
)
from topology import Full

SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def follower(prompt, weight=3):
    """Favours what the partner said last, and notes each question across processes."""
    with open(os.environ["ASKED"], "a") as file:  # noqa: PTH123
        file.write(repr((weight, prompt)) + "\n")
    last = prompt.rpartition('partner chose "')[2][:3]
    return {name: weight if name == last else 1 for name in ("ada", "bea")}


@pytest.fixture(autouse=True)
def asked(tmp_path, monkeypatch):
    monkeypatch.setenv("ASKED", str(tmp_path / "asked"))
    return lambda: (tmp_path / "asked").read_text().splitlines()


def scenario(model=follower, memory=1, **settings):
    learner = LanguageModel(model=model, memory=memory, **settings)
    return Scenario(learner=learner, topology=Full(agents=24), games=600, test_games=0)


def table(results):
    return pl.read_csv(results.folder / "policy.csv")


def assert_table_plays_alike(results, play):
    policy = Policy(path=results.folder / "policy.csv")
    again = play(Scenario(learner=policy, topology=Full(agents=24), games=600, test_games=0))
    assert results.summary["engine"] == "blocks"
    assert_frame_equal(again.games(), results.games())


def test_the_table_has_the_answers_and_gives_the_same_log(play, asked):
    results = play(scenario())
    assert table(results)["heard"].to_list() == ["", "ada", "bea", "ada", "bea"]
    assert table(results)["ada"].to_list() == pytest.approx([0.5, 0.75, 0.25, 0.75, 0.25])
    assert len(asked()) == len(set(asked())) == scenario().learner.questions == 10
    assert_table_plays_alike(results, play)
    assert table(play(scenario(temperature=0.5)))["ada"][1] == pytest.approx(0.9)


def test_a_resume_a_fork_and_an_explanation_ask_nothing(play, asked, tmp_path):
    folder = play(scenario()).folder
    explain(folder, 3, scenario())
    forked = fork(folder, tmp_path / "fork", {"games": 700}, scenario=scenario(), report=False)
    assert_frame_equal(table(forked), pl.read_csv(folder / "policy.csv"))
    shutil.rmtree(folder / "checkpoints")
    (folder / "summary.json").unlink()
    assert resume(folder, scenario(), games=800, report=False).summary["games"] == 800
    assert len(asked()) == 10


@pytest.mark.slow
@pytest.mark.parametrize("keep", ["all", "summary"])
def test_a_sweep_and_its_replay_ask_each_question_once(keep, asked, tmp_path):
    vary = {"learner.memory": [1, 2]}
    study = sweep(scenario(), tmp_path / "s", seeds=2, vary=vary, keep=keep, jobs=2, report=False)
    row = study.one(seed=1, **{"learner.memory": 2})
    assert len(table(replay(row, tmp_path / "again", scenario=scenario(), report=False))) == 21
    assert len(asked()) == len(set(asked())) == 42


def test_the_models_of_a_sweep_keep_their_own_answers(tmp_path):
    def study(folder, *models):
        named = {f"m{n}": {"learner.model": model} for n, model in enumerate(models)}
        return sweep(scenario(), tmp_path / folder, seeds=1, conditions=named, jobs=1, report=False)

    results = study("s", partial(follower, weight=4), partial(follower, weight=9))
    shares = [table(results.one(condition=name))["ada"][1] for name in ("m0", "m1")]
    assert shares == pytest.approx([0.8, 0.9])
    with pytest.raises(InputError, match="cannot be told apart"):
        study("t", *(partial(lambda p, given: given, given={"ada": n}) for n in (1, 2)))


@pytest.mark.parametrize("count", [2, 3, 5])
def test_a_liking_for_the_first_name_cancels_out(count, play):
    names = list("abcde"[:count])
    own = scenario(lambda text: text[0], names=names, prompt=lambda n, s, h: f"{''.join(n)}{s}{h}")
    assert table(play(own)).select(names).to_numpy() == pytest.approx(1 / count)


def test_invented_names_replace_the_real_ones_in_your_prompt(play):
    seen = Counter()

    def first(prompt):
        seen[prompt] += 1
        return prompt.split('"')[1]

    results = play(scenario(first, prompt="{names} {x} {history}", invented=True))
    assert table(results).columns == ["said", "heard", "ada", "bea"]
    assert len(seen) == 10
    assert all("{x}" in text and "ada" not in text and "bea" not in text for text in seen)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"memory": 12}, "44,739,242 questions"),
        ({"names": ["a", "a"]}, "each name once"),
        ({"names": ["a b", "c"]}, "one word"),
        ({"prompt": "Choose."}, "needs {history}"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        LanguageModel(**settings)


@pytest.mark.parametrize("answer", ["cat", [0.5, 0.5], {"ada": -1, "bea": 2}, {"ada": 0}, None])
def test_a_bad_answer_is_refused(answer):
    with pytest.raises(InputError, match="must return one of ada, bea"):
        check(scenario(lambda prompt: answer))


@pytest.mark.slow
def test_it_passes_the_checks_of_a_learner(asked):
    assert check_learner(scenario().learner) is None
    assert len(asked()) == 10


def test_scoring_asks_each_question_once(asked, tmp_path):
    games = {"g": [1, 1, 2, 2], "s": ["x"] * 4, "l": ["y"] * 4, "w": ["ada"] * 4, "r": ["bea"] * 4}
    columns = {"group": "g", "speaker": "s", "listener": "l", "word": "w", "reply": "r"}
    score(scenario().learner, import_games(pl.DataFrame(games), tmp_path / "record", **columns))
    assert len(asked()) == 10


@pytest.mark.slow
def test_a_small_model_really_plays(play, monkeypatch, request):
    torch = pytest.importorskip("torch")
    pytest.importorskip("transformers")
    # Threads that wait for each other are very slow on cores that other tests use too.
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(1)
    try:
        model = HuggingFaceModel(SMALL)
    except ValueError as error:
        pytest.skip(str(error))
    # Names of several tokens, one the start of another, against the model's own loss.
    names, chat = ["ann", "annabelinda", "zapose"], [{"role": "user", "content": "A name?"}]
    start = model.tokenizer.apply_chat_template(chat, tokenize=False, add_generation_prompt=True)
    logs = []
    for name in names:
        tokens = model.tokenizer(f'{start}I choose "{name}".', return_tensors="pt")["input_ids"]
        with torch.inference_mode():
            logs.append(-model.network(tokens, labels=tokens).loss * (tokens.shape[1] - 1))
    expected = torch.stack(logs).softmax(0).tolist()
    assert list(model("A name?", names).values()) == pytest.approx(expected, rel=1e-2)

    monkeypatch.setattr("learning.models.language_model.HuggingFaceModel", lambda name: model)
    results = play(scenario(SMALL, prompt="Pick from {names}. {history}"))
    assert table(results)["ada"].n_unique() == 5
    assert_table_plays_alike(results, play)
    monkeypatch.delattr(HuggingFaceModel, "__call__")
    explain(results.folder, 0)
    assert resume(results.folder, games=700, report=False).summary["games"] == 700


def tiring(prompt):
    with open(os.environ["ASKED"], "a+") as file:  # noqa: PTH123
        file.write(repr(prompt) + "\n")
        file.seek(0)
        if len(file.readlines()) == 7:
            raise KeyboardInterrupt
    return {"ada": 9 if "Edited" in prompt else 1, "bea": 1}


@pytest.mark.parametrize("start", [run, partial(sweep, seeds=1, jobs=1)])
@pytest.mark.parametrize(
    ("prompt", "more", "share"), [(None, 4, 0.5), ("Edited {names}{history}", 10, 0.9)]
)
def test_an_interruption_loses_no_answer(start, prompt, more, share, asked, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        start(scenario(tiring), tmp_path / "out", report=False)
    results = start(scenario(tiring, prompt=prompt), tmp_path / "out", report=False)
    assert len(asked()) == 7 + more
    assert table(results.one())["ada"].to_list() == pytest.approx([share] * 5)


def test_a_committed_word_that_is_no_name_is_refused_beforehand():
    late = Commit(at_game=500, who=Who(count=1), word="cat")
    with pytest.raises(InputError, match="no name 'cat'"):
        check(scenario().changed({"events": [late]}))
