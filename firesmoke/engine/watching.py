"""The `watch` job: a thread for each camera, a shared pool for the model, and one timer."""

import json
import logging
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from firesmoke.alerts.camera import Camera, new_id
from firesmoke.alerts.evidence import Evidence
from firesmoke.alerts.outbox import Event, Outbox
from firesmoke.alerts.webhook import Webhook, signing_key
from firesmoke.config import WatchConfig
from firesmoke.data.feeds.feed import Shot
from firesmoke.data.feeds.opening import open_feeds
from firesmoke.data.frames import UnreadableImageError
from firesmoke.data.times import iso_time
from firesmoke.engine.outputs import output_folder
from firesmoke.engine.stopping import deferred_signals
from firesmoke.errors import InputError, RunStoppedError
from firesmoke.files import write_file
from firesmoke.inference.detector import Detector
from firesmoke.inference.loading import load_detector
from firesmoke.threads import core_count, worker_pool

log = logging.getLogger(__name__)

LIVE_FOLDER = "runs/watch"  # never numbered, so that a restart finds its open alarms
_TICK = 0.1


@dataclass
class Watch:
    folder: Path
    events: Counter[str] = field(default_factory=Counter)  # of this run, by kind
    frames: int = 0
    unreadable: list[str] = field(default_factory=list)


def watch(
    config: WatchConfig,
    on_event: Callable[[Event], None] | None = None,
    stop: threading.Event | None = None,
    detector: Detector | None = None,
) -> Watch:
    """Runs until the sources end or `stop` is set. `detector` takes the place of the config's weights."""
    detector = detector or load_detector(config)
    classes, feeds = detector.select(config.classes), open_feeds(config.all_cameras(), detector.read_size)
    is_live = any(feed.is_live for feed in feeds)
    result = Watch(output_folder(config.out or (LIVE_FOLDER if is_live else None), "replay"))
    with ExitStack() as stack:
        station = _Station(config, result, stack.enter_context(closing(Outbox(result.folder))), on_event)
        if station.webhook:
            stack.callback(station.webhook.close)
        evidence = Evidence(result.folder, config.evidence_mb)
        station.cameras = [
            Camera(feed, detector, classes, evidence, station.outbox.state_of(feed.camera.name), station.publish)
            for feed in feeds
        ]
        log.info("Watching %s, into %s.", ", ".join(camera.name for camera in station.cameras), result.folder)
        station.run(stop or threading.Event(), is_live)
    return result


