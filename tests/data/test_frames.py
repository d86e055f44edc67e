import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps

from firesmoke import InputError
from firesmoke.data.formats.coco_results import read_results, write_results
from firesmoke.data.formats.recognise import read_dataset
from firesmoke.data.frames import read_frame, read_header, turn_boxes
from tests.helpers import BOX, SIZE, coco_json, detections, picture, voc_xml, write


def turned_photo(path, orientation, size=SIZE):
    """Black, with BOX white in the stored pixels."""
    image, exif = Image.new("RGB", size), Image.Exif()
    image.paste("white", BOX)
    exif[0x0112] = orientation
    image.save(path, exif=exif)
    return path


def white_box(pixels):
    return list(Image.fromarray(pixels[..., 0] > 127).getbbox())


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_comes_upright(orientation, suffix, tmp_path):
    path = turned_photo(tmp_path / f"a.{suffix}", orientation)
    expected = np.asarray(ImageOps.exif_transpose(Image.open(turned_photo(tmp_path / "reference.png", orientation))))
    for frame in (read_frame(path), read_frame(Image.open(path))):
        assert white_box(frame.pixels) == white_box(expected)
        assert frame.size == read_header(str(path))[0] == expected.shape[1::-1]
    upright = turn_boxes(np.array([BOX]), orientation, frame.size)
    assert upright.tolist() == [white_box(expected)]
    assert turn_boxes(upright, orientation, frame.size, back=True).tolist() == [BOX]


@pytest.mark.parametrize("orientation", range(5, 9))
@pytest.mark.parametrize("labels", [("a.xml", voc_xml()), ("labels.json", coco_json())])
def test_labels_drawn_on_unrotated_pixels_land_on_the_object(orientation, labels, tmp_path):
    path = turned_photo(tmp_path / "a.jpg", orientation)
    write(tmp_path / labels[0], labels[1])
    dataset = read_dataset(tmp_path)
    (sample,), ids = dataset, dataset.category_ids["train"]
    assert sample.boxes.tolist() == [white_box(read_frame(path).pixels)]
    write_results(tmp_path / "found", [sample], [detections([(*sample.boxes[0], 0.5, 0)])], ids)
    assert '"bbox": [60.0, 20.0, 80.0, 40.0]' in (tmp_path / "found").read_text()
    assert read_results(tmp_path / "found", [sample], ids, dataset.classes)[0].boxes.tolist() == sample.boxes.tolist()


def test_a_large_turned_jpeg_is_decoded_smaller(tmp_path):
    frame = read_frame(turned_photo(tmp_path / "a.jpg", 6, (4000, 2250)), 640)
    assert (frame.size, frame.pixels.shape) == ((2250, 4000), (1000, 563, 3))


@pytest.mark.parametrize("kind", ["PNG", "WEBP", "TIFF", "BMP", "MPO"])
def test_files_are_read_by_content(kind, tmp_path):
    image = Image.open(picture(tmp_path / "a.png"))
    image.save(
        tmp_path / "a.JPG", kind, **{"save_all": True, "append_images": [image.rotate(90)]} if kind == "MPO" else {}
    )
    assert np.abs(read_frame(tmp_path / "a.JPG").pixels - np.asarray(image, int)).mean() < 4


@pytest.mark.parametrize("mode", ["L", "LA", "P", "RGBA", "CMYK"])
def test_colour_modes(mode, tmp_path):
    grey = Image.open(picture(tmp_path / "a.png")).convert("L")
    grey.convert(mode).save(tmp_path / "a.tif")
    for source in (
        tmp_path / "a.tif",
        grey.convert(mode),
        *([np.asarray(grey.convert(mode))] if mode not in ("P", "CMYK") else []),
    ):
        assert np.array_equal(read_frame(source).pixels, np.asarray(grey.convert("RGB")))


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("channels", [(), (3,)])
def test_sixteen_bits_keep_their_contrast(suffix, channels, tmp_path):
    import cv2

    values = np.broadcast_to(np.array([7000, 7100, 7500], np.uint16)[None, :, None], (2, 3, 3))
    values = np.ascontiguousarray(values if channels else values[..., 0])
    cv2.imwrite(str(tmp_path / f"a.{suffix}"), values)
    for source in (tmp_path / f"a.{suffix}", values):
        assert read_frame(source).pixels[0].tolist() == [[0] * 3, [51] * 3, [255] * 3]


def test_damaged_files_are_named(tmp_path):
    whole = picture(tmp_path / "a.jpg").read_bytes()
    for content in (b"", b"<html>", whole[: len(whole) // 2]):
        with pytest.raises(InputError, match=r"a\.jpg"):
            read_frame(write(tmp_path / "a.jpg", content))


@pytest.mark.parametrize("side", [13_100, 60_000])
def test_a_huge_image_is_refused_from_its_header(side, tmp_path):
    data = bytearray(picture(tmp_path / "a.png").read_bytes())
    data[16:24] = struct.pack(">II", side, side)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    with pytest.raises(InputError, match="170 megapixels"):
        read_frame(write(tmp_path / "a.png", bytes(data)))


@pytest.mark.parametrize("array", [np.zeros((3, 50, 50), np.uint8), np.zeros((9, 9, 3)), np.zeros((0, 9, 3), np.uint8)])
def test_ambiguous_arrays_are_refused(array):
    with pytest.raises(InputError, match="the array"):
        read_frame(array)


def test_the_drone_photo(real_data):
    assert read_frame(real_data / "samples/drone-photo/DJI_0020.JPG", 640).size == (4000, 2250)
