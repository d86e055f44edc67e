"""Pictures of every kind as upright 8-bit RGB."""

import io
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeAlias

import cv2
import numpy as np
from PIL import ExifTags, Image

from firesmoke.boxes import Array, Size
from firesmoke.errors import InputError

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".webp", ".tif", ".tiff", ".bmp", ".gif", ".avif")
MAX_PIXELS = 170_000_000
LARGE_SIDE = 2048  # px; a JPEG beyond it may be decoded at a reduced scale
_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "AVIF")
# For each EXIF orientation, what makes it upright: swap the axes, then mirror x, then mirror y.
_TURNS = {2: (0, 1, 0), 3: (0, 1, 1), 4: (0, 0, 1), 5: (1, 0, 0), 6: (1, 1, 0), 7: (1, 1, 1), 8: (1, 0, 1)}


class UnreadableImageError(InputError):
    """A missing, damaged or oversized image. A job over many images names it and goes on."""


@dataclass(frozen=True, eq=False)
class Frame:
    """`pixels` is (H, W, 3) RGB. It may be smaller than `size`, the picture's own width and height."""

    pixels: Array
    size: Size
    source: str = ""
    seconds: float = 0.0  # on its source's clock: into a video, or since 1970
    earlier: tuple["Frame", ...] = ()  # of the same camera, for a motion model; their pixels may be (H, W) grey


Picture: TypeAlias = str | os.PathLike[str] | Image.Image | Array | Frame


def is_image(path: str) -> bool:
    return path.lower().endswith(IMAGE_SUFFIXES)


@contextmanager
def _opened(file: str | bytes) -> Iterator[Image.Image]:
    path = file if isinstance(file, str) else "the picture"
    # Pillow warns from half of our own limit, and that warning would be noise.
    warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
    try:
        with Image.open(file if isinstance(file, str) else io.BytesIO(file), formats=_FORMATS) as image:
            _check_size(image.size, path)
            yield image
    except Image.DecompressionBombError:
        raise UnreadableImageError(f"{path}: the image is over the limit of 170 megapixels") from None
    except Image.UnidentifiedImageError:
        raise UnreadableImageError(f"{path}: empty, damaged, or not JPEG, PNG, WebP, TIFF or BMP") from None
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        raise UnreadableImageError(f"{path}: {getattr(error, 'strerror', None) or error}") from None


def _check_size(size: Size, source: str) -> None:
    if not 0 < size[0] * size[1] <= MAX_PIXELS:
        raise UnreadableImageError(f"{source}: {size[0]}x{size[1]} is empty or over the limit of 170 megapixels")


def _orientation(image: Image.Image) -> int:
    # The base method reads only the header, whereas PNG's own decodes the whole file.
    orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation)
    return int(orientation) if orientation in _TURNS else 1


def turned_size(size: Size, orientation: int) -> Size:
    return (size[1], size[0]) if orientation > 4 else size


def read_header(path: str) -> tuple[Size, int]:
    """The upright size and the EXIF orientation, without decoding."""
    with _opened(path) as image:
        orientation = _orientation(image)
        return (image.size if image.format == "TIFF" else turned_size(image.size, orientation)), orientation


def read_metadata(file: str | bytes) -> dict[str, Any]:
    """EXIF and GPS tags by name, and the XMP packet under `xmp`, without decoding."""
    with _opened(file) as image, warnings.catch_warnings(action="ignore"):
        exif = Image.Image.getexif(image)
        tags = {ExifTags.TAGS.get(key, ""): value for key, value in exif.get_ifd(ExifTags.IFD.Exif).items()}
        tags |= {ExifTags.GPSTAGS.get(key, ""): value for key, value in exif.get_ifd(ExifTags.IFD.GPSInfo).items()}
        return tags | {"xmp": image.info.get("xmp", b""), "Orientation": _orientation(image)}


def decode_bytes(content: bytes, long_side: int | None = None) -> Frame:
    with _opened(content) as image:
        return _decode(image, "", long_side)