class _Station:
    def __init__(
        self, config: WatchConfig, result: Watch, outbox: Outbox, on_event: Callable[[Event], None] | None
    ) -> None:
        self.config, self.result, self.outbox, self.on_event = config, result, outbox, on_event
        self.webhook = (
            Webhook(config.webhook, signing_key(result.folder), outbox.mark_delivered) if config.webhook else None
        )
        self.cameras: list[Camera] = []
        self._stop, self._lock, self._failures = threading.Event(), threading.Lock(), list[Exception]()

    def publish(self, camera: str, state: dict[str, Any], events: list[Event]) -> None:
        with self._lock:
            self.outbox.record(camera, state, events, pending=self.webhook is not None)
            self.result.events.update(event["kind"] for event in events)
            for event in events:
                if self.webhook:
                    self.webhook.send(event)
        for event in events:
            if self.on_event:
                self.on_event(event)

    @property
    def _undelivered(self) -> int:
        return self.webhook.undelivered if self.webhook else 0

    def run(self, stop: threading.Event, is_live: bool) -> None:
        if self.webhook:
            self.webhook.resume(self.outbox.pending())
        # One camera gets every core for its frame; several get a core each.
        pool = worker_pool(core_count()) if len(self.cameras) > 1 else ThreadPoolExecutor(1)
        threads = [threading.Thread(target=self._serve, args=(camera, pool), daemon=True) for camera in self.cameras]
        with deferred_signals() as signals:
            try:
                for thread in threads:
                    thread.start()
                beat_due = time.monotonic() + (0 if is_live else self.config.heartbeat_seconds)
                while any(thread.is_alive() for thread in threads) and not signals and not stop.wait(_TICK):
                    self._tick()
                    if time.monotonic() >= beat_due:
                        beat_due = time.monotonic() + self.config.heartbeat_seconds
                        self._heartbeat()
            finally:
                self._stop.set()
                pool.shutdown(cancel_futures=True)
                for thread in filter(threading.Thread.is_alive, threads):
                    thread.join(1 / len(threads))  # one that waits for a dead camera is left behind
            for camera in self.cameras:
                camera.finish()
            deadline = time.monotonic() + self.config.drain_seconds
            while self.webhook and self._undelivered and time.monotonic() < deadline and not signals:
                self.webhook.pump()
                time.sleep(_TICK / 5)
        self._conclude(signals, was_stopped=stop.is_set())

    def _tick(self) -> None:
        for camera in self.cameras:
            camera.check_pulse()
        if self.outbox.is_failing:
            self.outbox.flush()
        if self.webhook:
            self.webhook.pump()

    def _heartbeat(self) -> None:
        beat = {"id": new_id(now := time.time()), "kind": "heartbeat", "time": iso_time(now)}
        status = {"cameras": [camera.status() for camera in self.cameras], "undelivered": self._undelivered}
        message = beat | status | {"disk_failing": self.outbox.is_failing}
        if self.webhook:
            self.webhook.send_once(message)
        with suppress(OSError):
            write_file(self.result.folder / "status.json", json.dumps(message), durable=False)

    def _serve(self, camera: Camera, pool: ThreadPoolExecutor) -> None:
        latest: list[Shot] = []
        turn = None
        try:
            for shot in camera.feed.shots(self._stop):
                if self._stop.is_set():
                    break
                if not camera.feed.drops_frames:
                    pool.submit(self._look, camera, [shot]).result()
                    continue
                # Whichever frame is newest when the camera's turn comes is the one searched.
                latest[:] = [shot]
                if turn is None or turn.done():
                    turn = pool.submit(self._look, camera, latest)
        except UnreadableImageError as error:
            self.result.unreadable.append(str(error))
        except Exception as error:
            if not self._stop.is_set():
                log.error("%s has stopped: %s", camera.name, error)
                self._failures.append(error)
        camera.has_ended = not camera.feed.is_live

    def _look(self, camera: Camera, latest: list[Shot]) -> None:
        try:
            if latest:
                camera.look(latest.pop())
        except Exception as error:
            if camera.feed.is_live:  # it carries on, and goes blind if this lasts
                if camera.trouble != (trouble := str(error) or type(error).__name__):
                    log.warning("%s: %s", camera.name, trouble)
                camera.trouble = trouble
            elif isinstance(error, UnreadableImageError):
                self.result.unreadable.append(str(error))
            else:
                raise

    def _conclude(self, signals: list[int], was_stopped: bool) -> None:
        self.result.frames = sum(camera.frames for camera in self.cameras)
        for camera in self.cameras:
            if camera.skipped:
                message = "%s: %d frames are passed over, as an earlier run into this --out has searched them."
                log.warning(message, camera.name, camera.skipped)
        if self._failures:
            raise self._failures[0]
        self.outbox.flush()
        if self.outbox.is_failing:
            raise RunStoppedError(f"{self.result.folder} cannot be written, so its record of events is incomplete")
        left = f"{self._undelivered} event(s) are stored but not delivered; " if self._undelivered else ""
        if signals:
            raise RunStoppedError(f"stopped; {left}carry on with --out {self.result.folder}", 128 + signals[0])
        if not was_stopped and (short := [reason for camera in self.cameras if (reason := camera.shortfall())]):
            raise InputError("\n".join([*self.result.unreadable[:10], *short]))
        if left:
            raise RunStoppedError(f"{left}they are sent when `watch` next runs with --out {self.result.folder}")
