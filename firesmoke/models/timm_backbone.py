"""Any of timm's image models as a backbone."""

import logging
import re
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from firesmoke.errors import InputError
from firesmoke.models.blocks import Conv
from firesmoke.models.description import TIMM_PREFIX, Description
from firesmoke.models.families import layout
from firesmoke.optional import optional_library


class TimmBackbone(nn.Module):
    """Starts untrained, so that opening a weights file downloads nothing; `load_pretrained` does."""

    def __init__(self, description: Description) -> None:
        super().__init__()
        self.name = description.backbone.removeprefix(TIMM_PREFIX)
        timm = optional_library("timm", "timm")
        # timm also takes `hf-hub:` and `local-dir:` names, with which a weights file could make it fetch or read.
        if not re.fullmatch(r"[\w.-]+", self.name) or not timm.is_model(self.name):
            raise InputError(f"timm has no model {self.name!r}; timm.list_models(pretrained=True) lists them")
        found = self._create().feature_info
        by_stride = {stride: index for index, stride in enumerate(found.reduction())}
        if not by_stride.keys() >= set(description.levels):
            raise InputError(f"timm's {self.name} has strides {list(by_stride)}, not levels {description.levels}")
        self._indices = [found.out_indices[by_stride[stride]] for stride in description.levels]
        self.body = self._create(out_indices=self._indices)
        if "NHWC" in str(getattr(self.body, "output_fmt", "")) or self.body.pretrained_cfg.get("fixed_input_size"):
            raise InputError(f"timm's {self.name} takes only one input size, and a detector's input varies")

        # A classifier's deepest map is far wider than the neck needs, and pooling it would cost more than the rest.
        *finer, deepest = self.body.feature_info.channels()
        self.strides, self.channels = description.levels, (*finer, layout(description).widths[32])
        self.narrow = Conv(deepest, self.channels[-1])
        self.mean: Tensor
        self.std: Tensor
        for name in ("mean", "std"):
            self.register_buffer(name, torch.tensor(self.body.pretrained_cfg[name]).view(-1, 1, 1))

    def _create(self, **options: Any) -> Any:
        try:
            return optional_library("timm", "timm").create_model(self.name, features_only=True, **options)
        except Exception as error:  # timm, the hub client and the file formats share no narrower class
            raise InputError(f"timm's {self.name} cannot be loaded as a backbone: {error}") from None

    def load_pretrained(self, file: Path | None) -> None:
        """From a local file of timm's weights, or else from the Hugging Face hub."""
        if file and not file.is_file():
            raise InputError(f"{file}: there is no such weights file")
        source = {"file": str(file)} if file else None
        logging.getLogger("timm.models._builder").setLevel(logging.ERROR)  # it warns of the unused classifier
        # timm loads some feature extractors leniently. What it left out still equals the same random start.
        with torch.random.fork_rng(devices=[]):
            start = self._create(out_indices=self._indices).state_dict()
        trained = self._create(out_indices=self._indices, pretrained=True, pretrained_cfg_overlay=source)
        kernels = {name: p for name, p in trained.named_parameters() if p.ndim > 1 and p.min() < p.max()}
        if missing := [name for name, kernel in kernels.items() if torch.equal(kernel, start[name])]:
            raise InputError(
                f"{file or 'the download'} is not for timm's {self.name}: "
                f"it lacks {len(missing)} of its kernels, such as {missing[0]}"
            )
        self.body.load_state_dict(trained.state_dict())

    def forward(self, images: Tensor) -> list[Tensor]:
        *finer, deepest = self.body(((images - self.mean) / self.std).to(images.dtype))
        return [*finer, self.narrow(deepest)]
