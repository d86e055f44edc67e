"""`watch` on recordings."""

from datetime import datetime

import numpy as np
import pytest
from PIL import Image

from firesmoke import InputError
from firesmoke.cli import main
from firesmoke.config import WatchConfig
from firesmoke.engine import train, watch
from tests.cameras import LEFT, RIGHT, RedBlobs, events_in, kinds, replay, time_lapse, timeline, view, write_video
from tests.helpers import quick, write


@pytest.fixture
def story(tmp_path):
    return lambda frames, **settings: replay(time_lapse(tmp_path / "north", frames), tmp_path / "out", **settings)


def test_one_alarm_then_cleared(story):
    alarm, cleared = events = story([view(i, [LEFT] * (3 <= i < 9)) for i in range(17)])
    assert timeline(events) == [("alarm", 5), ("cleared", 14)]
    assert alarm["incident"] == cleared["incident"] and alarm["id"] != cleared["id"]
    assert (alarm["camera"], alarm["time"], alarm["box"]) == ("north", "2024-07-01T12:05:00+00:00", list(LEFT))
    assert alarm["first_seen"] == "2024-07-01T12:03:00+00:00"


def test_a_second_plume_during_an_open_alarm(story):
    events = story([view(i, [LEFT] + [RIGHT] * (i >= 6)) for i in range(10)])
    assert timeline(events) == [("alarm", 2), ("alarm", 8)]
    assert [event["box"] for event in events] == [list(LEFT), list(RIGHT)]


def test_a_steady_fire_that_burns_from_the_start_is_announced_once_and_never_cleared(story):
    assert timeline(story([view(i, [LEFT]) for i in range(40)])) == [("alarm", 2)]


@pytest.mark.parametrize("light", [0, 0.05])
def test_night_is_no_fault_and_flame_in_it_is_found(story, light):
    events = story([view(i, [LEFT] * (12 <= i < 16), light=light) for i in range(24)])
    assert timeline(events) == [("alarm", 14), ("cleared", 21)]


def test_dusk_does_not_clear_a_fire_that_only_daylight_shows(story):
    assert timeline(story([view(i, [LEFT]) if i < 4 else view(i, light=0.05) for i in range(20)])) == [("alarm", 2)]


def test_a_camera_that_shifts_keeps_its_fire_and_still_finds_a_new_one(story):
    new = (LEFT[0] - 90, LEFT[1], LEFT[2] - 90, LEFT[3])  # it lies where the first one was in the frame
    events = story([view(i, [LEFT] + [new] * (i >= 8), pan=90 * (i >= 4)) for i in range(16)])
    assert timeline(events) == [("alarm", 2), ("alarm", 10)]


def test_a_moving_camera_at_30_frames_a_second(tmp_path):
    clip = write_video(tmp_path / "20240701T120000Z.mp4", [view(i, [(10, 100, 18, 108)], pan=2 * i) for i in range(90)])
    (alarm,) = replay(clip, tmp_path / "out")
    assert alarm["time"] == "2024-07-01T12:00:01+00:00"


@pytest.mark.parametrize("filler", [None, view(3)], ids=["gap", "frozen"])
def test_time_without_a_picture_is_blind_and_clears_nothing(story, filler):
    frames = [view(i, [LEFT]) for i in range(3)] + [view(3)] + [filler] * 26 + [view(i, [LEFT]) for i in range(4)]
    events = story(frames)
    assert timeline(events) == [("alarm", 2), ("blind", 8), ("recovered", 30)]
    assert events[1]["incident"] == events[2]["incident"] != events[0]["incident"]


def test_a_time_lapse_video_takes_its_interval(tmp_path):
    clip = write_video(tmp_path / "20240701T120000Z.mp4", [view(i, [LEFT] * (i < 4)) for i in range(12)])
    with pytest.raises(InputError, match=r"too short ever to alarm.*--interval"):
        replay(clip, tmp_path / "out")
    assert timeline(replay(clip, tmp_path / "out", interval=60)) == [("alarm", 2), ("cleared", 9)]


