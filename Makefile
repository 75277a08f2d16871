VENV ?= .venv
BIN = $(VENV)/bin
# Wheels only, so that no install compiles anything. The exceptions are published as source, and are pure Python.
PURE_PYTHON = onvif-zeep,tensorrt,tensorrt-cu13,tensorrt-cu13-libs,tensorrt-rtx,tensorrt-rtx-cu13
PIP_INSTALL = $(BIN)/python -m pip install --quiet --constraint constraints.txt --only-binary :all: --no-binary $(PURE_PYTHON)
INSTALL = $(PIP_INSTALL) --editable
SYSTEM = sh scripts/system-packages.sh
GSTREAMER = python3-gi gir1.2-gst-plugins-base-1.0 gstreamer1.0-plugins-base gstreamer1.0-plugins-good \
	gstreamer1.0-plugins-bad gstreamer1.0-libav

# The tests start hundreds of processes, each of which would compile the package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo install gpu servers test test-real-time test-others test-long test-tools check bench FORCE

demo: install
	$(BIN)/riverlens demo

install: $(VENV)/.base

# TensorRT comes from the `gpu` extra on x86, and from JetPack on a Jetson. ONNX Runtime's two wheels share their files.
gpu: install
	$(INSTALL) '.[gpu]'
	if [ "$$(uname -m)" = x86_64 ]; then $(BIN)/python -m pip uninstall --quiet --yes onnxruntime onnxruntime-gpu && \
		$(PIP_INSTALL) 'onnxruntime-gpu[cuda,cudnn]'; \
	else $(SYSTEM) python3-gi gir1.2-gstreamer-1.0 gstreamer1.0-plugins-bad; fi

servers: $(BIN)/mediamtx
	@$(SYSTEM) mosquitto

test: test-tools
	@$(MAKE) --no-print-directory --jobs=3 --output-sync check test-real-time test-others

# These wait for ships in real time, so they run beside the others, at a higher priority.
REAL_TIME_TESTS = tests/faults tests/daemon/test_live.py
test-real-time:
	OMP_NUM_THREADS=1 $(BIN)/pytest $(REAL_TIME_TESTS)

test-others:
	OMP_NUM_THREADS=1 nice $(BIN)/pytest --numprocesses 3 --dist loadgroup $(addprefix --ignore ,$(REAL_TIME_TESTS))

test-long: test-tools
	$(BIN)/pytest -m long

test-tools: $(VENV)/.test servers $(BIN)/postgres $(BIN)/docker-compose
	@$(SYSTEM) chromium git strace systemd $(GSTREAMER)

check: $(VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.test servers $(BIN)/postgres
	$(INSTALL) '.[bench]'
	$(BIN)/python -m benchmarks.speed
	$(BIN)/python -m benchmarks.ais_logs
	$(BIN)/python -m benchmarks.video
	$(BIN)/python -m benchmarks.live
	$(BIN)/python -m benchmarks.quiet
	$(BIN)/python -m benchmarks.gpu
	$(BIN)/python -m benchmarks.river
	$(BIN)/python -m benchmarks.fusion
	$(BIN)/python -m benchmarks.head_calibration
	$(BIN)/python -m benchmarks.close_ups
	$(BIN)/python -m benchmarks.detector
	$(BIN)/python -m benchmarks.reid
	$(BIN)/python -m benchmarks.ship_type
	$(BIN)/python -m benchmarks.month
	$(BIN)/python -m benchmarks.search
	$(BIN)/python -m benchmarks.hub
	$(BIN)/python -m benchmarks.log
	$(BIN)/python -m benchmarks.page
	$(BIN)/python -m benchmarks.hub_page
	$(BIN)/python -m benchmarks.upkeep
	$(BIN)/python -m benchmarks.uplink
	$(BIN)/python -m benchmarks.faults
	$(BIN)/python -m benchmarks.soak

# Checked on every run, and rewritten only if the environment is missing or has an unsupported Python.
$(VENV)/pyvenv.cfg: FORCE
	@sh scripts/create-venv.sh $(VENV)

$(VENV)/.base: pyproject.toml constraints.txt $(VENV)/pyvenv.cfg
	@echo "Installing riverlens into $(VENV)."
	$(INSTALL) .
	@$(BIN)/python -c 'import cv2' 2>/dev/null || $(SYSTEM) libgl1 libglib2.0-0
	@touch $@

$(VENV)/.test: $(VENV)/.base
	@echo "Installing the tests' Python packages, PyTorch among them (several GB)."
	$(INSTALL) '.[train,hub,test]'
	@touch $@

$(BIN)/mediamtx: | $(VENV)/pyvenv.cfg
	@sh scripts/conda-program.sh $(VENV) mediamtx mediamtx=1.17

$(BIN)/docker-compose: | $(VENV)/pyvenv.cfg
	@sh scripts/conda-program.sh $(VENV) docker-compose docker-compose=5

$(BIN)/postgres: | $(VENV)/pyvenv.cfg
	@sh scripts/postgres.sh $(VENV)
