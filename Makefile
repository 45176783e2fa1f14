VENV ?= .venv
BIN := $(VENV)/bin
PINS := pyproject.toml scripts/install.sh $(wildcard requirements/* light/*.*)
INSTALLED_TARGET := $(shell cat $(VENV)/.target 2>/dev/null)

.PHONY: run setup dev test quick lint fuzz check-model bench evidence image pins

# Asking for another build than the installed one installs again.
ifneq ($(or $(TARGET),$(INSTALLED_TARGET)),$(INSTALLED_TARGET))
.PHONY: $(VENV)/.installed $(VENV)/.installed-dev
endif

run: setup
	@exec $(BIN)/asr-server serve $(ARGS)

setup: $(VENV)/.installed
	@$(if $(EXTRAS),EXTRAS=$(EXTRAS) scripts/install.sh $(VENV) && touch $<)

$(VENV)/.installed: $(PINS)
	@EXTRAS= scripts/install.sh $(VENV)
	@touch $@

# The same, with the tools for tests and benchmarks.
dev: $(VENV)/.installed-dev

$(VENV)/.installed-dev: $(PINS)
	@EXTRAS=dev scripts/install.sh $(VENV)
	@touch $@ $(VENV)/.installed

test: lint
	@scripts/test-tools.sh
	$(BIN)/pytest $(ARGS)

# The tests that load no model and wait for nothing long.
quick: dev
	@scripts/test-tools.sh
	$(BIN)/pytest --quick -n auto --maxprocesses 4 --dist loadfile $(ARGS)

lint: dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

fuzz: dev
	FUZZ_SEED=$(or $(SEED),$$(date +%s)) FUZZ_CASES=$(or $(CASES),10000) $(BIN)/pytest tests/test_fuzz.py

check-model: dev
	$(BIN)/python -m benchmarks.check_weights "$(MODEL)"

bench: dev .venv-peers/.installed
	$(BIN)/python -m benchmarks.compare --peers .venv-peers $(if $(SPEECH),"$(SPEECH)") $(ARGS)

evidence: dev
	@scripts/test-tools.sh
	$(BIN)/python -m benchmarks.endurance $(ARGS)

# TARGET chooses the image's build. The build in the virtual environment stays as it is.
image:
	@$(MAKE) --no-print-directory dev TARGET=
	$(BIN)/python -m scripts.try_image $(TARGET)

.venv-peers/.installed: $(PINS)
	@TARGET=$$(cat $(VENV)/.target) PACKAGE=none scripts/install.sh .venv-peers \
	  --requirement requirements/peers.txt
	@touch $@

# Resolve each target's pins again. Versions stay as they are, unless ARGS=--upgrade.
pins:
	for target in cpu cuda light; do scripts/pins.sh $(abspath $(BIN))/uv $$target --quiet \
	  --python-version 3.11 --output-file requirements/$$target.txt $(ARGS) || exit; done