def test_two_frames_are_an_error_each_time(story):
    for _ in range(2):
        with pytest.raises(InputError, match="north is too short"):
            story([view(0, [LEFT]), view(1, [LEFT])])


def test_frames_without_times_need_an_interval_and_go_by_number(tmp_path):
    (folder := tmp_path / "frames").mkdir()
    for index in range(12):
        Image.fromarray(view(index, [LEFT] * (index >= 9))).save(folder / f"frame{index}.png")
    with pytest.raises(InputError, match=r"has no time.*--interval"):
        replay(folder, tmp_path / "out")
    (alarm,) = replay(folder, tmp_path / "out", interval=30)
    seen, raised = (datetime.fromisoformat(alarm[key]) for key in ("first_seen", "time"))
    assert (raised - seen).seconds == 60


def test_two_cameras_in_one_source_are_refused(tmp_path):
    for name in ("a", "b"):
        time_lapse(tmp_path / "both" / name, [view(i) for i in range(3)])
    with pytest.raises(InputError, match="several cameras"):
        replay(tmp_path / "both", tmp_path / "out")


def test_a_damaged_frame_is_named_and_the_rest_are_searched(tmp_path):
    folder = time_lapse(tmp_path / "north", [view(i, [LEFT]) for i in range(4)])
    write(folder / "20240701T120030Z.jpg", b"")
    result = watch(WatchConfig(sources=[folder], out=tmp_path / "out"), detector=RedBlobs())
    assert result.events == {"alarm": 1} and "20240701T120030Z.jpg" in result.unreadable[0]


def test_a_second_run_carries_on_with_the_open_alarm(story, tmp_path):
    story([view(i, [LEFT]) for i in range(5)])
    alarm, cleared = story([view(i, [LEFT] * (i < 10)) for i in range(17)])
    assert (cleared["kind"], cleared["incident"]) == ("cleared", alarm["incident"])


def test_each_camera_has_its_own_masks_threshold_zone_and_bearing(tmp_path):
    folder = time_lapse(tmp_path / "frames", [view(i, [LEFT, RIGHT]) for i in range(4)])
    cameras = [
        {"name": "masked", "masks": [[30, 90, 80, 150]], "zone": "Europe/Madrid", "heading": 350, "field_of_view": 90},
        {
            "name": "polygon",
            "masks": [[[160, 0], [320, 0], [320, 240]], [40, 130, 70, 140]],
            "latitude": 1,
            "longitude": 2,
        },
        {"name": "../strict", "threshold": 0.95},
    ]
    settings = {"cameras": [camera | {"source": str(folder)} for camera in cameras], "out": str(tmp_path / "out")}
    watch(WatchConfig.from_yaml(write(tmp_path / "cameras.yaml", settings)), detector=RedBlobs())
    masked, polygon = sorted(events_in(tmp_path / "out"), key=lambda event: event["camera"])
    assert (masked["box"], polygon["box"]) == (list(RIGHT), list(LEFT))
    assert masked["time"] == "2024-07-01T14:02:00+02:00"
    assert masked["place"] == {"bearing": pytest.approx(np.degrees(np.arctan(75 / 160)) - 10, abs=0.05)}
    assert polygon["place"] == {"camera": {"latitude": 1, "longitude": 2}}


@pytest.mark.parametrize(
    ("camera", "message"),
    [
        ({"masks": [[0.1, 0.1, 0.5, 0.5]]}, "in pixels"),
        ({"zone": "CEST+2"}, "no time zone"),
        ({"heading": 10}, "field_of_view"),
        ({"treshold": 0.3}, "treshold"),
    ],
)
def test_mistakes_in_a_camera_are_named(camera, message):
    with pytest.raises(InputError, match=message):
        WatchConfig(cameras=[camera | {"source": "rtsp://host/a"}])


