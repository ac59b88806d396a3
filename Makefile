# make matrix    run the suite on each framework and write results/matrix.md; ARGS go to `xbackend run`
# make test      run ruff, mypy and the tests, with all three frameworks; ARGS go to pytest
# make metal     run the suite on the Metal kernels of the macOS wheels, on x86 Linux; ARGS=--help has more

# Paddle has no wheel for Python 3.14, so prefer an older one where there is one.
SUPPORTED = import sys; sys.exit(not (3, 11) <= sys.version_info[:2] <= (3, 13))
PYTHON ?= $(shell for p in python3 python3.13 python3.12 python3.11; do \
	$$p -c '$(SUPPORTED)' 2>/dev/null && echo $$p && exit; done; echo python3)
BIN = .venv/bin

.PHONY: matrix test metal

matrix: $(BIN)/tox
	$(BIN)/tox -e torch-mps,mlx,paddle-cpu -- $(ARGS); status=$$?; \
	[ ! -f results/matrix.md ] || echo "The matrix is in results/matrix.md and results/index.html."; \
	exit $$status

test: .venv/.dev-installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 $(ARGS)

metal: .venv/.dev-installed
	$(BIN)/python tests/apple/run_metal.py $(ARGS)

$(BIN)/tox:
	@$(PYTHON) -c '$(SUPPORTED)' || { \
		echo "make needs Python 3.11, 3.12 or 3.13, since Paddle has no wheel for 3.14; $(PYTHON) is $$($(PYTHON) -V)."; \
		echo "Install one (on a Mac: brew install python@3.13), or name it: make PYTHON=/path/to/python3.13"; \
		exit 1; } >&2
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet 'tox>=4.22'

# tox.ini is the one place that pins the frameworks' releases.
.venv/.dev-installed: pyproject.toml tox.ini | $(BIN)/tox
	$(BIN)/tox config -qq --colored no -e torch-cpu,mlx,paddle-cpu -k deps | sed -n 's/^deps = //p' > .venv/pins.txt
	$(BIN)/python -m pip install --quiet -r .venv/pins.txt -e '.[torch,mlx,paddle,suite,dev]'
	touch $@
