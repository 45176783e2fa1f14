VENV ?= .venv
BIN := $(VENV)/bin
COMMA := ,
PINS := scripts/install.sh $(wildcard requirements/*.txt)

.PHONY: run setup test lint check-model bench evidence image pins

run: setup
	@exec $(BIN)/asr-server serve $(ARGS)

setup: $(VENV)/.installed
	@$(if $(EXTRAS),scripts/install.sh $(VENV) --editable '.[dev$(COMMA)$(EXTRAS)]')

$(VENV)/.installed: pyproject.toml $(PINS)
	@echo "Installing into $(VENV). The first time, this takes a few minutes and 8 GB."
	@scripts/install.sh $(VENV) --editable '.[dev]'
	@touch $@

test: lint
	@scripts/test-tools.sh
	$(BIN)/pytest $(ARGS)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

check-model: setup
	$(BIN)/python -m benchmarks.check_weights "$(MODEL)"

bench: setup .venv-peers/.installed
	$(BIN)/python -m benchmarks.compare --peers .venv-peers $(if $(SPEECH),"$(SPEECH)") $(ARGS)

evidence: setup
	@scripts/test-tools.sh
	$(BIN)/python -m benchmarks.endurance $(ARGS)

image: setup
	$(BIN)/python -m scripts.try_image

.venv-peers/.installed: $(PINS)
	@scripts/install.sh .venv-peers --requirement requirements/peers.txt
	@touch $@

# Record the versions that are installed now, after an upgrade has passed the tests.
pins:
	{ echo "# The tested versions. Written by \`make pins\`."; echo vllm==0.32.0; \
	  $(BIN)/uv pip freeze --python $(VENV) --exclude-editable --exclude pip --exclude uv \
	  --exclude vllm; } > requirements/pins.txt
