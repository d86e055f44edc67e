"""What `predict` found and where: one page, best first, and GeoJSON."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from firesmoke.files import write_json

log = logging.getLogger(__name__)

MOST_ON_PAGE = 500


@dataclass(frozen=True, slots=True)
class Find:
    """A photo with detections, or the best frame of such a stretch of video."""

    source: str
    score: float
    classes: list[str]
    picture: str | None  # relative to the page
    place: dict[str, Any] | None  # of the best box
    seconds: float | None = None

    @property
    def point(self) -> tuple[float, float] | None:
        """Longitude and latitude: on the ground where that is known, or else of the camera."""
        where = self.place and (self.place.get("ground") or self.place.get("camera"))
        return (where["longitude"], where["latitude"]) if where else None


def _feature(find: Find) -> dict[str, Any]:
    place = find.place or {}
    ground = place.get("ground", {})
    # Flat, since GIS programs show nested values poorly.
    properties = {name: getattr(find, name) for name in ("source", "seconds", "score", "picture")}
    properties |= {"classes": " + ".join(find.classes), "point_is": "ground" if ground else "camera"}
    properties |= {name: ground.get(name) for name in ("uncertainty_m", "assumes")} | {"bearing": place.get("bearing")}
    properties |= {f"camera_{name}": value for name, value in place.get("camera", {}).items()}
    return {"type": "Feature", "geometry": {"type": "Point", "coordinates": find.point}, "properties": properties}


def write_finds(folder: Path, finds: Sequence[Find], notes: Sequence[str]) -> None:
    ranked = sorted(finds, key=lambda find: (-find.score, find.source, find.seconds or 0))
    features = [_feature(find) for find in ranked if find.point]
    write_json(folder / "finds.geojson", {"type": "FeatureCollection", "features": features}, indent=None)
    try:
        from firesmoke.reports.pages import write_page
    except ModuleNotFoundError as error:  # the small install for a drone
        log.warning("There is no finds.html, which needs %s.", error.name)
        return
    notes = [*notes, f"{len(features):,} of the finds have a position, and are in finds.geojson."]
    if len(ranked) > MOST_ON_PAGE:
        notes.append(f"These are the best {MOST_ON_PAGE}; detections.jsonl holds them all.")
    title = f"{len(ranked):,} find(s), best first"
    write_page(
        folder / "finds.html",
        "finds.html",
        title=title,
        table=[],
        notes=notes,
        finds=ranked[:MOST_ON_PAGE],
        galleries=[],
    )