def test_evidence_is_undrawn_and_trains_as_clear_images(story, tmp_path, few_scenes):
    (alarm,) = story([view(i, [LEFT]) for i in range(4)])
    out = tmp_path / "out"
    newest, drawn = (np.asarray(Image.open(out / name)).astype(int) for name in (alarm["frames"][0], alarm["picture"]))
    assert len(alarm["frames"]) == 3
    assert np.abs(newest - view(2, [LEFT])).mean() < 2 < np.abs(drawn - newest)[LEFT[1], LEFT[0] : LEFT[2]].mean()
    run = train(quick([few_scenes, out / "evidence" / alarm["incident"]], tmp_path / "run", batch_size=1))
    assert len((run.folder / "history.csv").read_text().splitlines()) == 2 and not run.unreadable


@pytest.mark.parametrize("megabytes", [0, 0.2])
def test_the_evidence_cap_drops_old_images_and_no_event(story, tmp_path, megabytes):
    events = story([view(i, [LEFT] * (i % 10 < 3)) for i in range(33)], evidence_mb=megabytes)
    alarms, out = [event for event in events if event["kind"] == "alarm"], tmp_path / "out"
    assert len(alarms) == 4
    assert sum(path.stat().st_size for path in out.rglob("*.jpg")) <= megabytes * 1e6
    kept = [bool(alarm["picture"]) and (out / alarm["picture"]).exists() for alarm in alarms]
    assert (kept[0], kept[-1]) == (False, megabytes > 0)


def test_the_command_with_trained_weights(smoke_run, scenes, tmp_path, capsys):
    burning = next(p for p in sorted(scenes.glob("val/*.jpg")) if p.with_suffix(".txt").read_text())
    pixels, rng = np.asarray(Image.open(burning)), np.random.default_rng(0)
    folder = time_lapse(
        tmp_path / "north", [pixels ^ rng.integers(2, size=pixels.shape, dtype=np.uint8) for _ in range(4)]
    )
    assert main(["watch", str(folder), "--weights", str(smoke_run.best), "--out", str(tmp_path / "out")]) == 0
    assert set(kinds(events := events_in(tmp_path / "out"))) == {"alarm"}
    assert events[0]["time"] in capsys.readouterr().out


def test_a_blind_limit_below_the_frame_interval_still_alarms(story):
    assert ("alarm", 2) in timeline(story([view(i, [LEFT]) for i in range(4)], blind_seconds=20))


def test_another_recording_of_the_same_name_gets_its_own_alarm(tmp_path):
    for flight in ("first", "second"):
        events = replay(time_lapse(tmp_path / flight / "north", [view(i, [LEFT]) for i in range(4)]), tmp_path / "out")
    assert kinds(events) == ["alarm", "alarm"]


def test_frames_from_before_an_earlier_run_are_searched(story, tmp_path):
    time_lapse(tmp_path / "north", [view(i) for i in range(4)], first=4)
    assert story([]) == []
    assert timeline(story([view(i, [LEFT]) for i in range(4)])) == [("alarm", 2)]


def test_evidence_within_the_source_is_not_watched(tmp_path):
    folder = time_lapse(tmp_path / "north", [view(i, [LEFT]) for i in range(4)])
    assert replay(folder, folder / "out") == replay(folder, folder / "out") != []


def test_a_camera_that_shows_another_scene_in_every_frame_is_blind(story):
    (blind,) = story([view(i, scene=i) for i in range(9)])
    assert (blind["kind"], blind["reason"]) == ("blind", "each frame shows another scene")


def test_a_fire_is_confirmed_even_where_the_view_cannot_be_followed(story):
    assert timeline(story([view(i, [LEFT], scene=i) for i in range(4)])) == [("alarm", 2)]


def test_a_motion_model_on_a_fast_camera_confirms_over_minutes(tmp_path):
    detector = RedBlobs()
    detector.uses_motion = True
    folder = time_lapse(tmp_path / "north", [view(i, [LEFT] * (5 <= i < 12 or i >= 40)) for i in range(55)])
    (alarm,) = replay(folder, tmp_path / "out", detector, interval=10)
    assert alarm["time"] == "2024-07-01T12:08:20+00:00"
