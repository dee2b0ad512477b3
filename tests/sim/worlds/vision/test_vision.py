"""The simulated sensors, against exact geometry and against CLEVR's own scene files."""

import json

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import least_squares
from scipy.spatial import ConvexHull

from sim import Clevr, InputError, Shapes
from sim.worlds.vision import camera
from sim.worlds.vision.camera import POSITION, Objects, outlines, project


def load(world):
    return world.load(np.random.default_rng(0))


def objects(shapes, centres, rotation=0.0):
    count, centre = len(shapes), np.array(centres, np.float32).T
    zeros = np.zeros(count, int)
    pixel = project(centre, POSITION[:, None])
    turn = np.full(count, rotation, np.float32)
    return Objects(zeros, np.array(shapes), zeros, zeros, zeros, centre, turn, pixel)


def surface(shape):
    points = np.random.default_rng(0).standard_normal((3, 5000))
    if shape == camera.CUBE:
        return 0.85 * np.sign(points) + 0.15 * points / np.linalg.norm(points, axis=0)
    if shape == camera.CYLINDER:
        return np.vstack([points[:2] / np.hypot(*points[:2]), np.sign(points[2])])
    return points / np.linalg.norm(points, axis=0)


@pytest.mark.parametrize("shape", range(3), ids=camera.SHAPES)
@pytest.mark.parametrize("centre", [(0, 0, 0.7), (2.5, -2, 0.35), (-3, -3, 0.7), (1, 3, 0.35)])
def test_an_outline_is_the_hull_of_the_projected_surface(shape, centre):
    cos, sin = np.cos(0.4), np.sin(0.4)
    turned = np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]]) @ surface(shape)
    image = project(np.array(centre)[:, None] + centre[2] * turned, POSITION[:, None])[:2]
    along = np.column_stack([np.cos(camera.DIRECTIONS), np.sin(camera.DIRECTIONS)]) @ image
    solid = objects([shape], [centre], rotation=0.4)
    area, extent = outlines(solid)
    assert_allclose(area[0], ConvexHull(image.T).volume, rtol=0.02)
    # A linear projection misses that near edges look longer, by up to radius over depth.
    assert_allclose(extent[:, 0], np.ptp(along, axis=1), rtol=centre[2] / solid.pixel[2, 0])


def test_only_the_farther_object_is_hidden_by_the_counted_share():
    scene = objects([camera.SPHERE] * 3, [(-1, 1.5, 0.7), (0, 0, 0.7), (3, 3, 0.35)])
    area, _ = outlines(scene)
    x, y = np.meshgrid(np.arange(0, 480, 0.5), np.arange(0, 320, 0.5))
    far, near, _ = (
        np.hypot(x - at[0], y - at[1]) < np.sqrt(size / np.pi)
        for at, size in zip(scene.pixel.T, area, strict=True)
    )
    assert (far & near).any()
    covered = camera.Overlaps(scene.scene, scene.pixel, area)
    across, down = x[far & ~near], y[far & ~near]
    counted = [np.ptp(np.cos(a) * across + np.sin(a) * down) for a in camera.DIRECTIONS]
    diameters = np.tile(2 * np.sqrt(area / np.pi), (len(counted), 1))
    assert_allclose(covered.visible(diameters)[:, 0], counted, atol=1.5)
    assert_allclose(
        covered.hidden,
        [(far & near).sum() / far.sum(), 0, 0],
        atol=0.005,
    )


def test_the_camera_explains_the_pixel_coordinates_of_real_scenes(data):
    scenes = json.loads((data / "clevr/CLEVR_val_scenes_500.json").read_text())["scenes"]
    for scene in [scene for scene in scenes if len(scene["objects"]) > 6][:25]:
        points, pixels = (
            np.array([thing[key] for thing in scene["objects"]]).T
            for key in ("3d_coords", "pixel_coords")
        )

        def error(position, points=points, pixels=pixels):
            return ((project(points, position[:, None]) - pixels) * [[1], [1], [100]]).ravel()

        fit = least_squares(error, POSITION.astype(float))
        assert np.abs(fit.fun).max() < 1
        assert np.abs(fit.x - POSITION).max() < camera.JITTER + 0.05


