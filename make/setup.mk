# setup    installs the missing system packages, and fills .venv; what is there already is left alone
# demo
PYTHON ?= .venv/bin/python
JOBS ?= $(shell nproc)
TORCH := torch==2.11.0
# Only its headers and examples are used, so it is installed without its dependencies.
CUTLASS := nvidia-cutlass==4.2.0.0
SYSTEM_PACKAGES := gcc g++ libc6-dev pkg-config libuv1-dev libsqlite3-dev libxxhash-dev libjansson-dev libcmocka-dev \
                   libcurl4-openssl-dev libhiredis-dev libsodium-dev libzstd-dev python3-dev python3-venv git
SUBMAKE = $(MAKE) --no-print-directory $(if $(findstring jobserver,$(MAKEFLAGS)),,-j$(JOBS))

.PHONY: setup system-packages demo
system-packages:
	@make/install-packages $(SYSTEM_PACKAGES)

.venv/bin/pip: | system-packages
	@python3 -c 'import sys; sys.exit(sys.version_info < (3, 10) and "kjit needs python3 to be 3.10 or later")'
	python3 -m venv .venv
	.venv/bin/python -m pip install --quiet --disable-pip-version-check 'tomli; python_version < "3.11"'

setup: system-packages .venv/bin/pip
	@mkdir -p $(BUILD)
	@.venv/bin/python make/requirements.py dev > $(BUILD)/requirements.txt
	.venv/bin/python -m pip install --quiet --disable-pip-version-check $(TORCH) -r $(BUILD)/requirements.txt
	.venv/bin/python -m pip install --quiet --disable-pip-version-check --no-deps $(CUTLASS)

demo: setup
	+@$(SUBMAKE) --silent all python
	@PYTHONPATH=$(abspath $(BUILD))/python $(PYTHON) examples/demo.py
