"""How a model looks at a frame: at which size, in tiles or whole, in colour or for motion."""

from dataclasses import dataclass

from firesmoke.boxes import Array, Size, clip, rescale
from firesmoke.data.dataset import Sample
from firesmoke.data.frames import Frame, read_frame
from firesmoke.data.letterbox import fitted_size, resize
from firesmoke.data.motion import motion_picture
from firesmoke.data.sequences import Sequences


@dataclass(frozen=True)
class View:
    image_size: int  # the long side of the whole-frame pass
    tile: int | None = None
    motion: bool = False

    @property
    def side(self) -> int:
        """Of a training input."""
        return self.tile or self.image_size

    @property
    def read_size(self) -> int | None:
        """The long side that is enough to decode at; None for all of it."""
        return None if self.tile else self.image_size

    def size_of(self, size: Size) -> Size:
        """The finest size that a frame is seen at."""
        return size if self.tile and max(size) > self.image_size else fitted_size(size, self.image_size)

    def boxes_of(self, sample: Sample) -> Array:
        """Its boxes at that size."""
        return rescale(clip(sample.boxes, sample.size), sample.size, self.size_of(sample.size))

    def prepare(self, frame: Frame) -> Frame:
        """The frame with the pixels that the network's inputs are cut from."""
        pixels = resize(frame.pixels, self.size_of(frame.size))
        return Frame(motion_picture(pixels, frame) if self.motion else pixels, frame.size, frame.source, frame.seconds)

    def read(self, path: str, sequences: Sequences) -> Frame:
        return self.prepare(sequences.read(path) if self.motion else read_frame(path, self.read_size))
