PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/$(if $(filter Windows_NT,$(OS)),Scripts,bin)

.PHONY: demo test lint

# Trains on built-in synthetic scenes, scores the result and draws it.
demo: $(VENV)/installed
	rm -rf runs/demo
	$(BIN)/firesmoke train --data demo --minutes 1 --out runs/demo/train
	$(BIN)/firesmoke evaluate --data demo --weights runs/demo/train/best.safetensors --out runs/demo/scores
	$(BIN)/firesmoke predict demo --weights runs/demo/train/best.safetensors --out runs/demo/pictures

test: $(VENV)/installed-dev
	$(BIN)/python -m pytest -q

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml | $(VENV)/pyvenv.cfg
	$(BIN)/python -m pip install -e .
	touch $@

$(VENV)/installed-dev: pyproject.toml | $(VENV)/pyvenv.cfg
	$(BIN)/python -m pip install -e ".[dev]"
	touch $@
