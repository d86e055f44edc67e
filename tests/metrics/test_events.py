import numpy as np
import pytest

from firesmoke import InputError
from firesmoke.data.formats.events import read_events
from firesmoke.engine import EvaluateConfig, evaluate
from firesmoke.metrics.events import Course, score_alarms
from tests.cameras import LEFT, RIGHT, START, RedBlobs, time_lapse, view
from tests.helpers import voc_xml, write

FIRST, LATER = np.array([100.0, 100, 200, 200]), np.array([300.0, 0, 600, 200])
FIRE = Course(0, 7200, 3600, np.array([4200, 6000]), np.array([FIRST, LATER]))
CLEAR = Course(0, 18_000, None, np.empty(0), np.empty((0, 4)))


def test_worked_scores():
    young = np.array([140.0, 180, 150, 200])
    alarms = [[(3000, FIRST), (3660, LATER), (3780, young), (6100, LATER)], [(5, FIRST), (9000, FIRST)], []]
    assert score_alarms([FIRE, CLEAR, FIRE], alarms) == {
        "fires": 2,
        "fires_found": 1,
        "minutes": [3, None],
        "median_minutes": 3,
        "false_alarms": 3,
        "clear_days": pytest.approx(7 / 24),
        "false_alarms_per_day": pytest.approx(72 / 7),
        "off_plume_alarms": 1,
        "repeated_alarms": 1,
    }


def test_an_alarm_over_the_whole_frame_is_not_on_the_plume():
    assert score_alarms([FIRE], [[(4200, np.array([0, 0, 640, 480]))]])["fires_found"] == 0


@pytest.mark.parametrize(
    "text",
    [
        "sequence,ignition\nval/a,2024-07-01T12:00:00\nval/b,\n",
        "\ufeff\r\nIgnition; Sequence;note\r\n2024-07-01 12:00;val\\a;x\r\n;;\r\n;val/b/\r\n",
        '"sequence"\t"ignition"\n"./val/a"\t"2024/07/01 12:00:00"\nval/b',
    ],
)
def test_events_as_users_save_them(tmp_path, text):
    for name in "ab":
        (tmp_path / "val" / name).mkdir(parents=True)
    events = read_events(write(tmp_path / "events.csv", text))
    assert [event[:2] for event in events] == [(str(tmp_path / "val/a"), START), (str(tmp_path / "val/b"), None)]


@pytest.fixture
def scored(tmp_path, monkeypatch):
    """A lamp flares before the fire, whose first frames have no label."""
    monkeypatch.setattr("firesmoke.engine.evaluation.load_detector", lambda _: RedBlobs())
    folder = time_lapse(tmp_path / "val/a", [view(i, [RIGHT] * (i < 3) + [LEFT] * (i >= 10)) for i in range(16)])
    for index, path in enumerate(sorted(folder.iterdir())):
        if not 10 <= index < 14:
            write(path.with_suffix(".xml"), voc_xml([("fire", LEFT, 0)] * (index >= 14), (320, 240)))

    def scores(row, **settings):
        write(tmp_path / "events.csv", f"sequence,ignition\n{row}\n")
        return evaluate(EvaluateConfig(data=tmp_path, weights=["x"], threshold=0.5, **settings)).get("events")

    return scores


def test_evaluate_replays_unlabelled_frames_too(scored):
    scores = scored("val/a,2024-07-01T12:09:30Z")
    assert (scores["minutes"], scores["false_alarms"]) == ([2.5], 1)
    assert scores["false_alarms_per_day"] == pytest.approx(1440 / 9.5)
    assert scored("val/a,2024-07-01T12:09:30Z", confirm_frames=4)["false_alarms"] == 0


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("val/b,", "events.csv:2: there is no folder"),
        ("val/a,7/1/2024 12:09", "write the time"),
        ("val/a,2024-07-01 12:09 PM", "write the time"),
        ("val/a,2024-07-01T12:09:30", "offset"),
        ("val/a,2024-07-01T13:09:30Z", "later than"),
        ("val/a,", "ignition is missing"),
    ],
)
def test_doubtful_events_give_no_scores(scored, row, message):
    assert scored(row) is None
    with pytest.raises(InputError, match=message):
        scored(row, events=True)
