# bench    runs the benchmarks in tests/bench, and prints their tables; BENCH picks some, as in BENCH="kernels tuning"
BENCH ?= $(filter-out candidates peers report,$(basename $(notdir $(wildcard tests/bench/*.py))))

.PHONY: bench
$(BUILD)/bench/launch_floor: $(BUILD)/obj/tests/bench/launch_floor.o
	@mkdir -p $(@D)
	$(LINK) $^ -o $@ -ldl

$(BUILD)/bench/fill_cache: $(BUILD)/obj/tests/bench/fill_cache.o $(BUILD)/obj/libdaemon.a
	@mkdir -p $(@D)
	$(LINK) $^ -o $@ $(DAEMON_LIBS)

bench: export KJIT_BUILD = $(BUILD)
bench: export PYTHONPATH := $(abspath $(BUILD)/python):$(abspath tests)$(if $(PYTHONPATH),:$(PYTHONPATH))
bench:
	+@$(SUBMAKE) --silent all python $(BUILD)/bench/launch_floor $(BUILD)/bench/fill_cache
	@status=0; for name in $(BENCH); do \
	  $$(test -x $(PYTHON) && echo $(PYTHON) || echo python3) -u tests/bench/$$name.py || status=1; \
	done; exit $$status
