"""Sensors measured on pictures: against a ray caster, and against CLEVR's own pictures."""

import json
import shutil
from io import BytesIO

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from PIL import Image
from rendered_scenes import CAMERA, PAINTS, cast, scattered, thing, write_scenes

from scenarios import builtin
from scenarios.clevr_worlds import clevr_world
from scenarios.cli import main
from sim import Clevr, InputError, Results, Scenario, Shapes, Table, check, resume, run
from sim.analysis import Absent
from sim.worlds.vision.camera import fit_cameras
from sim.worlds.vision.scene_files import SceneFiles, objects_of
from sim.worlds.vision.sensors import SENSORS, simulate

pytest.importorskip("cv2")
from sim.worlds.vision import pictures

FIRST = "CLEVR_train_000000.png"


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(pictures, "user_cache_path", lambda name: tmp_path / "cache")
    new_process()
    return tmp_path / "cache/measurements"


def new_process():
    pictures.shared.cache_clear()


@pytest.fixture(scope="module")
def rendered(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rendered")
    write_scenes(folder / "train.json", folder / "images/train", scattered(12, 0))
    write_scenes(folder / "val.json", folder / "images/val", scattered(3, 1), "val")
    return folder


@pytest.fixture
def folder(rendered, tmp_path):
    return shutil.copytree(rendered, tmp_path / "clevr")


def world(folder, **settings):
    return Clevr(path=folder / "train.json", images=folder / "images", **settings)


def load(world, seed=0):
    return world.load(np.random.default_rng(seed))


def one_scene(folder, things):
    write_scenes(folder / "train.json", folder / "images", [things])
    return world(folder, test_share=0)


@pytest.fixture
def measured(monkeypatch):
    """The names of the pictures that get measured, in batches of four scenes."""
    names, read = [], pictures.read_picture
    monkeypatch.setattr(pictures, "BATCH", 4)
    monkeypatch.setattr(
        pictures, "read_picture", lambda path: names.append(path.name) or read(path)
    )
    return names


CROWD = [
    thing("sphere", 0, 0, "red"),
    thing("cube", -1.8, 0.5, "green", rotation=200.0),
    thing("cylinder", 1.2, -2.2, "blue"),
    thing("cube", 2.2, -0.9, "green", "small", rotation=45.0),
]


def test_the_camera_is_recovered_from_rounded_pixel_coordinates(folder):
    cameras, errors = fit_cameras(objects_of(SceneFiles(folder / "train.json").scenes))
    assert_allclose(cameras.T, [CAMERA] * 12, atol=0.03)
    assert errors.max() < 0.7


def test_outlines_and_readings_are_those_of_a_ray_caster(tmp_path):
    table, truth = one_scene(tmp_path, CROWD).measurements(), cast(CROWD)
    (scene,) = SceneFiles(tmp_path / "train.json").scenes
    owners = next(pictures.segment([pictures.Picture(tmp_path, scene)])).astype(int) - 1
    assert (truth == 1).sum() < 0.9 * (cast(CROWD[1:2]) == 0).sum(), "the cube is partly hidden"
    for index, row in enumerate(table.rows(named=True)):
        ours, true = owners == index, truth == index
        assert (ours & true).sum() / (ours | true).sum() > 0.94
        # The contour runs through the middles of the last pixels, a pixel short of a nearer object.
        assert row["area"] == pytest.approx(true.sum(), rel=0.04 if index < 2 else 0.02)
        colour = [row[f"{primary}-mean"] for primary in ("red", "green", "blue")]
        assert_allclose(colour, PAINTS[CROWD[index]["color"]], atol=7)


def test_a_sphere_in_the_middle_has_the_worked_values(tmp_path):
    sphere = thing("sphere", 0, 0) | {"3d_coords": [0, 0, 0.7]}
    found = one_scene(tmp_path, [sphere, thing("cube", 3, 3, size="small")])
    row = found.measurements().row(0, named=True)
    distance = np.linalg.norm(np.subtract(CAMERA, [0, 0, 0.7]))
    diameter = 2 * 525 * np.tan(np.arcsin(0.7 / distance))
    assert_allclose([row["width"], row["height"]], diameter, atol=1.2)
    assert row["xpos"] == pytest.approx(240, abs=0.6)
    assert row["area"] == pytest.approx(np.pi * diameter**2 / 4, rel=0.02)
    assert row["bb-area-ratio"] == pytest.approx(np.pi / 4, abs=0.02)
    assert row["circle-distance"] < 0.05
    assert (row["corners"], row["white-level"], row["black-level"]) == (8, 0, 0)


@pytest.mark.parametrize("tilt", [-40, -10, 0, 25])
def test_a_tilted_rectangle_keeps_its_sides(tilt):
    y, x = np.mgrid[-80:81, -80:81]
    cos, sin = np.cos(np.radians(tilt)), np.sin(np.radians(tilt))
    mask = (np.abs(x * cos + y * sin) <= 60) & (np.abs(y * cos - x * sin) <= 20)
    readings = pictures._shape(mask.astype(np.uint8), 0, 0)
    assert_allclose(readings[:6], [80.5, 80.5, 120, 40, tilt, 4], atol=0.6)


def test_an_outline_in_pieces_with_a_hole_counts_only_what_shows():
    mask = np.zeros((50, 100), np.uint8)
    mask[:41, :41] = mask[:41, 60:81] = 1
    mask[11:20, 11:20] = 0
    row = dict(zip(SENSORS, pictures._shape(mask, 0, 0), strict=False))
    assert row["area"] == pytest.approx(40 * 40 + 20 * 40 - 10 * 10, abs=3)
    assert (row["width"], row["height"]) == (80, 40)


def test_white_and_black_are_shares_of_the_objects_own_pixels():
    image = np.array([[(250, 250, 250), (10, 40, 10), (9, 9, 9), (0, 0, 250), (0, 0, 0)]], np.uint8)
    readings = pictures._colour(image, np.array([[1, 1, 1, 1, 0]], np.uint8))
    reds = [250, 10, 9, 250]
    assert_allclose([*readings[:3], readings[5]], [0.25, 0.5, np.mean(reds), np.std(reds)])


def test_rotation_is_in_radians(tmp_path):
    def widths(*rotations):
        scenes = [[thing("cube", 0, 0, rotation=turn), CROWD[3]] for turn in rotations]
        path = tmp_path / "a.json"
        path.write_text(json.dumps([{"objects": scene} for scene in scenes]))
        return load(Clevr(path=path)).readings["area"][::2]

    square, quarter_turned, eighth_turned = widths(0, np.pi / 2, np.pi / 4)
    assert quarter_turned == pytest.approx(square, rel=0.02)
    assert eighth_turned < 0.85 * square


def test_absent_pictures_and_hidden_objects_are_left_out_and_counted(tmp_path):
    behind = [thing("cube", 0, 0), thing("sphere", -1.1, 0.9, size="small"), CROWD[3]]
    assert 1 not in cast(behind)
    write_scenes(tmp_path / "train.json", tmp_path / "images", [CROWD, behind, behind[:2]])
    (tmp_path / "images" / FIRST).unlink()
    entities = load(world(tmp_path, test_share=0))
    assert entities.notices == (
        "train.json: 2 pictures (2 train, 0 test), 3 objects, 20 measured sensors.",
        "train.json: left out 1 scene without a picture.",
        "Left out as wholly hidden: 2 objects.",
    )
    assert entities.labels["shape"].to_list() == ["cube"] * 3
    drawn = entities.scenes["train"].draw(np.array([[0.0], [0.99]]))
    assert drawn.tolist() == [[0, 1], [0, 1]], "an object that is left alone makes no scene"


def begin_a_huge_picture(path):
    """Its pixels are cut off, so only a reader that does not unpack them can tell its size."""
    Image.new("1", (8000, 6000)).save(path)
    path.write_bytes(path.read_bytes()[:100])


def flip_a_byte(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:600]), "is damaged"),
        (lambda path: path.write_bytes(b""), "is damaged"),
        (lambda path: path.write_text("<html>Not found</html>"), "is damaged"),
        (flip_a_byte, "is damaged"),
        (lambda path: Image.new("RGB", (320, 240)).save(path), "has 320 × 240 pixels"),
        (begin_a_huge_picture, "has 8000 × 6000 pixels"),
    ],
)
def test_a_bad_picture_is_named(folder, spoil, message):
    spoil(folder / "images/train" / FIRST)
    with pytest.raises(InputError, match=f"{FIRST} {message}"):
        load(world(folder))


