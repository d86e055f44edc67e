import errno
import json
import logging
import random
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing
from pathlib import Path

import pytest
import standardwebhooks

from firesmoke import InputError
from firesmoke.alerts.outbox import Outbox
from firesmoke.cli import main
from firesmoke.errors import RunStoppedError
from tests.cameras import (
    LEFT,
    RIGHT,
    START,
    events_in,
    free_port,
    kinds,
    receiver,
    replay,
    save_frame,
    serving,
    time_lapse,
    view,
    wait_for,
    watching,
)
from tests.helpers import write


@pytest.fixture
def two_fires(tmp_path):
    return time_lapse(tmp_path / "north", [view(i, [LEFT] * (i < 4) + [RIGHT] * (i >= 10)) for i in range(14)])


@pytest.mark.parametrize("secret", [None, "whsec_c2VjcmV0IG9mIHRoZSB0ZXN0cw=="])
def test_events_arrive_as_stored_and_an_independent_library_accepts_the_signature(
    two_fires, tmp_path, monkeypatch, secret
):
    monkeypatch.setenv("FIRESMOKE_WEBHOOK_SECRET", secret or "")
    requests = []
    with serving(lambda request, body: (requests.append((body, dict(request.headers))), (204, {}, b""))[1]) as address:
        events = replay(two_fires, tmp_path / "out", webhook=address)
    checker = standardwebhooks.Webhook(secret or (tmp_path / "out/webhook-secret").read_text().strip())
    assert {own["id"]: own for own in (checker.verify(*request) for request in requests)} == {
        e["id"]: e for e in events
    }
    assert kinds(events) == ["alarm", "cleared", "alarm"]
    assert secret or (tmp_path / "out/webhook-secret").stat().st_mode & 0o077 == 0


def test_a_failing_receiver_is_retried_with_back_off_and_in_order(two_fires, tmp_path):
    attempts = []

    def status_for(event):
        attempts.append((event["id"], time.monotonic()))
        return 503 if sum(name == event["id"] for name, _ in attempts) <= 2 * (event["kind"] == "alarm") else 200

    with receiver(status_for) as (address, accepted):
        alarm, cleared, _ = replay(two_fires, tmp_path / "out", webhook=address)
    first, second, third = (when for name, when in attempts if name == alarm["id"])
    assert second - first >= 0.5 and third - second >= 1
    assert accepted.index(alarm) < accepted.index(cleared) and len(accepted) == 3


@pytest.mark.parametrize("trouble", ["rejected", "slow"])
def test_one_event_blocks_no_later_alarm(two_fires, tmp_path, trouble):
    release = threading.Event()

    def status_for(event):
        if event.get("box") == list(LEFT):
            release.wait(30 * (trouble == "slow"))
            return 400
        return 200

    with receiver(status_for) as (address, accepted):
        with pytest.raises(RunStoppedError, match="stored but not delivered"):
            replay(two_fires, tmp_path / "out", webhook=address, drain_seconds=1)
        release.set()
    assert [event["box"] for event in accepted if event["kind"] == "alarm"] == [list(RIGHT)]


def test_an_event_is_on_disk_before_it_is_sent(two_fires, tmp_path):
    with receiver(lambda event: 200 if event in events_in(tmp_path / "out") else 400) as (address, accepted):
        replay(two_fires, tmp_path / "out", webhook=address, drain_seconds=0.4)
    assert len(accepted) == 3


