# fuzz   runs each tests/fuzz/NAME.c under libFuzzer for FUZZ_SECONDS, from tests/fuzz/seeds/NAME if there is one;
#        FUZZ picks some. Corpora and failing inputs stay in build-fuzz/.
# soak   kills SOAK_KILLS processes at random while clients compile; SOAK_SEED picks another sequence
FUZZ ?= $(basename $(notdir $(wildcard tests/fuzz/*.c)))
FUZZ_SECONDS ?= 60
SOAK_KILLS ?= 1000
SOAK_SEED ?= 1

.PHONY: fuzz run-fuzzers $(FUZZ:%=run-fuzzer-%) soak
.SECONDARY: $(call objects_in,tests/fuzz)

$(BUILD)/fuzz/%: $(BUILD)/obj/tests/fuzz/%.o $(BUILD)/obj/libdaemon.a
	@mkdir -p $(@D)
	$(LINK) -fsanitize=fuzzer $^ -o $@ -rdynamic $(DAEMON_LIBS)

fuzz: system-packages
	@make/install-packages clang libclang-rt-dev
	+@$(SUBMAKE) --silent run-fuzzers BUILD=build-fuzz CC=clang CFLAGS="$(SANITIZE) -fsanitize=fuzzer-no-link"

# Clang 14's ASan can't start under the address randomisation of newer kernels. Its table of shadow bytes would push the
# stack out of a report.
run-fuzzers: $(FUZZ:%=run-fuzzer-%)
$(FUZZ:%=run-fuzzer-%): run-fuzzer-%: $(BUILD)/fuzz/%
	@mkdir -p $<.corpus
	@$$(setarch -R true 2>/dev/null && echo setarch -R) $< -seed=1 -max_total_time=$(FUZZ_SECONDS) -timeout=20 \
	  -artifact_prefix=$<- $<.corpus $(wildcard tests/fuzz/seeds/$*) > $<.log 2>&1 || \
	  { sed '/^Shadow bytes/,/ABORTING/d' $<.log | tail -60; exit 1; }
	@echo "$<: $$(tail -1 $<.log)"

soak: setup
	+@$(SUBMAKE) --silent all
	SOAK_KILLS=$(SOAK_KILLS) SOAK_SEED=$(SOAK_SEED) $(PYTEST) tests/service/test_kills.py::test_random_kills
