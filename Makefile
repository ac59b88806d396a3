# make matrix    run the suite on each framework and write results/matrix.md; ARGS go to `xbackend run`
# make test      run ruff, mypy and the tests, with all three frameworks; ARGS go to pytest

# Paddle has no wheel for Python 3.14, so prefer an older one where there is one.
SUPPORTED = import sys; sys.exit(not (3, 11) <= sys.version_info[:2] <= (3, 13))
PYTHON ?= $(shell for p in python3 python3.13 python3.12 python3.11; do \
	$$p -c '$(SUPPORTED)' 2>/dev/null && echo $$p && exit; done; echo python3)
BIN = .venv/bin

.PHONY: matrix test

matrix: $(BIN)/tox
	$(BIN)/tox -e torch-mps,mlx,paddle-cpu -- $(ARGS)
	@echo "The matrix is in results/matrix.md and results/index.html."

test: .venv/.dev-installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 $(ARGS)

$(BIN)/tox:
	@$(PYTHON) -c 'import sys; sys.version_info < (3, 11) and sys.exit("xbackend needs Python 3.11 or newer: make PYTHON=...")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet 'tox>=4.22'

# tox.ini is the one place that pins the frameworks' releases.
.venv/.dev-installed: pyproject.toml tox.ini | $(BIN)/tox
	$(BIN)/tox config -qq --colored no -e torch-cpu,mlx,paddle-cpu -k deps | sed -n 's/^deps = //p' > .venv/pins.txt
	$(BIN)/python -m pip install --quiet -r .venv/pins.txt -e '.[torch,mlx,paddle,suite,dev]'
	touch $@