def test_a_full_disk_blocks_no_alarm_and_the_events_are_stored_later(tmp_path, monkeypatch):
    def no_space(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    def full(self):
        raise sqlite3.OperationalError("database or disk is full")

    (folder := tmp_path / "north").mkdir()
    with (
        receiver() as (address, accepted),
        watching(out := tmp_path / "out", sources=[folder], follow=True, webhook=address),
    ):
        wait_for(lambda: accepted)
        with monkeypatch.context() as patch:
            patch.setattr(Outbox, "_write", full)
            patch.setattr("firesmoke.alerts.evidence.write_file", no_space)
            time_lapse(folder, [view(i, [LEFT]) for i in range(3)])
            wait_for(lambda: "alarm" in kinds(accepted))
            assert not events_in(out)
        assert wait_for(lambda: events_in(out)) == [accepted[-1]]
    assert accepted[-1]["picture"] is None


def test_kills_with_the_receiver_down_lose_no_event_and_repeat_no_alarm(tmp_path):
    folder, out, port, rng, stored = tmp_path / "north", tmp_path / "out", free_port(), random.Random(0), {}
    settings = {"sources": [str(folder)], "follow": True, "out": str(out), "webhook": f"http://127.0.0.1:{port}"}
    program = f"from tests.cameras import *; watch(WatchConfig(**{settings}), detector=RedBlobs())"
    # One fire burns throughout, and a second comes and goes.
    frames = (view(i, [LEFT] + [RIGHT] * (i % 12 < 4)) for i in range(1000))
    minute = 0
    folder.mkdir()
    for _ in range(8):
        (out / "status.json").unlink(missing_ok=True)
        with subprocess.Popen([sys.executable, "-c", program], cwd=Path(__file__).parents[2]) as process:
            wait_for((out / "status.json").exists)
            for _ in range(rng.randint(3, 9)):
                save_frame(folder, next(frames), START + 60 * (minute := minute + 1))
            time.sleep(rng.uniform(0.2, 0.4))
            process.kill()
        with closing(sqlite3.connect(out / "outbox.sqlite")) as database:
            now = {name: json.loads(body) for name, body in database.execute("SELECT id, body FROM events")}
        assert stored.items() <= now.items()
        stored = now

    with receiver(port=port) as (_, accepted), watching(**settings):
        wait_for(lambda: stored.keys() <= {event["id"] for event in accepted})
    events = events_in(out)
    assert events[: len(stored)] == list(stored.values()) and all(event in accepted for event in events)
    boxes = [event["box"] for event in events if event["kind"] == "alarm"]
    assert boxes.count(list(LEFT)) == 1
    assert 1 <= boxes.count(list(RIGHT)) <= minute // 12 + 1


def test_a_torn_copy_of_the_events_is_mended(two_fires, tmp_path):
    events = replay(two_fires, out := tmp_path / "out")
    write(out / "events.jsonl", (out / "events.jsonl").read_bytes()[:-40])
    assert replay(two_fires, out) == events


def test_one_folder_serves_one_watch(two_fires, tmp_path):
    (out := tmp_path / "out").mkdir()
    with closing(Outbox(out)), pytest.raises(InputError, match="another `watch`"):
        replay(two_fires, out)


def test_heartbeats_carry_each_cameras_age(two_fires, tmp_path):
    settings = {"sources": [two_fires], "follow": True, "heartbeat_seconds": 0.2}
    with receiver() as (address, accepted), watching(tmp_path / "out", webhook=address, **settings):
        wait_for(
            lambda: any(
                e["kind"] == "heartbeat" and e["cameras"][0]["frames"] and e["cameras"][0]["age_seconds"] > 0.4
                for e in accepted
            )
        )
    assert "heartbeat" not in kinds(events_in(tmp_path / "out"))
    assert len(json.loads((tmp_path / "out/status.json").read_text())["cameras"][0]["open_alarms"]) == 1


def test_secrets_reach_no_log_file_or_event(tmp_path, caplog, capfd, monkeypatch):
    monkeypatch.setattr(logging.getLogger("firesmoke"), "propagate", True)
    caplog.set_level(logging.DEBUG)
    with serving(lambda *_: (403, {}, b"")) as address:
        tail = f"//user:hunter2@{address[7:]}/hunter2?key=hunter2"
        settings = {"sources": [f"{scheme}:{tail}" for scheme in ("http", "rtsp", "rtmp")], "webhook": f"http:{tail}"}
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(threading, "excepthook", lambda failure: print(failure.exc_value))
            with watching(tmp_path / "out", blind_seconds=0.5, drain_seconds=0, **settings) as events:
                wait_for(lambda: len(events) == 3)
    assert {event["camera"] for event in events} == {f"{scheme}://{address[7:]}" for scheme in ("http", "rtsp", "rtmp")}
    files = b"".join(path.name.encode() + path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert b"hunter2" not in files + (caplog.text + "".join(capfd.readouterr())).encode()
    assert "403" in caplog.text


@pytest.mark.parametrize(
    "arguments",
    [
        ["--weights", "starter", "rtsp://u:hunter2@127.0.0.1/hunter2"],
        ["ftp://u:hunter2@127.0.0.1/", "--weights", "starter"],
        ["u:hunter2@127.0.0.1/live", "--weights", "starter"],
        [".", "--weights", "starter", "--webhok", "https://127.0.0.1/hunter2"],
        [".", "--weights", "starter", "--webhook", "127.0.0.1/hunter2"],
        [".", "--threshold", "https://127.0.0.1/a b/hunter2"],
        ["--config", "unknown.yaml"],
        ["--config", "flat.yaml"],
    ],
)
def test_mistakes_show_no_secret(arguments, capsys):
    write(Path("unknown.yaml"), "cameras:\n- url: rtsp://u:hunter2@127.0.0.1/a\n")
    write(Path("flat.yaml"), "cameras: rtsp://u:hunter2/x@127.0.0.1/a\n")
    try:
        status = main(["watch", *arguments])
    except SystemExit as stop:
        status = stop.code
    assert status == 2 and "hunter2" not in "".join(capsys.readouterr())
