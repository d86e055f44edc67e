"""firesmoke's side of the benchmark."""

from typing import Any

from job import THRESHOLD, one_by_one, serve, timed

from firesmoke import Detector, engine


def epoch(data: str, size: int, epochs: int, out: str, model: str = "yolov8-n", **options: Any) -> dict[str, float]:
    """The last epoch, without validation."""
    from firesmoke.engine.trainer import Trainer

    steps, step = [], Trainer._step
    Trainer._step = lambda trainer: steps.append(timed(lambda: step(trainer))[0])
    settings = {"image_size": size, "epochs": epochs, "mosaic_off": 0, "validations": 1, "out": out}
    settings |= {"mosaic": 1, "zoom": 0.5, "start_size": 1, "weather": 0}  # the same work as the peer does
    engine.train(engine.TrainConfig(data=[data], model=model, **settings, **options))
    return {"seconds": sum(steps[-len(steps) // epochs :])}


def frame(weights: str, paths: list[str], out: str, **options: Any) -> dict[str, float]:
    detector = Detector.load(weights, image_size=640, threshold=THRESHOLD, **options)
    return one_by_one(lambda path: len(detector(path)), paths)


def folder(weights: str, source: str, draw: bool, out: str, **options: Any) -> dict[str, float]:
    import firesmoke.inference.torch_runtime  # noqa: F401  (imports are timed apart, on both sides)

    config = engine.PredictConfig(
        sources=[source], weights=[weights], image_size=640, threshold=THRESHOLD, draw=draw, out=out, **options
    )
    seconds, result = timed(lambda: engine.predict(config))
    return {"seconds": seconds, "boxes": result.boxes.total()}


def evaluate(weights: str, data: str, report: bool, out: str, **options: Any) -> dict[str, float]:
    import firesmoke.inference.torch_runtime  # noqa: F401

    config = engine.EvaluateConfig(data=data, weights=[weights], image_size=640, out=out if report else None, **options)
    seconds, metrics = timed(lambda: engine.evaluate(config))
    return {"seconds": seconds, "AP": round(metrics["AP"], 4)}


if __name__ == "__main__":
    serve(globals())
