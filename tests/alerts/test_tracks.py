import numpy as np
import pytest

from firesmoke.alerts.tracks import Observation, Rule, Tracker
from tests.helpers import detections

A, B = (100, 100, 140, 160), (400, 200, 440, 260)
STILL = np.zeros(2)


def run(frames, period, threshold=0.3):
    """From each frame's rows of box and score, the times at which alarms open and clear."""
    tracker, opened, cleared = Tracker(Rule(threshold)), [], []
    for index, rows in enumerate(frames):
        found = detections(sorted(([*row, 0] for row in rows), key=lambda row: -row[4]))
        new, over = tracker.update(Observation(index * period, (640, 480), found, STILL))
        opened, cleared = opened + [index * period] * len(new), cleared + [index * period] * len(over)
    return opened, cleared


@pytest.mark.parametrize(("period", "alarm_after", "clear_after"), [(1 / 30, 1, 300), (1, 2, 300), (60, 120, 360)])
def test_one_alarm_and_one_clearing_at_any_rate(period, alarm_after, clear_after):
    burning, after = max(round(5 / period), 8), round(400 / period) + 1
    opened, cleared = run([[]] * 100 + [[(*A, 0.6)]] * burning + [[]] * after, period)
    assert opened == pytest.approx([100 * period + alarm_after], abs=0.04)
    assert cleared == pytest.approx([(99 + burning) * period + clear_after], abs=0.04)


@pytest.mark.parametrize("period", [1 / 30, 60])
def test_one_wrong_frame_in_a_hundred_raises_nothing(period):
    wrong = np.random.default_rng(0).random(3000) < 0.01
    assert run([[(*A, 0.99)] if flag else [] for flag in wrong], period) == ([], [])


def test_a_burst_shorter_than_the_confirmation_raises_nothing():
    assert run([[(*A, 0.99)]] * 20 + [[]] * 100, 1 / 30) == ([], [])


@pytest.mark.parametrize("period", [1 / 30, 60])
def test_a_flickering_fire_raises_one_alarm(period):
    seen = np.random.default_rng(0).random(300) < 0.8
    assert [len(times) for times in run([[(*A, 0.6)] if flag else [] for flag in seen], period)] == [1, 0]


@pytest.mark.parametrize(
    ("scores", "alarms"), [((0.3,) * 3, 1), ((0.29,) * 9, 0), ((0.15, 0.4, 0.8), 1), ((1, 0.08, 0.08), 0)]
)
def test_weak_sightings_count_by_their_geometric_mean(scores, alarms):
    assert len(run([[(*A, score)] for score in scores], 60)[0]) == alarms


def test_a_flame_and_its_plume_in_pieces_are_one_fire():
    pieces = [(100, 200, 130, 230, 0.9), (90, 120, 160, 195, 0.7), (140, 40, 260, 130, 0.5)]
    assert run([pieces] * 10, 60) == ([120], [])


def test_a_faint_cloud_over_both_does_not_hide_a_second_fire():
    cloud = (0, 0, 640, 400, 0.1)
    frames = [[(*A, 0.8)]] * 4 + [[cloud]] * 2 + [[(*A, 0.8), (*B, 0.8), cloud]] * 4
    assert run(frames, 60) == ([120, 480], [])


def test_fires_that_grow_together_stay_open_without_a_third_alarm():
    frames = [[(*A, 0.8), (*B, 0.8)]] * 4 + [[(100, 100, 440, 260, 0.8)]] * 20
    assert run(frames, 60) == ([120, 120], [])
