import pytest

from experiments import shortcuts
from firesmoke.engine import EvaluateConfig, evaluate


def test_every_shortcut_is_scored_beside_the_exact_figure(few_scenes, monkeypatch, capsys):
    exact = evaluate(EvaluateConfig(data=few_scenes, weights=["starter"], precision="fp32"))["AP"]
    monkeypatch.setattr("sys.argv", ["shortcuts", "--data", str(few_scenes), "--weights", "starter"])
    shortcuts.main()
    figures = dict(line.strip().rsplit(" ", 1) for line in capsys.readouterr().out.splitlines()[-5:])
    assert exact > 0
    assert float(figures["fp32"]) == pytest.approx(exact, abs=1e-4)
    assert float(figures["large, full decode"]) == pytest.approx(exact, rel=0.1)
