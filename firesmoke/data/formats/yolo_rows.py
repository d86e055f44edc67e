"""The text of a YOLO label file."""

import re

from firesmoke.data.formats.samples import number

Row = tuple[int, float, float, float, float]  # class, then x1 y1 x2 y2 as shares of the image
_LARGEST_SHARE = 1.5  # beyond this, a value is a pixel count and not an overshoot


def parse_rows(text: str, path: str, class_count: int | None) -> tuple[list[Row], list[str]]:
    """The rows, and a fault for each line that cannot be read."""
    rows, faults = [], []
    for line_number, line in enumerate(text.splitlines(), 1):
        if fields := _fields(line):
            try:
                rows.append(_row([number(value) for value in fields], class_count))
            except ValueError as error:
                faults.append(f"{path}:{line_number}: {error}")
    return rows, faults


def _fields(line: str) -> list[str]:
    line = line.partition("#")[0].replace("\ufeff", " ").replace("\x1a", " ")
    fields = line.replace(";", " ").split()
    # Commas inside fields that spaces already separate are decimal commas.
    if len(fields) >= 5 and all(re.fullmatch(r"[-+\d]+(,[-+\deE]+)?", value) for value in fields if "," in value):
        return [value.replace(",", ".") for value in fields]
    return [value.strip('"') for value in line.replace(";", " ").replace(",", " ").split()]


def _row(values: list[float], class_count: int | None) -> Row:
    label, *numbers = values
    if label != int(label) or not 0 <= label < 10_000:
        raise ValueError(f"class {label:g} is not a whole number from 0 to 9999")
    if class_count is not None and label >= class_count:
        raise ValueError(f"class {label:g} is outside the {class_count} names, which count from 0")
    if len(numbers) < 4:
        raise ValueError(f"expected a class and x y width height, or a polygon, but found {len(values)} values")
    confidence = numbers.pop() if len(numbers) % 2 else 0
    if max(map(abs, numbers)) > _LARGEST_SHARE:
        raise ValueError(f"{max(numbers, key=abs):g} looks like pixels; YOLO values are shares of the image, 0 to 1")
    if len(numbers) > 4:
        if not 0 <= confidence <= 1:
            raise ValueError("a polygon needs pairs of x and y")
        return int(label), min(numbers[::2]), min(numbers[1::2]), max(numbers[::2]), max(numbers[1::2])
    x, y, width, height = numbers
    if width < 0 or height < 0:
        raise ValueError("the box has a negative width or height")
    return int(label), x - width / 2, y - height / 2, x + width / 2, y + height / 2