def test_files_that_do_not_belong_together_are_refused(folder):
    with pytest.raises(
        InputError, match=f"no picture of the scenes of train.json, such as {FIRST}"
    ):
        load(Clevr(path=folder / "train.json", images=folder / "images/val"))
    with pytest.raises(InputError, match=r"world\.images: .* does not exist"):
        load(Clevr(path=folder / "train.json", images=folder / "none"))
    with pytest.raises(InputError, match=r"every scene of train\.json is also in"):
        load(world(folder, test_path=folder / "train.json"))
    content = json.loads((folder / "train.json").read_text())
    content["scenes"][0]["objects"][0]["pixel_coords"][0] += 30
    (folder / "train.json").write_text(json.dumps(content))
    with pytest.raises(InputError, match=f"camera fits the scene of {FIRST}"):
        load(world(folder))
    shutil.copy(folder / "images/val/CLEVR_val_000000.png", folder / "images" / FIRST)
    with pytest.raises(InputError, match="two different pictures of one name"):
        load(world(folder))


def test_without_opencv_the_error_names_the_install_command(folder, monkeypatch):
    monkeypatch.setattr("sim.errors.find_spec", lambda name: None)
    with pytest.raises(InputError, match=r'OpenCV.*pip install "\.\[pictures\]"'):
        load(world(folder))


