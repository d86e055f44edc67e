"""Run by `test_distributed.py`, alone and under torchrun. The second rank's images are all clear."""

import sys

import numpy as np
import torch

from firesmoke.data.loader import Batch
from firesmoke.engine import TrainConfig
from firesmoke.engine.learner import Learner
from firesmoke.engine.ranks import joined
from firesmoke.models import build_model

with joined("cpu") as ranks:
    images = np.random.default_rng(0).integers(0, 256, (4, 64, 64, 3), np.uint8)[ranks.rank :: ranks.count]
    objects = (
        np.array([[4, 4, 40, 50], [20, 10, 60, 30], [8, 30, 30, 60]], np.float32),
        np.array([0, 1, 1]),
        np.array([0, 0, 2]) // ranks.count,
    )
    batch = Batch(
        images, *(column[:0] if ranks.rank else column for column in objects), np.ones((len(images), 2), bool)
    )
    results = {}
    for model in ("smoke-n", "wsb-n"):
        torch.manual_seed(0)
        learner = Learner(build_model(model, 2), "wiou", TrainConfig(data=["x"], batch_size=4, precision="fp32"), ranks)
        learner.network.eval()  # batch norm aside
        learner.backward(batch)
        results[model] = [p.grad for p in learner.network.parameters()], learner.criterion.box_loss.mean
    torch.save(results, f"{sys.argv[1]}-{ranks.rank}.pt")
