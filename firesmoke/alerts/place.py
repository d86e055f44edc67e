"""From a box and a camera's pose to a bearing, or a point on the ground."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from firesmoke.boxes import Array, Size
from firesmoke.data.telemetry import Pose

FRAME_MM = 36
ASSUMPTION = "flat ground at the height of take-off"
_EQUATOR_M, _ECCENTRICITY_SQUARED = 6_378_137, 0.00669438  # WGS 84
_LEAST_DEPRESSION = 5  # degrees; nearer the horizon, one degree moves the point by a fifth of its distance
_GPS_ERROR_M, _YAW_ERROR, _PITCH_ERROR, _FOCAL_ERROR, _HEIGHT_ERROR = 5, 5, 2, 0.05, 0.2


def focal_length_of(field_of_view: float) -> float:
    return FRAME_MM / 2 / math.tan(math.radians(field_of_view / 2))


def ray(pose: Pose, pixel: Array, size: Size) -> Array:
    """The direction (east, north, up) that a pixel looks in."""
    assert pose.focal_length and pose.yaw is not None
    yaw, pitch, roll = np.radians([pose.yaw, pose.pitch or 0, pose.roll or 0])
    ahead = np.array([np.sin(yaw) * np.cos(pitch), np.cos(yaw) * np.cos(pitch), np.sin(pitch)])
    right = np.array([np.cos(yaw), -np.sin(yaw), 0])
    down = np.cross(ahead, right)
    x, y = (pixel - np.divide(size, 2)) / max(size) * FRAME_MM / pose.focal_length
    return ahead + (x * np.cos(roll) - y * np.sin(roll)) * right + (x * np.sin(roll) + y * np.cos(roll)) * down


def ground_offset(pose: Pose, pixel: Array, size: Size) -> Array:
    """Metres east and north of the camera, for a pixel that looks below the horizon."""
    direction = ray(pose, pixel, size)
    return direction[:2] * pose.height / -direction[2]


def moved(latitude: float, longitude: float, offset: Array) -> tuple[float, float]:
    squash = 1 - _ECCENTRICITY_SQUARED * math.sin(math.radians(latitude)) ** 2
    east_radius = _EQUATOR_M / squash**0.5 * math.cos(math.radians(latitude))
    north_radius = _EQUATOR_M * (1 - _ECCENTRICITY_SQUARED) / squash**1.5
    east, north = np.degrees(offset / [east_radius, north_radius]).tolist()
    return latitude + north, (longitude + east + 180) % 360 - 180


def _ground(pose: Pose, pixel: Array, size: Size) -> dict[str, Any] | None:
    if pose.latitude is None or pose.longitude is None or pose.pitch is None or not pose.height or pose.height < 0:
        return None
    assert pose.focal_length and pose.yaw is not None
    direction = ray(pose, pixel, size)
    if -direction[2] / np.linalg.norm(direction) < math.sin(math.radians(_LEAST_DEPRESSION)):
        return None
    offset = ground_offset(pose, pixel, size)
    doubts = (
        replace(pose, yaw=pose.yaw + _YAW_ERROR),
        replace(pose, pitch=pose.pitch + _PITCH_ERROR),
        replace(pose, focal_length=pose.focal_length * (1 + _FOCAL_ERROR)),
        replace(pose, height=pose.height * (1 + _HEIGHT_ERROR)),
    )
    errors = [float(np.linalg.norm(ground_offset(doubt, pixel, size) - offset)) for doubt in doubts]
    latitude, longitude = moved(pose.latitude, pose.longitude, offset)
    return {
        "latitude": round(latitude, 7),
        "longitude": round(longitude, 7),
        "distance_m": round(math.hypot(*offset), 1),
        "uncertainty_m": round(math.hypot(_GPS_ERROR_M, *errors), 1),
        "assumes": ASSUMPTION,
    }


def locate(pose: Pose | None, box: Array, size: Size) -> dict[str, Any] | None:
    """As much of `camera`, `bearing` and `ground` as the pose allows."""
    place: dict[str, Any] = {}
    if pose and pose.latitude is not None:
        own = {"latitude": pose.latitude, "longitude": pose.longitude, "height_m": pose.height}
        own["age_seconds"] = pose.age_seconds
        place["camera"] = {name: round(value, 7) for name, value in own.items() if value is not None}
    if pose and pose.yaw is not None and pose.focal_length:
        # Seen from the side, a plume meets the ground at the foot of its box.
        is_from_above = (pose.pitch or 0) < -60
        pixel = np.array([box[[0, 2]].mean(), box[[1, 3]].mean() if is_from_above else box[3]], float)
        place["bearing"] = round(math.degrees(math.atan2(*ray(pose, pixel, size)[:2])), 1) % 360
        place["bearing"] = round(place["bearing"], 1)
        if ground := _ground(pose, pixel, size):
            place["ground"] = ground
    return place or None
