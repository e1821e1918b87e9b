# matrix       installs the x86-64 wheel in real environments of other Pythons, PyTorches, CUDAs and compilers, runs a
#              short suite in each, and prints the manual's table. ROWS picks some. ENVIRONMENTS keeps them: 30 GB.
# matrix-arm   runs the aarch64 wheel under qemu-user
ENVIRONMENTS ?= build-environments
wheel_for = $(DIST)/kjit-$(VERSION)-cp310-abi3-manylinux_2_28_$(1).whl

.PHONY: matrix matrix-arm
matrix: wheel-x86_64
	$(PYTHON) tests/matrix/run.py $(call wheel_for,x86_64) $(ENVIRONMENTS) $(ROWS)

matrix-arm: wheel-aarch64
	@make/install-packages qemu-user
	$(PYTHON) tests/matrix/arm.py $(call wheel_for,aarch64) $(TOOLCHAINS)/aarch64 $(ENVIRONMENTS)/arm
