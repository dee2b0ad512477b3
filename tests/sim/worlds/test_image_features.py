import shutil
from http.client import IncompleteRead

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from PIL import Image
from safetensors.torch import save_file

from sim import Classes, InputError
from sim.worlds.image_features import BLOCKS, extract_features


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    """A network of VGG16's depth that hands the red channel on to every feature."""
    tensors = {}
    for number in (number for block in BLOCKS for number in block):
        kernel = torch.zeros(512 if number == 28 else 3, 3, 3, 3)
        kernel[:, 0, 1, 1] = 1
        tensors[f"features.{number}.weight"] = kernel
        tensors[f"features.{number}.bias"] = torch.zeros(len(kernel))
    path = tmp_path_factory.mktemp("weights") / "model.safetensors"
    save_file(tensors, path)
    return path


def paint(folder, reds):
    for name, red in reds.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (20, 10), (red, 0, 0)).save(folder / name, "PNG")
    return folder


def test_folders_by_class(tmp_path, weights):
    images = paint(tmp_path / "in", {"train/a.PNG": 255, "bus/x/b.png": 204, "bus/._b.png": 0})
    (images / "bus/notes.txt").touch()
    notices = extract_features(images, tmp_path / "f.npz", weights=weights)
    saved = np.load(tmp_path / "f.npz")
    assert saved["class_names"][saved["labels"]].tolist() == ["bus", "train"]
    assert "split" not in saved
    assert_allclose(saved["features"][:, 7], (np.array([0.8, 1]) - 0.485) / 0.229, rtol=1e-5)
    assert "bus/notes.txt" in notices[1]


def test_linked_classes_are_read_and_no_image_twice(tmp_path, weights):
    images = paint(tmp_path / "in", {"bus/a.png": 255})
    (images / "car").symlink_to(paint(tmp_path / "elsewhere", {"b.png": 204}))
    (images / "bus/up").symlink_to(images)
    extract_features(images, tmp_path / "f.npz", weights=weights)
    assert np.load(tmp_path / "f.npz")["image"].tolist() == ["bus/a.png", "car/b.png"]


def test_split_folders_reach_the_world(tmp_path, weights):
    reds = {"Train/a/1.png": 150, "Train/b/1.png": 170, "val/a/1.png": 190, "val/b/1.png": 210}
    extract_features(paint(tmp_path / "in", reds), tmp_path / "f.npz", weights=weights)
    entities = Classes(path=tmp_path / "f.npz", candidates=2).load(np.random.default_rng(0))
    assert entities.training.tolist() == [True, True, False, False]
    assert entities.labels["class"].to_list() == ["a", "b", "a", "b"]


def test_refusals_write_nothing(tmp_path, weights, monkeypatch):
    images, out = paint(tmp_path / "in", {"a/1.png": 1, "b/1.png": 2}), tmp_path / "f.npz"
    with pytest.raises(InputError, match="fewer than two classes"):
        extract_features(images / "a", out, weights=weights)
    with pytest.raises(InputError, match="not the safetensors file"):
        extract_features(images, out, weights=images / "a/1.png")
    (images / "b/2.jpg").write_text("not an image")
    with pytest.raises(InputError, match=r"Cannot read the image .*2\.jpg"):
        extract_features(images, out, weights=weights)
    monkeypatch.setattr("sim.errors.find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"pip install .*\[features\]"):
        extract_features(images, out, weights=weights)
    assert not out.exists()
    out.write_text("mine")
    with pytest.raises(InputError, match="not overwritten"):
        extract_features(images, out, weights=weights)
    assert out.read_text() == "mine"


def test_a_dropped_download_says_how_to_get_the_weights(tmp_path, monkeypatch):
    def dropped(*args):
        raise IncompleteRead(b"")

    monkeypatch.setattr("huggingface_hub.hf_hub_download", dropped)
    with pytest.raises(InputError, match=r"Cannot fetch .*IncompleteRead"):
        extract_features(paint(tmp_path / "in", {"a/1.png": 1, "b/1.png": 2}), tmp_path / "f.npz")


def test_it_agrees_with_the_reference_features(data, tmp_path):
    reference = np.load(data / "cifar10/features-vgg16-128px-5classes.npz")
    names = ["train/airplane/0012.jpg", "train/bird/0009.jpg", "test/cat/0001.jpg"]
    for name in names:
        (tmp_path / "in" / name).parent.mkdir(parents=True)
        shutil.copyfile(data / "cifar10/images" / name, tmp_path / "in" / name)
    extract_features(tmp_path / "in", tmp_path / "f.npz")
    saved = np.load(tmp_path / "f.npz")
    assert saved["image"].tolist() == names
    rows = [reference["image"].tolist().index(name) for name in names]
    # The reference is stored in 16 bits.
    assert_allclose(saved["features"], reference["features"][rows], rtol=1e-3, atol=1e-4)
