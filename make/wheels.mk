# wheels   the release's wheels, in DIST: manylinux_2_28 for each of ARCHITECTURES, built on x86-64 Debian 12 with
#          micromamba. Their toolchains stay in TOOLCHAINS.
ARCHITECTURES ?= x86_64 aarch64
TOOLCHAINS ?= build-toolchains

.PHONY: wheels $(ARCHITECTURES:%=wheel-%)
wheels: $(ARCHITECTURES:%=wheel-%)

$(ARCHITECTURES:%=wheel-%): wheel-%:
	$(PYTHON) make/manylinux.py $* $(TOOLCHAINS)/$* $(DIST)
