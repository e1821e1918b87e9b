# lint     clang-format, clang-tidy and ruff on all code, mypy on the source, and the direction of includes
# format   lets the formatters rewrite the files
# TIDY_NODES bounds the static analyzer's search of one function. Clang's own 225000 takes over twice as long.
TIDY_NODES ?= 75000
C_FOLDERS := cache client daemon examples include kernels protocol tests util
C_SOURCES = $(call files_in,$(C_FOLDERS),*.c)
FORMATTED = $(C_SOURCES) $(foreach pattern,*.h *.cpp *.cu *.cuh,$(call files_in,$(C_FOLDERS),$(pattern)))

.PHONY: lint lint-format lint-includes lint-tidy lint-python format
lint: setup
	@make/install-packages clang-format clang-tidy
	+@$(SUBMAKE) --keep-going lint-format lint-includes lint-python lint-tidy

lint-format:
	@clang-format --dry-run --Werror $(FORMATTED)

lint-includes:
	@$(PYTHON) make/check_includes.py

# A file is checked again when its object is rebuilt, and so when it or one of its headers has changed.
$(BUILD)/tidy/%.passed: %.c $(BUILD)/obj/%.o .clang-tidy
	@clang-tidy --quiet $< -- $(C_OPTIONS) $(WARNINGS) -fno-caret-diagnostics \
	  -Xclang -analyzer-config -Xclang max-nodes=$(TIDY_NODES)
	@mkdir -p $(@D) && touch $@

$(BUILD)/tidy/%.passed: C_OPTIONS += -Iinclude $(PYTHON_C_OPTIONS)
.SECONDARY: $(C_SOURCES:%.c=$(BUILD)/obj/%.o)
lint-tidy: $(C_SOURCES:%.c=$(BUILD)/tidy/%.passed)

lint-python:
	$(PYTHON) -m ruff check .
	$(PYTHON) -m ruff format --check .
	$(PYTHON) -m mypy

format:
	clang-format -i $(FORMATTED)
	$(PYTHON) -m ruff format .
