import numpy as np
import polars as pl
import pytest

from sim import Classes, InputError

FEATURES = np.random.default_rng(0).random((12, 2))
ARRAYS = {"features": FEATURES, "labels": np.arange(12) % 3}


def load(**settings):
    return Classes(**settings).load(np.random.default_rng(0))


def archive(folder, **changes):
    arrays = {name: array for name, array in (ARRAYS | changes).items() if array is not None}
    np.savez(folder / "f.npz", **arrays)
    return folder / "f.npz"


def test_generated_classes_are_learnable_but_overlap():
    entities = load()
    vectors, labels = entities.readings.to_numpy(), entities.labels["class"].to_numpy()
    names, test = np.unique(labels), ~entities.training
    centres = np.array([vectors[entities.training & (labels == n)].mean(axis=0) for n in names])
    nearest = np.linalg.norm(vectors[test, None] - centres, axis=2).argmin(axis=1)
    assert 0.85 < (names[nearest] == labels[test]).mean() < 0.98
    assert np.unique(labels[test], return_counts=True)[1].tolist() == [60] * 5


def test_a_scene_has_different_classes_of_one_split():
    entities = load(candidates=4)
    labels = entities.labels["class"].to_numpy()
    for split, scenes in entities.scenes.items():
        drawn = scenes.draw(np.random.default_rng(1).random((200, scenes.width)))
        assert {len(set(scene)) for scene in labels[drawn]} == {4}
        assert (entities.training[drawn] == (split == "train")).all()


def test_an_archive_brings_its_names_and_its_split(tmp_path):
    split = ["train"] * 9 + ["test"] * 3
    entities = load(path=archive(tmp_path, class_names=["ant", "bee", "cat"], split=split))
    assert (entities.readings.to_numpy() == FEATURES).all()
    assert entities.labels["class"].to_list() == ["ant", "bee", "cat"] * 4
    assert entities.training.tolist() == [part == "train" for part in split]


def test_a_table_equals_the_archive(tmp_path):
    frame = pl.DataFrame(FEATURES).with_columns(Label=ARRAYS["labels"])
    frame.write_csv(tmp_path / "f.csv", separator=";")
    table, packed = load(path=tmp_path / "f.csv"), load(path=archive(tmp_path))
    assert table.readings.rows() == packed.readings.rows()
    assert table.labels.equals(packed.labels)
    assert "world.test_share" in table.lacking["test"]


def test_only_some_classes(tmp_path):
    entities = load(path=archive(tmp_path), only=[0, 2], candidates=2)
    assert (entities.readings.to_numpy() == FEATURES[ARRAYS["labels"] != 1]).all()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"labels": None}, "must hold the arrays `features` and `labels`"),
        ({"labels": np.array(list("abc" * 4), object)}, "Python objects"),
        ({"labels": np.arange(5)}, "one value for each of the 12 rows"),
        ({"labels": np.arange(12) % 2}, r"2 classes.*world\.candidates"),
        ({"class_names": ["ant", "bee"]}, "from 0 to 1"),
        ({"features": FEATURES.astype(str)}, "must be numbers"),
        ({"features": np.zeros((1, 10_001))}, "the limit is 10,000"),
        ({"split": ["later"] * 12}, "names no split"),
    ],
)
def test_a_bad_archive_is_refused(tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        load(path=archive(tmp_path, **changes))


def test_the_column_of_classes_must_be_clear():
    with pytest.raises(InputError, match=r"world\.label"):
        load(frame=pl.DataFrame({"x": [1, 2], "y": [1, 2], "kind": ["a", "b"]}))


def test_the_image_features(data):
    entities = load(path=data / "cifar10/features-vgg16-128px-5classes.npz")
    assert entities.readings.shape == (3000, 512)
    held_out = entities.labels.filter(~entities.training)["class"].value_counts()
    assert dict(held_out.rows()) == dict.fromkeys(
        ["airplane", "automobile", "bird", "cat", "deer"], 100
    )
