# test            sets up, then runs the tests that need no GPU; TESTS picks some, and PYTEST_FLAGS is passed on
# test-quick      a part of each suite, in about two minutes
# test-slow       the few that `test` leaves out, as they take long for what they add
# test-SUITE      one folder of tests/: backends, client, extensions, installing or service; or manual
# test-gpu        runs the GPU's tests with the machine's own python3, and installs nothing
# test-unit       the C tests
# test-sanitized  under ASan and UBSan: the C tests, tests/service, and the daemon through a part of tests/extensions
# WORKERS is the number of tests at once. TEST_CACHE names a folder that keeps PyTorch's precompiled headers between runs.
TESTS ?= tests
MARKS ?= not gpu and not slow
WORKERS ?= $(shell nproc | awk '{ print ($$1 < 8 ? $$1 : 8) }')
pytest_on = KJIT_BUILD=$(1) $(PYTHON) -m pytest -q -ra $(PYTEST_FLAGS)
PYTEST = $(call pytest_on,$(BUILD))
# A file stays with one worker, as its tests share builds.
SPREAD = -n $(WORKERS) --dist loadfile
SUITES := backends client extensions installing service
QUICK_TESTS := tests/backends/test_compiling.py tests/backends/test_example_kernels.py \
               tests/client/test_python_arguments.py tests/client/test_python_modules.py \
               tests/extensions/test_cases.py tests/extensions/test_errors.py \
               tests/service/test_cache_commands.py tests/service/test_cli.py tests/service/test_daemon.py \
               tests/service/test_never_stale.py tests/service/test_protocol.py tests/service/test_released_formats.py
SANITIZED_EXTENSION_TESTS := $(addprefix tests/extensions/test_,cases.py edits.py errors.py routes.py::test_the_splitter_takes)
UNIT_TESTS := $(patsubst tests/unit/%.c,$(BUILD)/unit/%,$(wildcard tests/unit/test_*.c))
UNIT_SUPPORT := $(filter-out $(BUILD)/obj/tests/unit/test_%,$(call objects_in,tests/unit))
SANITIZE := -O1 -g -fno-omit-frame-pointer -fsanitize=address,undefined -fno-sanitize-recover=all -DCHECKS_EDGES
SANITIZER_REPORTS := $(abspath build-sanitized/reports)
MIXED := build-sanitized/mixed

.PHONY: test test-slow test-quick test-manual $(SUITES:%=test-%) test-gpu test-unit test-sanitized
.SECONDARY: $(call objects_in,tests/unit)

$(BUILD)/obj/libdaemon.a: $(filter-out %/daemon/main.o,$(DAEMON_OBJECTS))
	@mkdir -p $(@D) && rm -f $@
	$(AR) rcs $@ $^

$(BUILD)/unit/%: $(BUILD)/obj/tests/unit/%.o $(UNIT_SUPPORT) $(BUILD)/obj/libdaemon.a
	@mkdir -p $(@D)
	$(LINK) $^ -o $@ $(UNIT_LDFLAGS) -lcmocka $(DAEMON_LIBS)

$(BUILD)/unit/test_cache_faults: UNIT_LDFLAGS = $(patsubst %,-Xlinker --wrap=%,malloc calloc strdup opendir write rename mkdir)

test-unit: $(UNIT_TESTS)
	@for test in $^; do echo $$test; $$test > $$test.log 2>&1 || { cat $$test.log; exit 1; }; done

test: setup
	+@$(SUBMAKE) --silent all python test-unit
	$(PYTEST) $(SPREAD) -m "$(MARKS)" $(TESTS)

test-quick: TESTS = $(QUICK_TESTS)
test-manual: TESTS = tests/test_manual.py
$(SUITES:%=test-%): TESTS = $(@:test-%=tests/%)
test-quick test-manual $(SUITES:%=test-%):
	+@$(MAKE) --no-print-directory test TESTS="$(TESTS)"

test-slow:
	+@$(MAKE) --no-print-directory test MARKS=slow

test-gpu: PYTHON = python3
test-gpu:
	+@$(SUBMAKE) --silent all python PYTHON=$(PYTHON)
	$(PYTEST) -m gpu $(TESTS)

# A daemon has no terminal, so the sanitizers report to files. Python can't load a sanitized library, so the tests of
# extensions get a copy of the plain build with the sanitized daemon in it. Some preload a recording CUDA runtime, which
# the daemon inherits and ASan would refuse.
test-sanitized: export ASAN_OPTIONS = log_path=$(SANITIZER_REPORTS)/asan:verify_asan_link_order=0
test-sanitized: export UBSAN_OPTIONS = log_path=$(SANITIZER_REPORTS)/ubsan:print_stacktrace=1
test-sanitized:
	@rm -rf $(SANITIZER_REPORTS) && mkdir -p $(SANITIZER_REPORTS)
	+@$(SUBMAKE) --silent all python
	+@$(SUBMAKE) --silent all test-unit BUILD=build-sanitized CFLAGS="$(SANITIZE)" && \
	  rm -rf $(MIXED) && mkdir $(MIXED) && cp -a $(addprefix $(BUILD)/,bin lib python share) $(MIXED) && \
	  cp build-sanitized/bin/kjitd $(MIXED)/bin && \
	  $(call pytest_on,build-sanitized) $(SPREAD) -m "$(MARKS) and not unsanitized" tests/service && \
	  $(call pytest_on,$(MIXED)) $(SPREAD) -m "$(MARKS)" $(SANITIZED_EXTENSION_TESTS); status=$$?; \
	  ! grep -rh -m 1 -A 16 -E "ERROR|runtime error" $(SANITIZER_REPORTS) && exit $$status
