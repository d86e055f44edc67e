import os
from pathlib import Path

import pytest

from firesmoke.data.synthetic import write_scenes
from firesmoke.engine import TrainConfig, train
from firesmoke.optional import keep_libraries_offline

keep_libraries_offline()


@pytest.fixture(scope="session")
def real_data():
    folder = Path(os.environ.get("FIRESMOKE_DATA", "../shared/data")).resolve()
    if not folder.is_dir():
        pytest.skip("set FIRESMOKE_DATA to the folder of real datasets")
    return folder


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    """Synthetic scenes, read-only."""
    return write_scenes(tmp_path_factory.mktemp("data") / "scenes", {"train": 96, "val": 32, "test": 8})


@pytest.fixture(scope="session")
def few_scenes(tmp_path_factory):
    return write_scenes(tmp_path_factory.mktemp("data") / "few", {"train": 8, "val": 5}, seed=1)


def _trained(folder, scenes, **settings):
    return train(TrainConfig(data=[scenes], batch_size=8, validations=2, device="cpu", out=folder / "run", **settings))


@pytest.fixture(scope="session")
def smoke_run(tmp_path_factory, scenes):
    return _trained(tmp_path_factory.mktemp("smoke"), scenes, model="smoke-n", image_size=128, epochs=12)


@pytest.fixture(scope="session")
def wsb_run(tmp_path_factory, scenes):
    """The other family, at another input size and with the classes in the other order."""
    settings = {"model": "wsb-n", "image_size": 160, "epochs": 14, "classes": ["smoke", "fire"]}
    return _trained(tmp_path_factory.mktemp("wsb"), scenes, **settings)


@pytest.fixture(autouse=True)
def _work_in_a_scratch_folder(tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path_factory.mktemp("cwd"))
