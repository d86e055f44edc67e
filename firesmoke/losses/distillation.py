"""Learning from a teacher's detections as well as from the labels."""

from collections.abc import Sequence

from torch import Tensor, nn

from firesmoke.losses.criteria import PLAIN_IOU
from firesmoke.losses.targets import Targets


class Distillation(nn.Module):
    """The teacher's boxes are a second set of labels, each as certain as its score.

    Boxes are all that every detector can give, so the teacher may be of any family, an ensemble or an export.
    """

    def __init__(self, criterion: nn.Module) -> None:
        super().__init__()
        self.criterion = criterion

    def forward(self, maps: Sequence[Tensor], targets: Targets, taught: Targets) -> dict[str, Tensor]:
        from_teacher = sum(value for name, value in self.criterion(maps, taught).items() if name != PLAIN_IOU)
        return self.criterion(maps, targets) | {"teacher": from_teacher}
