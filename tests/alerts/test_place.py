import json
import math
import shutil

import numpy as np
import pytest
from geographiclib.geodesic import Geodesic
from PIL import ExifTags, Image
from scipy.spatial.transform import Rotation

from firesmoke import InputError
from firesmoke.alerts.place import ground_offset, locate, moved, ray
from firesmoke.data.telemetry import FlightLog, Pose, pose_of_photo
from firesmoke.engine import PredictConfig, predict
from tests.cameras import LEFT, RedBlobs, replay, view, write_video
from tests.helpers import write

SIZE = (3600, 2400)


def at_pixel(x, y):
    return np.array([x, y, x, y], float)


def cue(second, text):
    return f"{second + 1}\n00:00:{second:02},000 --> 00:00:{second + 1:02},000\n{text}\n\n"


@pytest.mark.parametrize(
    ("name", "latitudes", "longitudes"),
    [
        ("air2s.srt", (41, 42), (2, 3)),  # Spain
        ("mavic_air2.srt", (41, 42), (2, 3)),
        ("matrice_300.srt", (36, 37), (-7, -6)),
        ("p4p_sample.SRT", (47, 48), (8, 9)),  # Switzerland
        ("mavic_mini.SRT", (48, 49), (-122, -121)),  # the United States
        ("broken_incomplete2.SRT", (-35, -34), (-58, -57)),  # Argentina
    ],
)
def test_real_flight_logs_land_in_their_countries(real_data, name, latitudes, longitudes):
    log = FlightLog(real_data / "samples/drone-telemetry" / name)
    for pose in map(log.at, (0, 0.22, 3, 1000)):
        assert latitudes[0] < pose.latitude < latitudes[1] and longitudes[0] < pose.longitude < longitudes[1]
        assert locate(pose, at_pixel(0, 0), SIZE).keys() == {"camera"}


def test_the_real_photos_footprint(real_data):
    pose, size = pose_of_photo(str(real_data / "samples/drone-photo/DJI_0020.JPG")), (4000, 2250)
    assert (pose.latitude, pose.longitude) == pytest.approx((46.842778, -91.994299), abs=1e-6)
    left, right, top = (ground_offset(pose, np.array(xy), size) for xy in ((0, 1125), (4000, 1125), (2000, 0)))
    assert 69 < np.linalg.norm(right - left) < 76
    assert math.degrees(math.atan2(*top)) == pytest.approx(44, abs=0.5)


@pytest.mark.parametrize(
    ("pitch", "pixel", "east", "north"),
    [
        (-45, (1800, 1200), 100, 0),
        (-30, (1800, 1200), 173.205, 0),
        (-45, (1800, 2400), 33.333, 0),  # tan(45° - atan(12/24)) = 1/3
        (-30, (3600, 1200), 173.205, -150),  # 200 m along the axis, times 18/24, to the right of east
    ],
)
def test_oblique_rays_against_worked_geometry(pitch, pixel, east, north):
    pose = Pose(40, -3, height=100, yaw=90, pitch=pitch, focal_length=24)
    place = locate(pose, at_pixel(*pixel), SIZE)
    line = Geodesic.WGS84.Inverse(40, -3, place["ground"]["latitude"], place["ground"]["longitude"])
    assert line["s12"] == pytest.approx(math.hypot(east, north), abs=0.03)
    assert line["azi1"] == pytest.approx(math.degrees(math.atan2(east, north)), abs=0.05) == place["bearing"]
    assert 0.2 * line["s12"] < place["ground"]["uncertainty_m"] < 0.4 * line["s12"]


def test_rays_equal_scipys_rotations():
    rng = np.random.default_rng(0)
    for yaw, pitch, roll, x, y in rng.uniform([-180, -90, -180, 0, 0], [180, 30, 180, *SIZE], (50, 5)):
        in_camera = [1, (x - 1800) / 2400, (y - 1200) / 2400]
        north, east, down = Rotation.from_euler("ZYX", [yaw, pitch, roll], degrees=True).apply(in_camera)
        pose = Pose(yaw=yaw, pitch=pitch, roll=roll, focal_length=24)
        assert ray(pose, np.array([x, y]), SIZE) == pytest.approx([east, north, -down])


@pytest.mark.parametrize("changes", [{"pitch": -2}, {"pitch": 10}, {"height": -20}, {"height": None}])
def test_no_ground_point_is_made_up(changes):
    pose = Pose(
        **{"latitude": 40, "longitude": -3, "height": 100, "yaw": 0, "pitch": -45, "focal_length": 24} | changes
    )
    assert locate(pose, at_pixel(1800, 1200), SIZE).keys() == {"camera", "bearing"}


def test_the_date_line_wraps():
    assert moved(0, 179.9999, np.array([1000, 0]))[1] == pytest.approx(-179.99112, abs=1e-5)


