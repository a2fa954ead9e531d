PYTHON ?= python3
DRAWS ?= 200
BIN := .venv/bin
READY := .venv/.ready
AS_TEXT := f() { $(BIN)/jupytext -q --from ipynb --to md -o - <"$$1" || cat "$$1"; }; f
PYTEST := $(BIN)/pytest -q -n auto
export OMP_NUM_THREADS ?= 1

.PHONY: book test lint unit notebooks reruns browser wheel bench

book: $(READY)  ## run the notebooks that changed; build the book in _build/html
	$(BIN)/nntheory book

test: lint unit notebooks  ## lint, types, unit tests, and nbval on every notebook

lint: $(READY)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

unit: $(READY)
	$(PYTEST) --doctest-modules src tests

notebooks: $(READY)
	$(PYTEST) --dist loadscope --nbval --nbval-current-env notebooks

reruns: $(READY)  ## the chapters on unusual settings: no crash, stall, nan or false failure
	$(BIN)/python -m nntheory.runner.reruns --draws $(DRAWS)

browser: book  ## read the built book in Chromium
	$(PYTEST) -m browser tests/browser

wheel: $(READY)  ## build the wheel, install it elsewhere, and use it
	$(BIN)/pytest -q -m wheel tests/test_installed.py

bench: $(READY)  ## speed and memory, each against a peer in the same run
	@set -e; for script in benchmarks/bench_*.py; do echo "$$script"; $(BIN)/python $$script; done

# This builds matplotlib's font list, so that no notebook has to announce doing so, and has git
# show notebooks as text.
$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -c constraints.txt -e '.[book,dev]'
	$(BIN)/python -c 'import matplotlib.pyplot'
	[ ! -e .git ] || git config diff.notebook.textconv '$(AS_TEXT)'
	touch $@
