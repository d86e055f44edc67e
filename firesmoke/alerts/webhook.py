"""Posting events until the receiver takes them, signed as the Standard Webhooks specification says."""

import base64
import binascii
import hmac
import json
import logging
import os
import random
import secrets
import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from firesmoke.addresses import shown
from firesmoke.alerts.outbox import Event
from firesmoke.errors import InputError
from firesmoke.files import read_text
from firesmoke.optional import http_library

log = logging.getLogger(__name__)

SECRET_VARIABLE, SECRET_FILE = "FIRESMOKE_WEBHOOK_SECRET", "webhook-secret"
_TIMEOUT, _LONGEST_WAIT, _URGENT_SECONDS = 10, 60, 600
_MOST_ALARMS, _MOST_OTHERS = 64, 4  # requests at once: new alarms have lanes of their own


def signing_key(folder: Path) -> bytes:
    """From the environment, or else from a file in the folder that is made at first use."""
    if not (secret := os.environ.get(SECRET_VARIABLE)):
        if not (path := folder / SECRET_FILE).is_file() or not path.stat().st_size:
            with open(path, "w", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
                file.write(f"whsec_{base64.b64encode(secrets.token_bytes(32)).decode()}\n")
            log.info("The receiver can check signatures with the secret in %s.", path)
        secret = read_text(path).strip()
    try:
        return base64.b64decode(secret[6:] + "==") if secret.startswith("whsec_") else os.fsencode(secret)
    except (binascii.Error, ValueError):
        raise InputError("the webhook's secret starts with whsec_, but what follows is not base64") from None


@dataclass
class _Delivery:
    event: Event
    urgent_until: float = 0.0
    attempts: int = 0
    due: float = 0.0
    status: int | None = None  # of the last answer; None if there was none
    in_flight: bool = False


class Webhook:
    """Each request has a thread of its own, so a slow or failing one holds up no other."""

    def __init__(self, address: str, key: bytes, delivered: Callable[[str], None]) -> None:
        self._httpx, self._address, self._key, self._delivered = http_library(), address, key, delivered
        try:
            host = self._httpx.URL(address).host
        except (self._httpx.InvalidURL, ValueError):
            host = ""
        if not host:
            raise InputError(f"--webhook {shown(address)} is not a valid address")
        self._client = self._httpx.Client(timeout=_TIMEOUT, limits=self._httpx.Limits(max_connections=None))
        self._waiting: dict[str, _Delivery] = {}
        self._lock, self._trouble, self._is_closed = threading.Lock(), "", False

    @property
    def undelivered(self) -> int:
        return len(self._waiting)

    def send(self, event: Event) -> None:
        with self._lock:
            self._waiting[event["id"]] = _Delivery(
                event, time.monotonic() + _URGENT_SECONDS * (event["kind"] == "alarm")
            )
        self.pump()

    def resume(self, backlog: Iterable[Event]) -> None:
        with self._lock:
            self._waiting |= {event["id"]: _Delivery(event) for event in backlog}

    def send_once(self, message: Event) -> None:
        """For heartbeats, which are worthless when late."""
        threading.Thread(target=self._post, args=(message,), daemon=True).start()

    def pump(self) -> None:
        """Start whatever is due."""
        with self._lock:
            now, ready, unanswered = time.monotonic(), [], set()
            room = {True: _MOST_ALARMS, False: _MOST_OTHERS}
            for delivery in self._waiting.values():
                room[delivery.urgent_until > now] -= delivery.in_flight
                # A closing follows its opening, unless the receiver has turned that one down.
                if not delivery.in_flight and delivery.due <= now and delivery.event["incident"] not in unanswered:
                    ready.append(delivery)
                if not _is_refusal(delivery.status):
                    unanswered.add(delivery.event["incident"])
            for delivery in sorted(ready, key=lambda own: own.due):
                if room[lane := delivery.urgent_until > now] > 0 and not self._is_closed:
                    room[lane], delivery.in_flight = room[lane] - 1, True
                    threading.Thread(target=self._attempt, args=(delivery,), daemon=True).start()

    def _attempt(self, delivery: _Delivery) -> None:
        status = self._post(delivery.event)
        with self._lock:
            if self._is_closed:
                return
            if _is_success(status):
                self._delivered(delivery.event["id"])
                del self._waiting[delivery.event["id"]]
            else:
                wait = min(2 ** min(delivery.attempts, 10), _LONGEST_WAIT) * random.uniform(0.5, 1)
                delivery.attempts, delivery.due = delivery.attempts + 1, time.monotonic() + wait
                delivery.status, delivery.in_flight = status, False
        self.pump()

    def _post(self, message: Event) -> int | None:
        body, now = json.dumps(message).encode(), str(int(time.time()))
        digest = hmac.digest(self._key, f"{message['id']}.{now}.".encode() + body, "sha256")
        headers = {"content-type": "application/json", "webhook-id": message["id"], "webhook-timestamp": now}
        headers["webhook-signature"] = f"v1,{base64.b64encode(digest).decode()}"
        try:
            with self._client.stream("POST", self._address, content=body, headers=headers) as response:
                status = response.status_code
            trouble = "" if _is_success(status) else f"HTTP status {status}"
        except Exception as error:  # its message may quote the address, and no error may end the retries
            status, trouble = None, type(error).__name__
        with self._lock:
            if trouble != self._trouble and not self._is_closed:
                log.warning("The webhook at %s %s.", shown(self._address), f"fails: {trouble}" if trouble else "works")
            self._trouble = trouble
            for delivery in self._waiting.values() if not trouble else ():
                if delivery.status is None:  # the outage is over
                    delivery.due = 0
        return status

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
        self._client.close()


def _is_success(status: int | None) -> bool:
    return status is not None and 200 <= status < 300


def _is_refusal(status: int | None) -> bool:
    """Whether the receiver is there and turned the event down, as against being busy or away."""
    return status is not None and status <= 500 and status not in (408, 429)
