"""Synthetic camera frames, a detector that needs no training, and a webhook receiver on this machine."""

import json
import socket
import threading
import time
from contextlib import contextmanager
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import av
import cv2
import numpy as np
from PIL import Image

from firesmoke import Detector
from firesmoke.engine import WatchConfig, watch
from tests.helpers import detections

START = datetime(2024, 7, 1, 12, tzinfo=UTC).timestamp()
LEFT, RIGHT = (40, 100, 70, 140), (220, 60, 250, 100)
RED = (255, 0, 0)


class RedBlobs(Detector):
    """Takes every red patch for a fire."""

    classes, image_size, read_size, held_out, parameters, gflops = ("fire",), 320, 320, (), 0, 0.0

    def candidates(self, frames, floor):
        results = []
        for frame in frames:
            red = cv2.inRange(frame.pixels, (180, 0, 0), (255, 70, 70))
            stats = cv2.connectedComponentsWithStats(red)[2][1:]
            results.append(detections([(x, y, x + w, y + h, 0.9, 0) for x, y, w, h, _ in stats], self.classes))
        return results

    def recipe(self):
        raise NotImplementedError


def view(index=0, fires=(), pan=0, light=1.0, scene=0):
    """A 320x240 frame of textured ground with sensor noise. `pan` moves the scene, fires included, to the right."""
    ground = cv2.resize(
        np.random.default_rng(scene).uniform(60, 170, (40, 120)), (720, 240), interpolation=cv2.INTER_CUBIC
    )
    grey = light * (ground[:, 200 - pan : 520 - pan] + np.random.default_rng([index, 1]).normal(0, 2, (240, 320)))
    pixels = np.repeat(grey.clip(0, 255).astype(np.uint8)[..., None], 3, 2)
    for x1, y1, x2, y2 in fires:
        pixels[y1:y2, x1 + pan : x2 + pan] = RED
    return pixels


def save_frame(folder, pixels, seconds):
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{datetime.fromtimestamp(seconds, UTC):%Y%m%dT%H%M%S}Z.png"
    Image.fromarray(pixels).save(hidden := folder / ".upload.png", compress_level=0)
    return hidden.rename(path)


def time_lapse(folder, frames, first=0):
    """A frame a minute; None leaves one out."""
    for minute, pixels in enumerate(frames, first):
        if pixels is not None:
            save_frame(folder, pixels, START + 60 * minute)
    return folder


def write_video(path, frames, rate=30):
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", rate, {"preset": "ultrafast", "g": "10"}, width=320, height=240)
        for pixels in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))
        container.mux(stream.encode())
    return path


def events_in(folder):
    path = folder / "events.jsonl"
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def replay(source, out, detector=None, **settings):
    watch(
        WatchConfig(sources=[source] if source else [], out=out, zone="UTC", **settings),
        detector=detector or RedBlobs(),
    )
    return events_in(out)


def timeline(events):
    """Each event as its kind and minute."""
    return [
        (event["kind"], round((datetime.fromisoformat(event["time"]).timestamp() - START) / 60)) for event in events
    ]


def wait_for(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return result


@contextmanager
def watching(out, detector=None, **settings):
    """Runs `watch` in a thread, and yields the list that its events arrive in."""
    events, stop = [], threading.Event()
    config = WatchConfig(out=out, **{"drain_seconds": 5} | settings)
    thread = threading.Thread(target=watch, args=(config, events.append, stop, detector or RedBlobs()))
    thread.start()
    try:
        yield events
    finally:
        stop.set()
        thread.join()


def kinds(events):
    return [event["kind"] for event in events]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def serving(answer, port=0):
    """`answer(request, body)` gives the status, headers and content. Yields the server's address."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, headers, content = answer(self, self.rfile.read(int(self.headers.get("content-length", 0))))
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            for chunk in [content] if isinstance(content, bytes) else content:
                self.wfile.write(chunk)

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", port), Handler) as server:
        server.handle_error = lambda *_: None  # clients hang up on streams
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@contextmanager
def receiver(status_for=lambda event: 200, port=0):
    """Yields the address and the list of the events that were accepted."""
    accepted = []

    def answer(request, body):
        event = json.loads(body)
        if (status := status_for(event)) == 200:
            accepted.append(event)
        return status, {}, b""

    with serving(answer, port) as address:
        yield address, accepted
