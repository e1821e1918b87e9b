# python   the kjit package, in $(BUILD)/python. It is part of `all` where Python 3.10 or later has its headers.
PYTHON_INCLUDE ?= $(shell python3 -c \
    'import sys, sysconfig; sys.version_info >= (3, 10) and print(sysconfig.get_path("include"))' 2>/dev/null)
PYTHON_INCLUDE := $(PYTHON_INCLUDE)
PYTHON_C_OPTIONS := -isystem $(PYTHON_INCLUDE)

PACKAGE := $(BUILD)/python/kjit
PACKAGE_SOURCES := $(filter-out %.pyc,$(call files_in,client/python/kjit,*))
PACKAGE_FILES := $(patsubst client/python/kjit/%,$(PACKAGE)/%,$(PACKAGE_SOURCES))
PACKAGE_LEFTOVERS = $(filter-out $(PACKAGE_FILES),$(call files_in,$(PACKAGE),*.py))
NATIVE_OBJECTS := $(call objects_in,client/python/native)

.PHONY: python no-python
all: $(if $(wildcard $(PYTHON_INCLUDE)/Python.h),python,no-python)

python: $(PACKAGE)/_native.abi3.so $(BUILD)/gen/bytecode.stamp
	@$(if $(PACKAGE_LEFTOVERS),rm $(PACKAGE_LEFTOVERS))

# As pip would, so that importing is quick even where Python may not write bytecode.
$(BUILD)/gen/bytecode.stamp: $(PACKAGE_FILES)
	@mkdir -p $(@D) && python3 -m compileall -q -f $(PACKAGE)/__init__.py $(filter %.py,$?)
	@touch $@

no-python:
	@echo "The Python package is not built: it needs python3, 3.10 or later, and its headers (python3-dev)."

$(NATIVE_OBJECTS): C_OPTIONS += $(PYTHON_C_OPTIONS)

# The library lies in the package in a wheel, and two folders up in a build tree.
$(PACKAGE)/_native.abi3.so: $(NATIVE_OBJECTS) $(BUILD)/obj/protocol/dtype.o $(BUILD)/obj/util/strings.o \
                            $(BUILD)/lib/libkjit.so
	@mkdir -p $(@D)
	$(LINK) -shared $(filter %.o,$^) -o $@ -L$(BUILD)/lib -lkjit -lm -Wl,-rpath,'$$ORIGIN/lib:$$ORIGIN/../../lib'

$(PACKAGE)/%: client/python/kjit/%
	@install -D -m 644 $< $@
