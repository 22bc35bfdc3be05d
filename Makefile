# Needs git, make and any python3. uv is downloaded to .uv/; `make run UV=uv` uses an installed one instead.
UV ?= .uv/uv
BIN := .venv/bin
PYTHON_VERSION := $(shell cat .python-version)
SYNC := $(UV) sync --quiet --frozen --inexact $(SYNC_OPTIONS)

.PHONY: run test lint python

run: .venv/installed
	$(BIN)/mogao run

test: .venv/installed-test
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder

lint: .venv/installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo

# python3 starts outside the checkout, where pyenv does not read .python-version.
.uv/uv: uv.lock
	cd / && python3 "$(CURDIR)/scripts/install_uv.py" "$(CURDIR)/uv.lock" "$(CURDIR)/$@"
	echo "*" > .uv/.gitignore

python: $(filter .uv/uv,$(UV))
	@$(UV) python find --quiet >/dev/null 2>&1 || $(UV) python install --no-bin || { \
	  echo "mogao needs Python $(PYTHON_VERSION). None is installed, and uv could not download it."; \
	  echo "Install it from https://www.python.org/downloads/ or with your package manager,"; \
	  echo "so that python$(PYTHON_VERSION) is on PATH, and run make again."; \
	  exit 1; } >&2

.venv/installed: pyproject.toml uv.lock .python-version | python
	$(SYNC)
	$(BIN)/python -m compileall -q src
	touch $@

.venv/installed-test: pyproject.toml uv.lock .python-version | python
	$(SYNC) --group test
	$(BIN)/python -m compileall -q src
	touch $@ .venv/installed