def test_recombined_scenes_mix_the_pictures_of_one_split_only(folder):
    entities = load(world(folder, recombine=True, test_share=0.25, scene_size=(3, 5)))
    assert entities.training.sum() == 9 * 4
    assert np.ptp(entities.training.reshape(12, 4).astype(int), axis=1).max() == 0
    for split, scenes in entities.scenes.items():
        drawn = scenes.draw(np.random.default_rng(0).random((500, scenes.width)))
        members = np.flatnonzero(entities.training == (split == "train"))
        assert set(drawn[drawn >= 0]) == set(members)
        assert set((drawn >= 0).sum(axis=1)) == {3, 4, 5}
        assert (drawn[:, 0] // 4 != drawn[:, 1] // 4).mean() > 0.5


def test_a_scenes_split_does_not_depend_on_pictures_or_on_recombining(folder):
    whole = load(Clevr(path=folder / "train.json", test_share=0.5)).training
    (folder / "images/train" / FIRST).unlink()
    assert load(world(folder, test_share=0.5, recombine=True)).training.tolist() == list(whole[4:])


def test_only_changed_batches_are_measured_again(folder, tmp_path, measured, cache):
    first = world(folder).measurements()
    moved = folder.rename(tmp_path / "moved")
    new_process()
    assert world(moved).measurements().equals(first)
    assert len(measured) == 12
    Image.new("RGB", (480, 320), "white").save(moved / "images/train" / FIRST)
    changed = world(moved).measurements()
    assert len(measured) == 16
    assert changed["white-level"].to_list() == [1] * 4 + [0] * 44
    for entry in cache.glob("*.parquet"):
        entry.write_bytes(entry.read_bytes()[:100])
    new_process()
    assert world(moved).measurements().equals(changed)


def test_an_interrupted_job_continues_and_shows_progress(folder, measured, monkeypatch, caplog):
    last = folder / "images/train/CLEVR_train_000011.png"
    content = last.read_bytes()
    last.write_bytes(b"")
    monkeypatch.setattr(pictures, "PROGRESS_SECONDS", 0)
    with pytest.raises(InputError):
        world(folder).measurements()
    assert "Measured 8 of 12 pictures." in caplog.messages
    last.write_bytes(content)
    measured.clear()
    assert world(folder).measurements().height == 48
    assert len(measured) == 4


@pytest.mark.slow
def test_several_processes_measure_the_same(folder, monkeypatch, cache):
    monkeypatch.setattr(pictures, "BATCH", 4)
    alone = world(folder).measurements()
    shutil.rmtree(cache)
    new_process()
    monkeypatch.setattr(pictures, "PICTURES_PER_WORKER", 6)
    assert world(folder).measurements().equals(alone)


def test_the_command_saves_a_table_that_is_the_same_world(folder, tmp_path):
    out, both = tmp_path / "table.csv", world(folder, test_path=folder / "val.json")
    arguments = ["measure", folder / "train.json", folder / "images", "--out", out]
    arguments += ["--test-scenes", folder / "val.json", "--outlines", tmp_path / "outlines"]
    for code in (0, 2):
        with pytest.raises(SystemExit) as ended:
            main([str(word) for word in arguments])
        assert ended.value.code == code
    labels = ["size", "colour", "material", "shape"]
    assert pl.read_csv(out).columns == ["scene", "split", *labels, *SENSORS]
    table, ours = load(Table(path=out, scene="scene", split="split", labels=labels)), load(both)
    assert table.readings.equals(ours.readings.select(table.readings.columns))
    assert table.training.tolist() == ours.training.tolist() == [True] * 48 + [False] * 12
    assert len(list((tmp_path / "outlines").iterdir())) == 15


def test_outlines_are_drawn_on_the_edges_of_the_objects(tmp_path):
    from scipy import ndimage

    drawn = (np.asarray(one_scene(tmp_path, CROWD).outlines(FIRST)) == 255).all(axis=2)
    truth = cast(CROWD).repeat(2, axis=0).repeat(2, axis=1)
    edges = ndimage.maximum_filter(truth, 2) != ndimage.minimum_filter(truth, 2)
    assert ndimage.distance_transform_edt(~edges)[drawn].max() <= 4
    assert ndimage.distance_transform_edt(~drawn)[edges].max() <= 4


@pytest.mark.slow
def test_a_run_keeps_cutouts_of_what_words_were_said_of(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(pictures, "MAX_CUT_OUT", 10)
    pictured = world(folder, test_path=folder / "val.json", recombine=True)
    out = tmp_path / "run"
    run(Scenario(world=pictured, games=2000, test_games=500), out, report=False)
    colours = load(pictured).labels["colour"]
    (folder / "images/train" / FIRST).unlink()
    with pytest.raises(InputError, match="images has changed"):
        resume(out, games=3000)
    shutil.rmtree(folder)
    stored = pl.read_parquet(out / "worlds/cutouts-0.parquet")
    assert stored["entity"].to_list() == [*range(40), *range(48, 60)]
    for entity, jpeg in stored.rows():
        assert_allclose(
            Image.open(BytesIO(jpeg)).getpixel((40, 40)), PAINTS[colours[entity]], atol=25
        )
    results = Results(out)
    games = results.evaluation_games().drop_nulls("form")
    form = games["form"][0]
    shown = results.plot_cutouts([form], evaluation="test").frame
    said = games.filter(form=form)["topic"].value_counts().sort(-pl.col("count").cast(int), "topic")
    assert shown.select("topic", "uses").rows() == said.head(10).rows()
    assert "Words in pictures" in results.report().read_text(encoding="utf-8")


def test_a_run_without_pictures_has_no_cutouts(play):
    with pytest.raises(Absent, match="no cut-outs"):
        play(Scenario(world=Shapes(scenes=50), games=100, test_games=0)).plot_cutouts()


def test_the_scenarios_take_the_pictures_of_the_data_folder(rendered, tmp_path, monkeypatch):
    monkeypatch.setenv("KOINESIM_DATA", str(tmp_path))
    monkeypatch.setattr("sim.worlds.datasets.user_cache_path", lambda name: tmp_path / "none")
    assert clevr_world() == Shapes()
    for name, splits in (("clevr", ["train", "val"]), ("cogent", ["trainA", "valA", "valB"])):
        shutil.copytree(rendered / "images", tmp_path / name / "images")
        for split in splits:
            source = rendered / ("train.json" if "train" in split else "val.json")
            shutil.copy(source, tmp_path / name / f"CLEVR_{split}_scenes.json")
    for name in ("clevr", "het-10", "cogent-b"):
        assert "15 pictures (12 train, 3 test)" in check(builtin.load(name))[0]
    notices = run(builtin.load("cogent-b").changed({"games": 100}), tmp_path / "b", report=False)
    assert notices.evaluations()["name"].sort().to_list() == ["CoGenT B", "test"]


@pytest.fixture(scope="module")
def official(data):
    """The first 120 official pictures at hand, and their measurements."""
    path = data / "clevr/CLEVR_train_scenes_1000.json"
    found = [*pictures.PicturedScenes(path, None, data / "clevr/images").pictures.values()][:120]
    return objects_of([one.scene for one in found]), pictures.measure_pictures(found)


def test_an_official_objects_colour_can_be_read_from_its_measured_colour(official):
    objects, table = official
    means = table.select("red-mean", "green-mean", "blue-mean").to_numpy()
    hues, known = means / means.sum(axis=1, keepdims=True), objects.scene % 2 == 0
    centres = np.array([hues[known & (objects.colour == c)].mean(axis=0) for c in range(8)])
    read = np.linalg.norm(hues[~known, None] - centres, axis=2).argmin(axis=1)
    assert (read == objects.colour[~known]).mean() > 0.98


def test_official_areas_agree_with_the_authors_statistics(official):
    area = official[1]["area"]
    assert area.mean() == pytest.approx(3250.48, rel=0.1)
    assert area.median() == pytest.approx(2240.5, rel=0.1)


def test_simulated_sensors_agree_with_measured_ones_object_by_object(official):
    objects, table = official
    simulated = simulate(objects, np.random.default_rng(0))
    loose = dict.fromkeys(("corners", "wh-ratio", "bb-area-ratio", "black-level"), 0.65)
    loose |= {"white-level": 0.5, "angle": 0.4} | {name: 0.7 for name in SENSORS if "std" in name}
    for name in SENSORS:
        # A sphere's smallest rectangle has no angle to speak of.
        these = (objects.shape != 2) | (name != "angle")
        ours, true = simulated[name].to_numpy()[these], table[name].to_numpy()[these]
        assert np.corrcoef(ours, true)[0, 1] > loose.get(name, 0.95), name
        assert abs(ours.mean() - true.mean()) < 0.2 * true.std(), name
        assert 0.45 < ours.std() / true.std() < 1.3, name
