"""Train the starter weights, and store them in the package in half precision. An interrupted run carries on."""

import argparse
import os
from pathlib import Path

from firesmoke.engine import TrainConfig, train
from firesmoke.models.card import STARTER_FILE
from firesmoke.models.weights import load_network, save_tensors


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=os.environ.get("FIRESMOKE_DATA", "../shared/data"))
    parser.add_argument("--work", type=Path, default="runs/starter")
    parser.add_argument("--epochs", type=int, default=130)
    options = parser.parse_args()

    data = [options.data / name for name in ("scenes", "uav")]  # never tower, whose licence forbids commercial use
    new = TrainConfig(data=data, image_size=320, epochs=options.epochs, validations=1, out=options.work)
    run = train(TrainConfig(resume=options.work) if (options.work / "config.yaml").exists() else new)
    network, card = load_network(run.last)
    tensors = {name: tensor.half() if tensor.ndim == 4 else tensor for name, tensor in network.state_dict().items()}
    save_tensors(STARTER_FILE, tensors, card)


if __name__ == "__main__":
    main()
