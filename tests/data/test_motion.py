import itertools
from dataclasses import replace
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from PIL import ExifTags, Image

from firesmoke import Detector, InputError
from firesmoke.data.augment import Strengths
from firesmoke.data.dataset import Sample
from firesmoke.data.frames import read_frame
from firesmoke.data.loader import Loader
from firesmoke.data.motion import History, _median
from firesmoke.data.sequences import Sequences
from firesmoke.data.shift import landmarks, view_shift
from firesmoke.data.store import ImageStore
from firesmoke.data.times import iso_time, parse_time, time_of_image
from firesmoke.data.view import View
from firesmoke.engine import EvaluateConfig, PredictConfig, evaluate, predict, train
from tests.cameras import LEFT, START, kinds, replay, save_frame, time_lapse, view
from tests.helpers import quick, voc_xml, write

MOTION = View(320, motion=True)


def through_history(frames, period=60):
    history = History(320)
    return [history.add(replace(read_frame(pixels), seconds=START + period * i)) for i, pixels in enumerate(frames)]


def with_plume(pixels, box=LEFT, brightness=20):
    pixels[box[1] : box[3], box[0] : box[2]] += brightness
    return pixels


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("20190925T194002Z", "2019-09-25T19:40:02+00:00"),
        ("cam2_20190925T194002", "2019-09-25T19:40:02+02:00"),
        ("north 2019-01-25_19-40-02", "2019-01-25T19:40:02+01:00"),
        ("DJI_20190925194002_0001_D", "2019-09-25T19:40:02+02:00"),
        ("192.168.1.64_01_20190925194002123_TIMING", "2019-09-25T19:40:02.123+02:00"),
        ("2019-09-25T19:40:02.5-07:00", "2019-09-25T19:40:02.500-07:00"),
        ("20190925T194002+0530", "2019-09-25T19:40:02+05:30"),
        ("2019-09-25 9:40", "2019-09-25T09:40:00+02:00"),
        ("20190925-194002-0100", "2019-09-25T19:40:02+02:00"),  # a counter, not an offset
        ("1569440402_+00060", "2019-09-25T19:40:02+00:00"),
        ("DJI_0001", None),
        ("20191325T194002", None),
    ],
)
def test_times_in_names(text, expected):
    assert parse_time(text, ZoneInfo("Europe/Madrid")) == (expected and datetime.fromisoformat(expected).timestamp())


def test_exif_time_with_and_without_its_offset(tmp_path):
    for offset, expected in (({}, "12:00:00"), ({ExifTags.Base.OffsetTimeOriginal: "-07:00"}, "19:00:00")):
        exif = Image.Exif()
        exif[ExifTags.IFD.Exif] = {ExifTags.Base.DateTimeOriginal: "2024:07:01 12:00:00"} | offset
        Image.new("RGB", (8, 8)).save(path := tmp_path / "a.jpg", exif=exif)
        assert iso_time(time_of_image(str(path), UTC), UTC) == f"2024-07-01T{expected}+00:00"


def test_view_shift():
    first = landmarks(view(0))
    for pan in (-100, -7, 0, 30, 110):
        assert view_shift(first, landmarks(view(1, [LEFT], pan))) * (320, 240) == pytest.approx([pan, 0], abs=1.5)
    assert view_shift(first, landmarks(view(1, scene=1))) is None
    assert not view_shift(first, landmarks(view(1, light=0.02))).any()


def test_the_median_equals_numpys():
    for count in range(1, 7):
        images = np.random.default_rng(count).integers(0, 256, (count, 9, 9), np.uint8)
        assert np.abs(_median(list(images)) - np.median(images, 0)).max() <= 0.5


def test_a_faint_plume_stands_out_and_a_change_of_exposure_does_not():
    frames = [view(i) for i in range(10)] + [with_plume(view(10) + 15)]
    changes = MOTION.prepare(through_history(frames)[-1]).pixels[..., 1:].astype(float) - 114
    assert changes[105:135, 45:65].mean((0, 1)) == pytest.approx([100, 100], abs=5)
    assert np.abs(changes[:, 100:].mean((0, 1))).max() < 2


@pytest.mark.parametrize("change", [{"pan": 40}, {"scene": 1}])
def test_history_resets_when_the_view_changes(change):
    frames = through_history([view(i, **change if i >= 8 else {}) for i in range(12)])
    assert (MOTION.prepare(frames[8]).pixels[..., 1:] == 114).all()
    assert 0 < MOTION.prepare(frames[11]).pixels[..., 1:].std() < 20  # sensor noise alone


