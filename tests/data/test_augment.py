import albumentations
import numpy as np
import pytest
from PIL import Image

import firesmoke
from firesmoke.data.augment import Strengths, move_boxes, rotation_about
from firesmoke.data.dataset import Sample
from firesmoke.data.letterbox import Letterbox
from firesmoke.data.loader import Loader
from firesmoke.data.store import ImageStore
from firesmoke.data.view import View
from firesmoke.data.weather import Night, Veil

NO_COLOUR = (0, 0, 0)
firesmoke.register("augmentation", "crop-and-turn")(
    lambda: albumentations.Compose([albumentations.RandomCrop(90, 80), albumentations.RandomRotate90(p=1)])
)


def test_letterbox_vector():
    plan = Letterbox.plan((1920, 1080), 640, square=True)
    canvas = plan.apply(np.zeros((1080, 1920, 3), np.uint8))
    assert (plan.fitted, plan.corner) == ((640, 360), (0, 140))
    assert canvas[:, 0, 0].tolist() == [114] * 140 + [0] * 360 + [114] * 140
    assert plan.to_original(np.array([[-5.0, 140, 320, 640]])).tolist() == [[0, 0, 960, 1080]]
    assert Letterbox.plan((1920, 1080), 640).canvas == (640, 384)


@pytest.mark.parametrize(("ellipse", "size"), [(False, [84.641016, 106.602540]), (True, [60.827625, 88.881944])])
def test_rotation_vector(ellipse, size):
    (box,) = move_boxes(np.array([[370.0, 300, 470, 340]]), rotation_about((320, 320), 60), ellipse)
    assert [*(box[:2] + box[2:]) / 2, *box[2:] - box[:2]] == pytest.approx([370, 233.397460, *size], abs=1e-5)


@pytest.fixture
def loader_of(tmp_path):
    """Black images with one red (class 0) or green (class 1) rectangle."""
    rng, samples = np.random.default_rng(0), []
    for index in range(8):
        size, corner = rng.integers(150, 300, 2).tolist(), rng.integers(20, 60, 2)
        box, image = [*corner, *corner + rng.integers(40, 80, 2)], Image.new("RGB", size)
        image.paste(("red", "lime")[index % 2], box)
        image.save(path := tmp_path / f"{index}.png")
        known = ("fire",) if index % 4 == 0 else None
        samples.append(Sample(str(path), tuple(size), np.array([box], float), np.array([index % 2]), known))
    whole = View(128)
    return lambda view=whole, **options: Loader(
        samples, ("fire", "smoke"), ImageStore(view), 8, **{"seed": 0} | options
    )


@pytest.mark.parametrize("options", [{}, {"pipeline": "crop-and-turn"}, {"view": View(128, tile=96)}])
@pytest.mark.parametrize(("mosaic", "scale"), [(0, 1), (1, 1), (1, 0.75)])
def test_boxes_follow_their_pixels(loader_of, mosaic, scale, options):
    batch = loader_of(**options).batch(0, Strengths(mosaic, hsv=NO_COLOUR, scale=scale, stretch=1 - scale))
    assert len(batch.boxes) >= 4
    for box, label, image in zip(batch.boxes, batch.labels, batch.image_of_box, strict=True):
        x1, y1, x2, y2 = box.round().astype(int)
        left, top = max(x1 - 3, 0), max(y1 - 3, 0)
        painted = Image.fromarray(batch.images[image, top : y2 + 3, left : x2 + 3, label] > 127).getbbox()
        assert np.add(painted, [left, top] * 2) == pytest.approx(box, abs=1.3)


def test_rotated_boxes_enclose_their_pixels(loader_of):
    batch = loader_of().batch(0, Strengths(0, zoom=0, shift=0, hsv=NO_COLOUR, rotation="corners"))
    for box, label, image in zip(batch.boxes, batch.labels, batch.images, strict=True):
        if box.min() > 0 and box.max() < 128:
            assert Image.fromarray(image[..., label] > 127).getbbox() == pytest.approx(box, abs=1.5)
    assert len(np.unique(batch.boxes, axis=0)) == 8


def test_batches_depend_on_seed_and_step_alone(loader_of):
    def images(step, rank=0, ranks=1, **options):
        return loader_of(pipeline="crop-and-turn", **options).batch(step, Strengths(), rank, ranks).images

    assert np.array_equal(images(3)[1::2], images(3, rank=1, ranks=2))
    assert not np.array_equal(images(3), images(4))
    assert not np.array_equal(images(3), images(3, seed=1))


def test_a_mosaic_holds_no_class_that_is_masked_in_it(loader_of):
    for step in range(4):
        batch = loader_of().batch(step, Strengths())
        assert batch.known[batch.image_of_box, batch.labels].all()
        assert batch.known.sum(0).tolist() == [8, 6]


def test_tiled_training_sees_objects_at_their_own_size(loader_of):
    loader, widths = loader_of(View(64, tile=128)), set()
    for step in range(6):
        boxes = loader.batch(step, Strengths(zoom=0)).boxes
        widths |= set((boxes[:, 2] - boxes[:, 0]).round(3).tolist())
    assert {float(sample.boxes[0, 2] - sample.boxes[0, 0]) for sample in loader.samples} <= widths


def test_fog_follows_the_scattering_model():
    pixels = np.full((8, 8, 3), 40, np.uint8)
    Veil(np.full((4, 4), 0.25, np.float32), (200, 200, 240)).apply(pixels)
    assert (pixels == [160, 160, 190]).all()


def test_night_darkens_smoke_and_keeps_flame():
    pixels = np.full((20, 40, 3), 200, np.uint8)
    pixels[:, 20:] = flame = (255, 150, 30)
    Night(np.full(3, 0.25)).apply(pixels)
    assert (pixels[10, 5].tolist(), pixels[10, 35].tolist()) == ([50] * 3, list(flame))


def test_weather_changes_pixels_and_no_box(loader_of):
    plain, foggy = (loader_of().batch(0, Strengths(weather=chance)) for chance in (0, 1))
    assert np.array_equal(plain.boxes, foggy.boxes)
    assert (plain.images != foggy.images).any((1, 2, 3)).all()