@pytest.mark.parametrize(("newline", "space"), [("\r\n", " "), ("\r", "\xa0")])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("HOME(149.0,-20.0) GPS(149.0251,-20.2533,16) BAROMETER:1.9", Pose(-20.2533, 149.0251, 1.9)),
        ("GPS(46.5,8.25,12.0M) BAROMETER:30.5M", Pose(46.5, 8.25, 30.5)),
        ("GPS (8.25, 46.5, 18), D 49.21m, H 45.60m, H.S 1.00m/s", Pose(46.5, 8.25, 45.6)),
        (
            "[focal_len: 24.00] [dzoom_ratio: 2.00], [latitude: 46.5] [longitude: 8.25] [rel_alt: 80.0 abs_alt: 900.0] "
            "[gb_yaw: -30.1 gb_pitch: -45.0 gb_roll: 0.0]",
            Pose(46.5, 8.25, 80, -30.1, -45, 0, 48),
        ),
        (
            "[focal_len : 240] [dzoom_ratio: 10000, delta:0] [latitude: 1.5] [longitude: 2.5]",
            Pose(1.5, 2.5, focal_length=24),
        ),
    ],
)
def test_log_dialects(tmp_path, text, expected, newline, space):
    content = cue(0, "GPS(0.0000,0.0000,0)") + cue(1, text) + cue(2, "[latitude: 46.5] [longitude: 8")
    log = FlightLog(write(tmp_path / "a.srt", content.replace("\n", newline).replace(" ", space)))
    assert log.at(0) == log.at(1.5) == log.at(2.5) == expected
    assert (log.at(30).age_seconds, log.at(30).yaw) == (28, None)


def test_a_log_without_a_fix_is_named(tmp_path):
    with pytest.raises(InputError, match=r"a.srt: there is no GPS position"):
        FlightLog(write(tmp_path / "a.srt", cue(0, "Hello")))


@pytest.fixture
def card(tmp_path):
    """A drone's card: a tagged photo, an untagged one, a clear one, and a video with its log."""
    (folder := tmp_path / "card/DCIM/100MEDIA").mkdir(parents=True)
    exif = Image.Exif()
    exif[ExifTags.IFD.GPSInfo] = {1: "S", 2: (33, 30, 0), 3: "E", 4: (150, 15, 0)}
    exif[ExifTags.IFD.Exif] = {ExifTags.Base.FocalLengthIn35mmFilm: 24}
    xmp = b'<x drone-dji:RelativeAltitude="+100" drone-dji:GimbalYawDegree="0" drone-dji:GimbalPitchDegree="-90"/>'
    Image.fromarray(view(0, [(150, 110, 170, 130)])).save(folder / "DJI_0001.JPG", exif=exif, xmp=xmp, subsampling=0)
    Image.fromarray(view(0, [LEFT])).save(folder / "<b>#2.png")
    Image.fromarray(view()).save(folder / "DJI_0003.JPG", exif=exif)
    write_video(folder / "DJI_0004.MP4", [view(i, [LEFT] * (i >= 10)) for i in range(40)], rate=10)
    entries = (cue(s, f"2024-07-01 12:00:0{s}\n[latitude: 41.{s}] [longitude: 2.5]") for s in range(4))
    write(folder / "DJI_0004.SRT", "".join(entries))
    return tmp_path / "card"


def test_predict_on_a_card_gives_one_page_and_geojson(card, tmp_path, monkeypatch):
    monkeypatch.setattr("firesmoke.engine.prediction.load_detector", lambda _: RedBlobs())
    shutil.move(predict(PredictConfig(sources=[card], out=tmp_path / "out")).folder, out := tmp_path / "moved")
    photo, video = json.loads((out / "finds.geojson").read_text())["features"]
    assert photo["geometry"]["coordinates"] == pytest.approx([150.25, -33.5], abs=1e-5)
    assert (photo["properties"]["point_is"], video["properties"]["point_is"]) == ("ground", "camera")
    assert "flat ground" in photo["properties"]["assumes"]
    assert video["geometry"]["coordinates"] == [2.5, 41.1] and video["properties"]["seconds"] == 1
    assert (out / video["properties"]["picture"]).is_file()
    page = (out / "finds.html").read_text()
    assert page.count("<figure>") == 3 and "<b>" not in page and "%232.png" in page


def test_a_drones_alarm_has_the_logs_time_and_position(card, tmp_path):
    (alarm,) = replay(card / "DCIM/100MEDIA/DJI_0004.MP4", tmp_path / "out")
    assert (alarm["time"], alarm["place"]) == (
        "2024-07-01T12:00:02+00:00",
        {"camera": {"latitude": 41.2, "longitude": 2.5}},
    )