def test_history_is_bounded_and_the_same_at_any_rate():
    pixels = view()
    for period in (2, 60):
        history = History(32)
        for index in range(3600 // period):
            frame = history.add(replace(read_frame(pixels), seconds=period * index))
        assert [frame.seconds - old.seconds for old in frame.earlier] == pytest.approx(
            [120, 360, 600, 840, 1080, 1320], abs=25
        )
        assert len(history._kept) < 35


def test_a_dataset_gives_the_same_input_as_a_live_camera_and_never_crosses_sequences(tmp_path):
    frames = [with_plume(view(i), brightness=i) for i in range(30)]
    paths = sorted(time_lapse(tmp_path / "a", frames).iterdir())
    other_folder = next(time_lapse(tmp_path / "b", [view()], first=30).iterdir())
    other_name = next(time_lapse(tmp_path / "c", [view()], first=30).iterdir())
    other_name = other_name.rename(tmp_path / "a" / f"south_{other_name.name}")
    sequences = Sequences(320)
    for path, live in zip(paths, through_history(frames), strict=True):
        assert np.array_equal(MOTION.read(str(path), sequences).pixels, MOTION.prepare(live).pixels)
    assert sequences.read(str(other_folder)).earlier == sequences.read(str(other_name)).earlier == ()


@pytest.fixture(scope="module")
def towers(tmp_path_factory):
    """Synthetic sequences whose plumes are just more ground, so that only their arrival shows them."""
    root, rng, rows = tmp_path_factory.mktemp("towers"), np.random.default_rng(0), ["sequence,ignition"]
    for split, scene in [*itertools.product(["train"], range(10)), ("val", 10), ("val", 11)]:
        corner = rng.integers(20, 140, 2)
        box = [*corner, *corner + rng.integers(50, 90, 2)]
        frames = [view(i, scene=scene) for i in range(9)]
        for index in range(4, 9):
            inside = np.s_[box[1] : box[3], box[0] : box[2]]
            frames[index][inside] = view(index, scene=100 + index)[inside]
        for index, path in enumerate(sorted(time_lapse(root / split / str(scene), frames).iterdir())):
            if index != 4:
                write(path.with_suffix(".xml"), voc_xml([("smoke", box, 0)] * (index > 4), (320, 240)))
        rows.append(f"{split}/{scene},2024-07-01T12:03:30Z")
    write(root / "events.csv", "\n".join(rows))
    return root


def test_a_motion_model_from_training_to_an_alarm(towers, tmp_path):
    run = train(quick([towers], tmp_path / "run", motion=True, image_size=96, epochs=20, batch_size=8, validations=1))
    assert run.metrics["AP50"] > 0.7
    metrics = evaluate(EvaluateConfig(data=towers, weights=[run.best], out=tmp_path / "scores"))
    assert metrics["AP"] == pytest.approx(run.metrics["AP"])
    assert (metrics["events"]["minutes"], metrics["events"]["false_alarms"]) == ([2.5, 2.5], 0)
    assert "fires found" in (tmp_path / "scores/report.html").read_text()
    (alarm,) = events = replay(towers / "val/10", tmp_path / "out", Detector.load(run.best))
    assert (kinds(events), alarm["time"]) == (["alarm"], "2024-07-01T12:06:00+00:00")
    with pytest.raises(InputError, match="motion model"):
        predict(PredictConfig(sources=[towers], weights=[run.best]))
    with pytest.raises(InputError, match="motion model"):
        Detector.load(run.best)(view())


def test_motion_without_times_is_refused(few_scenes):
    with pytest.raises(InputError, match="motion needs each frame's time"):
        train(quick([few_scenes], motion=True))


def test_motion_on_frames_hours_apart_is_refused(tmp_path):
    for split, hour in itertools.product(("train", "val"), range(2)):
        path = save_frame(tmp_path / split, view(hour), START + 3600 * hour)
        write(path.with_suffix(".xml"), voc_xml([("smoke", LEFT, 0)], (320, 240)))
    with pytest.raises(InputError, match="no motion to learn"):
        train(quick([tmp_path], motion=True))


def test_pasted_plumes_are_labelled_where_they_land(tmp_path):
    for name in ("burning", "clear"):
        frames = [view(0), view(0), with_plume(view(0), brightness=20 * (name == "burning"))]
        time_lapse(tmp_path / name, frames)
    burning, clear = (str(max((tmp_path / name).iterdir())) for name in ("burning", "clear"))
    samples = [
        Sample(burning, (320, 240), np.array([LEFT], float), np.array([0])),
        Sample(clear, (320, 240), np.empty((0, 4)), np.empty(0, int)),
    ]
    loader = Loader(samples, ["smoke"], ImageStore(MOTION), 16, seed=0)
    plain, pasted = (loader.batch(0, Strengths(0, 0, 0, hsv=(0, 0, 0), paste=chance)) for chance in (0, 1))
    assert len(pasted.boxes) >= len(plain.boxes) + 8
    for index, (before, after) in enumerate(zip(plain.images, pasted.images, strict=True)):
        new = pasted.boxes[pasted.image_of_box == index][(plain.image_of_box == index).sum() :]
        changed = Image.fromarray((before != after).any(2)).getbbox()
        assert new.ravel() == pytest.approx(changed or (), abs=1)
