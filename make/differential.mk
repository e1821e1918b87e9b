# differential   holds DIFFERENTIAL_PROGRAMS generated programs against the real compilers; DIFFERENTIAL_SEED picks
#                others. With a GPU, their kernels run too.
DIFFERENTIAL_PROGRAMS ?= 5000
DIFFERENTIAL_SEED ?= 0

.PHONY: differential
differential: export DIFFERENTIAL_PROGRAMS := $(DIFFERENTIAL_PROGRAMS)
differential: export DIFFERENTIAL_SEED := $(DIFFERENTIAL_SEED)
differential:
	+@$(SUBMAKE) --silent all python
	$(PYTEST) -n $(JOBS) -k "not $(if $(wildcard /dev/nvidiactl),host,device)" tests/extensions/test_differential.py
