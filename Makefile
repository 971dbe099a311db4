PYTHON ?= python3
FLEET ?= fleet.yaml

BIN := .venv/bin
UV := .tools/uv
READY := .venv/.ready
LOWEST := .tools/lowest
APART := loopback vm conformance
TEST := pytest -n 2 --dist loadfile --no-loadscope-reorder

# Nothing that make starts may ask a real metadata service for credentials.
export AWS_EC2_METADATA_DISABLED := true
# Containers often set this, and then every process that a test starts compiles our source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: setup demo test test-lowest lint format cache drills drills-full drills-vm conformance bench

setup: $(READY)

$(UV):
	$(PYTHON) scripts/install_uv.py $@

$(READY): pyproject.toml uv.lock | $(UV)
	$(UV) sync --locked --python $(PYTHON) --quiet
	@touch $@

demo: setup
	@$(BIN)/kubespoke sandbox demo -f "$(FLEET)"
	@# An example may bring something to run, in a folder of its own name.
	@fleet="$(FLEET)"; script="$${fleet%.yaml}/demo.sh"; \
	if [ -f "$$script" ]; then echo; PATH="$(CURDIR)/$(BIN):$$PATH" sh "$$script"; fi

test: setup
	$(BIN)/$(TEST)

test-lowest: | $(UV)
	$(UV) venv --clear --python $(PYTHON) --quiet $(LOWEST)
	$(UV) pip install --python $(LOWEST) --resolution lowest-direct --editable .
	@# The test tools have no lower bounds, and leave what is installed as it is.
	$(UV) pip install --python $(LOWEST) --group dev --quiet
	$(LOWEST)/bin/$(TEST)

lint: setup
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

format: setup
	$(BIN)/ruff format
	$(BIN)/ruff check --fix
	$(BIN)/python scripts/document_fleet.py
	$(BIN)/python scripts/spec_digests.py

cache: setup
	@# With a rarer garbage collection, Go's compiler trades memory for time.
	GOGC=400 $(BIN)/python scripts/fill_cache.py

drills: CHOICE := -m "not slow"
drills drills-full: setup
	@# Only one sandbox runs at a time, but the drills on loopback need none.
	$(BIN)/pytest tests/drills/loopback -n 2 --dist loadfile -v --durations=10 $(CHOICE)
	$(BIN)/pytest tests/drills $(APART:%=--ignore tests/drills/%) -v --durations=10 $(CHOICE)

drills-vm: setup
	$(BIN)/pytest tests/drills/vm -v -s

conformance: setup
	$(BIN)/pytest tests/drills/conformance -s

bench: setup
	$(BIN)/python -m benchmarks $(ONLY)
