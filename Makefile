# `make demo` and `make test` set up .venv by themselves. PYTHON chooses the interpreter, and TORCH a torch requirement.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
SOURCES := pyproject.toml setup.py $(wildcard build_support/*.py build_support/fallback/*.py aan_plugin/plugin/compat/patches/* \
	aan_plugin/formats/unpickling.py aan_plugin/engine/kernels/native/*.h aan_plugin/engine/kernels/native/*.cpp)
SCRIPTS = .ci/run $(wildcard $(shell git ls-files --cached --others --exclude-standard '*.sh'))

.PHONY: demo install quick test check gpu-check wheel test-wheel test-arm test-install test-conda

demo: install
	$(BIN)/aan demo

install: $(VENV)/.installed

quick: $(VENV)/.tools
	$(BIN)/pytest -n auto --dist loadfile -m "not slow"

test: $(VENV)/.tools
	$(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile

check: $(VENV)/.tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/shellcheck -x $(SCRIPTS)

# Benchmarks, a short recipe and the GPU tests, in under 8 minutes. REHEARSE=1 runs it on the CPU, and PATIENCE=N gives it N times
# as long. It installs only where VENV has no pytest, so that it needs no network afterwards.
OUTPUT ?= work/gpu-check
PATIENCE ?= 1
gpu-check: $(if $(wildcard $(BIN)/pytest),,$(VENV)/.tools)
	$(BIN)/python -m tools.gpu_check --output "$(OUTPUT)" --patience "$(PATIENCE)" $(if $(filter-out 0,$(REHEARSE)),--rehearse)

# Builds a manylinux wheel into dist/. With AAN_TRANSLATE_ONLY=1 it is the translating-only kind.
wheel:
	PYTHON="$(PYTHON)" tools/build_wheel.sh dist

# Installs WHEEL, or one that it builds, where there is no compiler, and translates with it.
test-wheel:
	PYTHON="$(PYTHON)" tools/test_wheel.sh $(WHEEL)

# Cross-compiles the core, and tests its NEON kernels under qemu. Needs Debian's g++-aarch64-linux-gnu, clang and qemu-user.
test-arm: $(VENV)/.tools
	$(BIN)/pytest tests/engine/arm/check_neon.py

# Installs from the checkout, a wheel and a git URL into a new environment, and runs the commands outside the checkout.
test-install:
	PYTHON="$(PYTHON)" tools/test_install.sh

# Runs the plugin as a bare --user-dir on conda-forge's fairseq 0.12.3. Needs micromamba.
test-conda:
	tools/test_conda.sh

$(VENV)/.torch:
	$(PYTHON) -m venv $(VENV)
	tools/install_torch.sh $(BIN)/python
	touch $@

$(VENV)/.installed: $(VENV)/.torch $(SOURCES)
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.tools: $(VENV)/.installed requirements-dev.txt
	$(BIN)/pip install --quiet --requirement requirements-dev.txt
	touch $@
