import re
import signal
from pathlib import Path

from firesmoke.cli import main
from tests.engine.test_survival import interrupt
from tests.helpers import in_fresh_process, write


def test_the_documented_plugin_trains_resumes_evaluates_and_exports(few_scenes, capsys):
    page = (Path(__file__).parents[2] / "docs/plugins.md").read_text()
    write(Path("my_parts.py"), re.search(r"```python\n(.*?)```", page, re.DOTALL)[1])
    parts = "--model yolov8-n --backbone plain --attention gate --box-loss squared-iou --augmentation haze"
    options = f"{parts} --image-size 64 --batch-size 4 --epochs 5 --checkpoint-seconds 0 --out run --plugin my_parts"
    interrupt(["--data", few_scenes, *options.split()], Path("run/checkpoint.safetensors").exists, signal.SIGTERM)

    for arguments in (
        ["train", "--resume", "run"],
        ["evaluate", "--data", str(few_scenes), "--weights", "run/best.safetensors"],
        ["export", "--weights", "run/best.safetensors", "--out", "model.onnx"],
    ):
        assert main(arguments) == 2
        assert re.search(r"unknown (box_loss 'squared-iou'|backbone 'plain').*--plugin", capsys.readouterr().err)
        done = in_fresh_process(*arguments, "--plugin", "my_parts.py")
        assert done.returncode == 0, done.stderr
    assert main(["predict", str(few_scenes / "val"), "--weights", "model.onnx"]) == 0
