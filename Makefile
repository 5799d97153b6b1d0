PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --constraint constraints.txt

.PHONY: install run test test-slow test-install test-label-studio lint openapi demo bench bench-learning bench-video gpu

install: .venv/.installed

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(PIP) --editable '.[server,dev]'
	$(PIP) --no-deps vos-benchmark  # it asks for the OpenCV that needs a display
	touch $@

run: install
	$(BIN)/evermask serve

test: install
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal -m 'not slow'

test-slow: install
	$(BIN)/pytest -m slow

# Each installs the client alone and the server in temporary environments. The git URL gives what is committed.
test-install: test-install-wheel test-install-git
test-install-wheel: SOURCE = file://$$(ls $(TRIAL)/*.whl)
test-install-git: SOURCE = git+file://localhost$(CURDIR)
test-install-%: install
	$(eval TRIAL := $(shell mktemp -d))
	$(BIN)/python -m pip wheel --no-deps --wheel-dir $(TRIAL) .
	$(PYTHON) -m venv $(TRIAL)/client $(TRIAL)/server
	$(TRIAL)/client/bin/pip install --constraint constraints.txt "evermask @ $(SOURCE)"
	$(TRIAL)/server/bin/pip install --constraint constraints.txt --no-compile "evermask[server] @ $(SOURCE)"
	TRIAL=$(TRIAL) $(BIN)/pytest tests/installation.py; status=$$?; rm -r $(TRIAL); exit $$status

test-label-studio: install
	$(PYTHON) -m venv .label-studio
	.label-studio/bin/pip install label-studio==1.23.2
	$(BIN)/pytest tests/live_label_studio.py

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

openapi: install
	$(BIN)/python -c 'import yaml, evermask_service.app as a; print(yaml.safe_dump(a.App().openapi(), sort_keys=False, allow_unicode=True), end="")' > openapi.yaml
	$(BIN)/python -c 'import json, evermask.tracking as t; print(json.dumps(t.message_schemas(), indent=2, ensure_ascii=False))' > track.schema.json

demo: install
	$(BIN)/python -m bench.demo demo

bench: install
	$(PIP) --editable '.[bench]'
	$(BIN)/python -m bench.speed
	$(BIN)/python -m bench.interfaces
	$(BIN)/python -m bench.precision
	$(BIN)/python -m bench.fleet
	$(BIN)/python -m bench.page
	$(BIN)/python -m bench.model
	$(BIN)/python -m bench.scale
	$(BIN)/python -m bench.footprint
	$(BIN)/python -m bench.limits
	$(BIN)/python -m bench.growth
	$(BIN)/python -m bench.accuracy
	$(BIN)/python -m bench.training

# About two hours on a CPU. Run it again to resume; delete runs/ to start afresh.
bench-learning: install
	$(BIN)/python -m bench.continual runs/continual
	$(BIN)/python -m bench.ablation runs/ablation

# Three to six hours on a CPU. SAM's and SAM 2.1's encoder output is kept in runs/, and takes 22 GB.
bench-video: install
	$(PIP) --editable '.[bench]'
	$(BIN)/python -m bench.video_speed
	$(BIN)/python -m bench.frame_time fused
	$(BIN)/python -m bench.frame_time sam
	$(BIN)/python -m bench.sam2_peer runs/sam2
	$(BIN)/python -m bench.fused runs/sam2 davis fused
	$(BIN)/python -m bench.fused runs/sam2 drift fused no-rcl
	$(BIN)/python -m bench.fused runs/sam2 short 448
	$(BIN)/python -m bench.module_help
	$(BIN)/python -m bench.tracking runs/features
	$(BIN)/python -m bench.long_video docs/video-memory.png
	$(BIN)/python -m bench.long_video runs/sam-memory.png sam

# For a bare GPU host: installs nothing and uses no network. See docs/benchmarks.md.
gpu: export PYTHONPATH := client:registry:worker:$(PYTHONPATH)
gpu:
	$(PYTHON) -c 'import torch; assert torch.cuda.is_available(), "torch finds no CUDA device"'
	$(PYTHON) -m pytest tests/model -m gpu --disable-plugin-autoload
	$(PYTHON) -m bench.model --device cuda
	$(PYTHON) -m bench.model --device cuda --runtime cuda-graphs
	$(PYTHON) -m bench.model --device cuda --runtime cuda-graphs --precision float8
