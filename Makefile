PYTHON ?= python3
BIN := .venv/bin
UV := .uv/bin/uv
VENV := $(UV) venv --quiet --clear --seed
INSTALL := $(UV) pip install --quiet --python $(BIN)/python --prerelease disallow
EXTRAS := mujoco,dm-control,atari,minatar,milp,minari,tensorboard,export,watch,report,search,ray,gymnax,dev
# Several extras have no build for a later version.
VERSION := $(shell cat .python-version)
CREATE_VENV := $(BIN)/python --version 2>/dev/null | grep -qF "Python $(VERSION)." \
	|| $(VENV) --python $(VERSION)

# The tests start many processes, which would each compile every module that they import.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-slow lint bench

demo: .venv/core
	$(BIN)/tandem train sac Pendulum-v1 --steps 10000

test: lint
	$(BIN)/pytest -n 2

test-slow: .venv/extras
	$(BIN)/pytest -n 2 -m slow

lint: .venv/extras
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/extras
	$(INSTALL) --editable ".[$(EXTRAS),bench]"
	$(BIN)/python -m benchmarks tables --mode refresh

# uv finds or downloads the interpreter, and installs in parallel. This recipe leaves the checkout,
# where a pyenv shim fails if the version in .python-version is not installed.
$(UV):
	cd / && $(PYTHON) -m venv "$(CURDIR)/.uv"
	.uv/bin/python -m pip install --quiet uv

# The core also runs on later versions, so $(PYTHON) is the fallback.
.venv/core: pyproject.toml | $(UV)
	@$(CREATE_VENV) 2>/dev/null || $(VENV) --python .uv/bin/python
	$(INSTALL) --compile-bytecode --editable .
	touch $@

.venv/extras: pyproject.toml | $(UV)
	@$(CREATE_VENV) \
		|| { echo "The extras need Python $(VERSION). Install it, and run make again." >&2; exit 1; }
	$(INSTALL) --editable ".[$(EXTRAS)]"
	$(INSTALL) --no-deps dm-control
	touch $@ .venv/core