def test_generated_scenes_read_like_real_ones(data):
    real = load(Clevr(path=data / "clevr/CLEVR_train_scenes_1000.json")).readings
    generated = load(Shapes(scenes=2000)).readings
    spread = np.array(real.std().row(0))
    assert_allclose(np.subtract(generated.mean().row(0), real.mean().row(0)) / spread, 0, atol=0.1)
    assert_allclose(generated.std().row(0), spread, rtol=0.15)


def test_shapes_has_every_kind_of_object_and_readings_follow_labels():
    entities = load(Shapes(scenes=500))
    assert entities.labels.columns == ["size", "colour", "material", "shape"]
    assert entities.labels.n_unique() == 2 * 8 * 2 * 3
    assert entities.readings.width == 20
    assert np.isfinite(entities.readings.to_numpy()).all()
    assert "simulated sensors" in entities.notices[0]
    table = entities.readings.hstack(entities.labels)

    def mean(sensor, **label):
        return table.filter(**label)[sensor].mean()

    assert 3.5 < mean("area", size="large") / mean("area", size="small") < 4.5
    assert mean("red-mean", colour="red") > 1.8 * mean("blue-mean", colour="red")
    assert mean("white-level", material="metal") > mean("white-level", material="rubber")
    assert mean("circle-distance", shape="sphere") < mean("circle-distance", shape="cube") / 2


def test_shapes_holds_out_whole_scenes_of_3_to_10_objects():
    entities = load(Shapes(scenes=200))
    for split, count in (("train", 180), ("test", 20)):
        drawn = entities.scenes[split].draw((np.arange(count)[:, None] + 0.5) / count)
        in_split = np.flatnonzero(entities.training == (split == "train"))
        assert sorted(drawn[drawn >= 0]) == in_split.tolist()
        assert set((drawn >= 0).sum(axis=1)) <= set(range(3, 11))


def test_the_runs_seed_splits_the_scenes_and_the_worlds_seed_generates_them():
    entities = load(Shapes(scenes=200))
    other_run = Shapes(scenes=200, test_share=0.11).load(np.random.default_rng(1))
    assert other_run.readings.equals(entities.readings)
    assert (entities.training < other_run.training).any()
    assert not load(Shapes(scenes=200, seed=1)).readings.equals(entities.readings)


@pytest.mark.parametrize(
    ("cogent", "dull", "vivid"), [("A", "cube", "cylinder"), ("B", "cylinder", "cube")]
)
def test_cogent_restricts_colours_by_shape(cogent, dull, vivid):
    labels = load(Shapes(scenes=200, cogent=cogent)).labels
    colours = {shape: set(rows["colour"]) for (shape,), rows in labels.group_by("shape")}
    assert colours[dull] == {"gray", "blue", "brown", "yellow"}
    assert colours[vivid] == {"red", "green", "purple", "cyan"}
    assert len(colours["sphere"]) == 8


THING = {
    "shape": "cube",
    "color": "red",
    "material": "metal",
    "size": "small",
    "3d_coords": [1, 2, 0.35],
    "pixel_coords": [330, 140, 11.5],
    "rotation": 30,
}
OTHER = THING | {"shape": "sphere", "3d_coords": [-1, -2, 0.35], "pixel_coords": [130, 150, 10.6]}


def scene_file(path, *scenes):
    path.write_text(json.dumps({"scenes": [{"objects": scene} for scene in scenes]}), "utf-8-sig")
    return path


def test_clevr_keeps_its_files_scenes_labels_and_split(tmp_path):
    train = scene_file(tmp_path / "a.json", [THING, OTHER], [THING])
    entities = load(Clevr(path=train, test_path=scene_file(tmp_path / "b.json", [OTHER, THING])))
    assert entities.training.tolist() == [True, True, False, False]
    assert entities.labels.row(0) == ("small", "red", "metal", "cube")
    assert entities.readings.select(pl.col("xpos", "ypos")).row(2) == (130, 150)
    assert "left out 1 scene" in entities.notices[1]


@pytest.mark.parametrize(
    ("thing", "message"),
    [
        (THING | {"color": "pink"}, "scene 1: the color 'pink' is none of"),
        (THING | {"3d_coords": [0, float("nan"), 1]}, "scene 1: the 3d_coords"),
        ({"shape": "cube"}, "scene 1: 'color' is missing"),
    ],
)
def test_a_bad_scene_is_named(tmp_path, thing, message):
    with pytest.raises(InputError, match=message):
        load(Clevr(path=scene_file(tmp_path / "a.json", [THING, OTHER], [thing, OTHER])))
