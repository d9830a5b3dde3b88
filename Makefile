# Needs Python 3.11 or later, and nothing else: the compiler comes from pip.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: run test lint older-compilers

run: $(VENV)/installed-zig
	$(BIN)/ckgen verify examples/four_layouts.yaml --device emu:gfx942

# Each worker has one core, on which NumPy's and PyTorch's own threads would only spin.
test: $(VENV)/installed-test
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses auto --dist worksteal $(PYTEST_FLAGS)

lint: $(VENV)/installed-test $(VENV)/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	git ls-files -z '*.h' '*.c' '*.cpp' | xargs -0 $(BIN)/clang-format --dry-run --Werror

# Without them `make test` skips tests/compile/test_older_compilers.py.
older-compilers: | $(BIN)/pip
	sed '/^#/d' tests/compile/older.txt | \
	  xargs -I{} $(BIN)/pip install --quiet --no-deps --upgrade --target $(VENV)/compilers/{} {}

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

# Marks that the extra after the dash is installed.
$(VENV)/installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --no-compile --editable '.[$*]'
	touch $@