def turn_boxes(boxes: Array, orientation: int, upright: Size, back: bool = False) -> Array:
    """Boxes on the stored pixels to boxes on the upright picture, or `back`."""
    swap, *mirrors = _TURNS.get(orientation, (0, 0, 0))
    boxes = boxes[:, [1, 0, 3, 2]] if swap and not back else boxes.copy()
    for axis, mirrored in enumerate(mirrors):
        if mirrored:
            boxes[:, [axis, axis + 2]] = upright[axis] - boxes[:, [axis + 2, axis]]
    return boxes[:, [1, 0, 3, 2]] if swap and back else boxes


def read_frame(picture: Picture, long_side: int | None = None) -> Frame:
    """Decode a picture. Given `long_side`, a large JPEG is decoded at a reduced scale that is no smaller."""
    if isinstance(picture, Frame):
        return picture
    if isinstance(picture, np.ndarray):
        pixels = _rgb(picture, "the array")
        return Frame(pixels, (pixels.shape[1], pixels.shape[0]))
    if isinstance(picture, Image.Image):
        _check_size(picture.size, "the image")
        return _decode(picture, "", None)
    if not isinstance(picture, str | os.PathLike):
        raise InputError(f"expected a path, a PIL image or an RGB array, not a {type(picture).__name__}")
    with _opened(os.fspath(picture)) as image:
        return _decode(image, os.fspath(picture), long_side)


def _decode(image: Image.Image, source: str, long_side: int | None) -> Frame:
    # Pillow itself turns a TIFF.
    size, orientation = image.size, 1 if image.format == "TIFF" else _orientation(image)
    if long_side and max(size) > LARGE_SIDE:
        # Reduced sides are rounded up, which would visibly stretch a side of few pixels.
        step = max(n for n in (1, 2, 4, 8) if max(size) >= n * long_side and min(size) >= 64 * (n // 2))
        image.draft(None, (size[0] // step, size[1] // step))
    # Pillow would keep only the high byte of 16-bit colour, and with it little of a dim picture.
    is_deep_colour = bool(source) and image.mode in ("RGB", "RGBA") and ";16" in str(getattr(image, "tile", ""))
    image.load()
    plain = image if image.mode in ("RGB", "L", "F") or image.mode.startswith("I") else image.convert("RGB")
    values = _stretch(np.asarray(plain)) if plain.mode == "F" else np.asarray(plain)
    if is_deep_colour and (deep := cv2.imdecode(np.fromfile(source, np.uint8), cv2.IMREAD_UNCHANGED)) is not None:
        values = deep[..., 2::-1]
    pixels = _rgb(values, source or "the image")
    swap, mirror_x, mirror_y = _TURNS.get(orientation, (0, 0, 0))
    pixels = cv2.transpose(pixels) if swap else pixels
    if mirror_x or mirror_y:
        pixels = cv2.flip(pixels, -1 if mirror_x and mirror_y else mirror_x)
    return Frame(pixels, turned_size(size, orientation), source)


def _stretch(values: Array) -> Array:
    """More than 8 bits: the darkest value becomes 0 and the brightest 255."""
    return cv2.normalize(np.nan_to_num(values.astype(np.float32)), np.empty(0), 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)


def _rgb(values: Array, source: str) -> Array:
    if values.ndim not in (2, 3) or (values.ndim == 3 and not 1 <= values.shape[2] <= 4):
        raise InputError(f"{source}: expected the shape (height, width, 3), not {values.shape}")
    _check_size((values.shape[1], values.shape[0]), source)
    if values.dtype.kind not in "ui" or values.dtype == np.int64:
        raise InputError(f"{source}: the range of {values.dtype} pixels is ambiguous; pass uint8, from 0 to 255")
    values = np.atleast_3d(values)
    values = np.ascontiguousarray(values[..., :3] if values.shape[2] >= 3 else values[..., 0])
    values = values if values.dtype == np.uint8 else _stretch(values)
    return values if values.ndim == 3 else cv2.cvtColor(values, cv2.COLOR_GRAY2RGB)
