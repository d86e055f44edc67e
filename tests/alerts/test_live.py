"""`watch` on live sources, all served from this machine."""

import itertools
import os
import shutil
import signal
import socket
import subprocess
import threading
import time
from contextlib import ExitStack
from datetime import datetime

import pytest

from firesmoke.reports.drawing import to_jpeg
from tests.cameras import (
    LEFT,
    START,
    RedBlobs,
    free_port,
    kinds,
    save_frame,
    serving,
    time_lapse,
    view,
    wait_for,
    watching,
    write_video,
)
from tests.helpers import write

JPEG = {"content-type": "image/jpeg"}


def test_a_followed_folder_goes_blind_by_its_own_timer_and_keeps_its_alarm(tmp_path):
    folder = time_lapse(tmp_path / "north", [view(0)])
    settings = {"sources": [folder], "follow": True, "blind_seconds": 1.5, "clear_seconds": 0.1}
    with watching(tmp_path / "out", **settings) as events:
        for second in range(1, 4):
            save_frame(folder, view(second, [LEFT]), START + second)
        wait_for(lambda: len(events) == 2)
        path = save_frame(tmp_path / "elsewhere", view(9, [LEFT]), START + 3600)
        write(folder / path.name, path.read_bytes()[:500])  # an upload in progress
        time.sleep(0.4)
        assert len(events) == 2
        write(folder / path.name, path.read_bytes())
        wait_for(lambda: len(events) == 3)
    assert kinds(events) == ["alarm", "blind", "recovered"]


def test_a_stuck_model_makes_its_camera_blind(tmp_path):
    release, detector = threading.Event(), RedBlobs()
    detector.candidates = lambda frames, floor: release.wait(30) and RedBlobs().candidates(frames, floor)
    with watching(
        tmp_path / "out", detector, sources=[time_lapse(tmp_path / "a", [view()])], follow=True, blind_seconds=0.3
    ) as events:
        wait_for(lambda: events)
        release.set()
    assert events[0]["kind"] == "blind"


def test_snapshots_with_digest_login_freeze_and_recover(tmp_path):
    counter, state = itertools.count(), {"frozen": True}

    def answer(request, _):
        if 'Digest username="admin"' not in request.headers.get("authorization", ""):
            return 401, {"www-authenticate": 'Digest realm="camera", nonce="1", qop="auth"'}, b""
        return 200, JPEG, to_jpeg(view(0 if state["frozen"] else next(counter), [LEFT]))

    with serving(answer) as address:
        settings = {"interval": 0.05, "blind_seconds": 1.5, "confirm_seconds": 0.1}
        with watching(tmp_path / "out", sources=[address.replace("//", "//admin:pw@")], **settings) as events:
            wait_for(lambda: events)
            state["frozen"] = False
            wait_for(lambda: len(events) == 3)
    # However often it is fetched, one wrong picture is one frame.
    assert kinds(events) == ["blind", "recovered", "alarm"] and "frozen" in events[0]["reason"]


def test_a_slow_model_on_an_mjpeg_stream_searches_fresh_frames(tmp_path):
    def parts():
        for index in itertools.count():
            content = to_jpeg(view(index, [LEFT]))
            yield b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%s\r\n" % (len(content), content)
            time.sleep(0.02)

    def slowly(frames, floor):
        ages.append(time.time() - frames[0].seconds)
        time.sleep(0.3)
        return RedBlobs().candidates(frames, floor)

    ages, detector = [], RedBlobs()
    detector.candidates = slowly
    with (
        serving(lambda *_: (200, {"content-type": "multipart/x-mixed-replace; boundary=frame"}, parts())) as address,
        watching(tmp_path / "out", detector, sources=[address], max_fps=30) as events,
    ):
        wait_for(lambda: len(ages) >= 8)
    assert kinds(events) == ["alarm"]
    assert min(ages[5:]) < 1  # a queue would by now be 1.4 s behind


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.mark.skipif(not (shutil.which("mediamtx") and shutil.which("ffmpeg")), reason="needs mediamtx and ffmpeg")
def test_a_real_rtsp_server_that_is_paused_killed_and_restarted(tmp_path):
    port, clip = free_port(), write_video(tmp_path / "clip.mp4", [view(i, [LEFT]) for i in range(40)], rate=10)
    address = f"rtsp://127.0.0.1:{port}/tower"
    others = "".join(
        f"{name}: no\n" for name in ("rtmp", "hls", "webrtc", "srt", "api", "metrics", "pprof", "playback")
    )
    settings = f"logLevel: error\nrtspAddress: 127.0.0.1:{port}\nrtspTransports: [tcp]\n{others}paths:\n  tower:\n"
    config = write(tmp_path / "mediamtx.yml", settings)

    with ExitStack() as stack:

        def start(*command):
            process = stack.enter_context(subprocess.Popen(command, cwd=tmp_path, stdin=subprocess.DEVNULL))
            stack.callback(process.kill)
            return process

        def broadcast():
            server = start("mediamtx", config)
            wait_for(lambda: _is_listening(port))
            looping = "-loglevel", "fatal", "-re", "-stream_loop", "-1", "-i", clip
            start("ffmpeg", *looping, "-c", "copy", "-f", "rtsp", "-rtsp_transport", "tcp", address)
            return server

        server = broadcast()
        events = stack.enter_context(watching(tmp_path / "out", sources=[address], blind_seconds=3, clear_seconds=1))

        def after_the_alarm(count):
            # Starting up may itself take long enough to count as blind.
            return wait_for(
                lambda: (
                    "alarm" in kinds(events) and len(own := events[kinds(events).index("alarm") :]) >= count and own
                ),
                60,
            )

        (alarm,) = after_the_alarm(1)
        assert abs(datetime.fromisoformat(alarm["time"]).timestamp() - time.time()) < 10
        os.kill(server.pid, signal.SIGSTOP)
        after_the_alarm(2)
        os.kill(server.pid, signal.SIGCONT)
        after_the_alarm(3)
        server.kill()
        after_the_alarm(4)
        broadcast()
        assert kinds(after_the_alarm(5)) == ["alarm", "blind", "recovered", "blind", "recovered"]
    assert kinds(events).count("alarm") == 1 and "cleared" not in kinds(events)
