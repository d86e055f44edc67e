"""Run `watch` on several RTSP streams, and measure its memory, its pace and the delay from frame to webhook.

It needs mediamtx and ffmpeg, and uses only 127.0.0.1. The clip is synthetic: a fire that comes and goes.
"""

import argparse
import json
import signal
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np
import psutil

from firesmoke import Detector
from firesmoke.data.synthetic import draw_scene

RATE, BURNING_SECONDS, CLIP_SECONDS = 15, 8, 20


def write_clip(path: Path, detector: Detector, size: tuple[int, int]) -> None:
    """A scene that the detector flags, then one that it does not, under a drifting shadow so that neither freezes."""
    rng = np.random.default_rng(0)
    scenes = [cv2.resize(draw_scene(rng)[0], size) for _ in range(100)]
    scenes.sort(key=lambda scene: detector(scene, 0.01).scores.max(initial=0))
    with av.open(path, "w") as container:
        options = {"preset": "veryfast", "tune": "zerolatency", "g": str(2 * RATE), "b": "2M"}
        stream = container.add_stream("libx264", RATE, options, width=size[0], height=size[1])
        for index in range(RATE * CLIP_SECONDS):
            shade = cv2.resize(rng.integers(0, 6, (size[1] // 8, size[0] // 8, 3), np.uint8), size)
            pixels = cv2.subtract(scenes[-(index < RATE * BURNING_SECONDS)], shade)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))
        container.mux(stream.encode())


def start_receiver(messages: list[dict[str, Any]]) -> str:
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            messages.append(json.loads(self.rfile.read(int(self.headers["content-length"]))) | {"at": time.time()})
            self.send_response(204)
            self.end_headers()

        def log_message(self, *_: object) -> None:
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}"


def start(stack: ExitStack, folder: Path, *command: object) -> subprocess.Popen[bytes]:
    process = subprocess.Popen(list(map(str, command)), cwd=folder, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
    stack.enter_context(process)
    stack.callback(process.kill)
    return process


def broadcast(stack: ExitStack, clip: Path, count: int) -> list[str]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    off = "".join(f"{name}: no\n" for name in ("rtmp", "hls", "webrtc", "srt"))
    settings = clip.with_name("mediamtx.yml")
    settings.write_text(f"rtspAddress: 127.0.0.1:{port}\nrtspTransports: [tcp]\n{off}paths:\n  all_others:\n")
    start(stack, clip.parent, "mediamtx", settings)
    addresses = [f"rtsp://127.0.0.1:{port}/{index}" for index in range(count)]
    time.sleep(1)
    for address in addresses:
        looping = "-loglevel", "fatal", "-re", "-stream_loop", -1, "-i", clip
        start(stack, clip.parent, "ffmpeg", *looping, "-c", "copy", "-f", "rtsp", "-rtsp_transport", "tcp", address)
        time.sleep(0.3)
    return addresses


def show(messages: list[dict[str, Any]], megabytes: list[float], cores: float) -> None:
    beats = [message for message in messages if message["kind"] == "heartbeat"][1:]
    pace = [
        (last["frames"] - first["frames"]) / (beats[-1]["at"] - beats[0]["at"])
        for first, last in zip(beats[0]["cameras"], beats[-1]["cameras"], strict=True)
    ]
    alarms = [message for message in messages if message["kind"] == "alarm"]
    delays = [alarm["at"] - datetime.fromisoformat(alarm["time"]).timestamp() for alarm in alarms] or [np.nan]
    tenths = " ".join(f"{statistics.median(part):.0f}" for part in np.array_split(megabytes, 10))
    print(f"MB, by tenths of the run: {tenths}; {cores:.2f} cores busy")
    print(f"Frames searched a second, for each camera: {min(pace):.1f} to {max(pace):.1f}")
    print(f"{len(alarms)} alarms, {sum(message['kind'] == 'blind' for message in messages)} blind")
    print(
        "Seconds from frame to webhook: median {:.3f}, 95% {:.3f}, worst {:.3f}".format(
            *np.percentile(delays, [50, 95, 100])
        )
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--weights", default="starter")
    parser.add_argument("--streams", type=int, default=8)
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--size", type=int, nargs=2, default=(1280, 720))
    options, extra = parser.parse_known_args()  # the rest goes to `watch`
    weights = options.weights if options.weights == "starter" else Path(options.weights).absolute()

    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        write_clip(clip := Path(scratch, "clip.mp4"), Detector.load(weights), options.size)
        messages: list[dict[str, Any]] = []
        flags = (
            "--webhook",
            start_receiver(messages),
            "--clear-seconds",
            5,
            "--heartbeat-seconds",
            5,
            "--evidence-mb",
            50,
        )
        command = sys.executable, "-m", "firesmoke", "watch", *broadcast(stack, clip, options.streams)
        watch = start(stack, clip.parent, *command, "--weights", weights, *flags, *extra)
        process, megabytes = psutil.Process(watch.pid), []
        time.sleep(10)
        process.cpu_percent()
        for _ in range(round(60 * options.minutes)):
            time.sleep(1)
            megabytes.append(process.memory_info().rss / 1e6)
        show(messages, megabytes, process.cpu_percent() / 100)
        watch.send_signal(signal.SIGTERM)
        watch.wait(30)


if __name__ == "__main__":
    main()
