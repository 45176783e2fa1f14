VENV ?= .venv
BIN := $(VENV)/bin
COMMA := ,
PINS := scripts/install.sh $(wildcard requirements/*)
INSTALLED_TARGET := $(shell cat $(VENV)/.target 2>/dev/null)

.PHONY: run setup test quick lint fuzz check-model bench evidence image pins

# Asking for another build than the installed one installs again.
ifneq ($(or $(TARGET),$(INSTALLED_TARGET)),$(INSTALLED_TARGET))
.PHONY: $(VENV)/.installed
endif

run: setup
	@exec $(BIN)/asr-server serve $(ARGS)

setup: $(VENV)/.installed
	@$(if $(EXTRAS),scripts/install.sh $(VENV) --editable '.[dev$(COMMA)$(EXTRAS)]' && touch $<)

$(VENV)/.installed: pyproject.toml $(PINS)
	@scripts/install.sh $(VENV) --editable '.[dev]'
	@touch $@

test: lint
	@scripts/test-tools.sh
	$(BIN)/pytest $(ARGS)

# The tests that load no model and wait for nothing long.
quick: setup
	@scripts/test-tools.sh
	$(BIN)/pytest --quick -n auto --maxprocesses 4 --dist loadfile $(ARGS)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

fuzz: setup
	FUZZ_SEED=$(or $(SEED),$$(date +%s)) FUZZ_CASES=$(or $(CASES),10000) $(BIN)/pytest tests/test_fuzz.py

check-model: setup
	$(BIN)/python -m benchmarks.check_weights "$(MODEL)"

bench: setup .venv-peers/.installed
	$(BIN)/python -m benchmarks.compare --peers .venv-peers $(if $(SPEECH),"$(SPEECH)") $(ARGS)

evidence: setup
	@scripts/test-tools.sh
	$(BIN)/python -m benchmarks.endurance $(ARGS)

# TARGET chooses the image's build. The build in the virtual environment stays as it is.
image:
	@$(MAKE) --no-print-directory setup TARGET=
	$(BIN)/python -m scripts.try_image $(TARGET)

.venv-peers/.installed: $(PINS)
	@TARGET=$$(cat $(VENV)/.target) scripts/install.sh .venv-peers --requirement requirements/peers.txt
	@touch $@

# Resolve each target's pins again. Versions stay as they are, unless ARGS=--upgrade.
pins:
	for target in cpu cuda; do scripts/pins.sh $(abspath $(BIN))/uv $$target --quiet \
	  --python-version 3.11 --output-file requirements/$$target.txt $(ARGS) || exit; done
