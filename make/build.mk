# all      the daemon, the library, the CLI and the headers that are compiled into users' code
# clean
VERSION := $(shell sed -n 's/^.define KJIT_VERSION "\(.*\)"/\1/p' include/kjit.h)
SONAME := libkjit.so.$(firstword $(subst ., ,$(VERSION)))

CFLAGS ?= -O2 -g
WARNINGS := -Wall -Wextra -Wshadow -Wno-unused-parameter -Wno-missing-field-initializers
C_OPTIONS := -std=c11 -D_GNU_SOURCE -I. -I$(BUILD)/gen
COMPILE = $(CC) $(C_OPTIONS) $(WARNINGS) -fPIC -fvisibility=hidden -pthread $(CPPFLAGS) $(CFLAGS)
LINK = $(CC) -pthread $(CFLAGS) $(LDFLAGS) -Wl,--as-needed

files_in = $(sort $(shell find $(wildcard $(1)) /dev/null -type f -name '$(2)'))
objects_in = $(patsubst %.c,$(BUILD)/obj/%.o,$(call files_in,$(1),*.c))

LIBRARY_OBJECTS := $(call objects_in,client/c protocol util)
STORES_PLUGIN_OBJECTS := $(call objects_in,cache/remote/plugin)
PRELOAD_OBJECTS := $(call objects_in,daemon/compile/snapshot/preload)
DAEMON_OBJECTS := $(filter-out $(STORES_PLUGIN_OBJECTS) $(PRELOAD_OBJECTS),$(call objects_in,daemon cache)) $(LIBRARY_OBJECTS)
CLI_OBJECTS := $(call objects_in,client/cli util)
LIBRARY_LIBS := -ljansson -lxxhash -lm -ldl
ZSTD := $(shell $(CC) $(CPPFLAGS) -include zstd.h -M -x c /dev/null > /dev/null 2>&1 && echo -lzstd)
DAEMON_LIBS := -luv -lsqlite3 $(ZSTD) -l:libstdc++.so.6 $(LIBRARY_LIBS)
KERNEL_HEADERS := $(call files_in,kernels/include,*)

.PHONY: all clean FORCE
all: $(BUILD)/bin/kjitd $(BUILD)/lib/libkjit.so $(BUILD)/include/kjit.h $(BUILD)/lib/pkgconfig/kjit.pc \
     $(BUILD)/lib/kjit/snapshot.so $(BUILD)/gen/headers.stamp $(if $(wildcard client/cli/*.c),$(BUILD)/bin/kjit)

clean:
	rm -rf $(BUILD)

# KJIT_BUILD_ID names the daemon's socket, so that two versions never meet. Each folder of kernels/include has an id
# too, which goes into the keys of what is compiled with it. So does a recipe's id, which covers the code that decides
# what a compiler is given: whatever an older kjit built in another way is then never served again.
SHARED_RECIPE := daemon/support daemon/syntax daemon/toolchain util
$(BUILD)/gen/build_id.h: FORCE
	@mkdir -p $(@D)
	@id() { name=$$1; shift; echo "#define KJIT_$$name \"$$(find "$$@" -type f | LC_ALL=C sort | xargs -r sha256sum | sha256sum | cut -c-32)\""; }; \
	{ id BUILD_ID cache client/c daemon include kernels/include protocol util; \
	  id KERNEL_RECIPE_ID $(SHARED_RECIPE) daemon/device daemon/kernel; \
	  id EXTENSION_RECIPE_ID $(SHARED_RECIPE) daemon/device daemon/compile $(filter-out %/check,$(wildcard daemon/extension/*)); \
	  id COMPILE_RECIPE_ID $(SHARED_RECIPE) $(wildcard daemon/compile/*.[ch]) $(addprefix daemon/compile/,stages snapshot lazy) daemon/device/ptx_slices.c; \
	  id HEADERS_RECIPE_ID daemon/syntax daemon/compile/headers daemon/compile/spec; \
	  for folder in kernels/include/*/; do \
	    id $$(basename $$folder | tr a-z A-Z)_HEADERS_ID $$folder kernels/include/common; \
	  done; } > $@.new
	@cmp -s $@.new $@ && rm $@.new || mv $@.new $@

$(BUILD)/gen/headers.stamp: $(BUILD)/gen/build_id.h $(KERNEL_HEADERS)
	@rm -rf $(BUILD)/share/kjit/include && mkdir -p $(BUILD)/share/kjit
	cp -r kernels/include $(BUILD)/share/kjit/ && touch $@

$(BUILD)/obj/%.o: %.c | $(BUILD)/gen/build_id.h
	@mkdir -p $(@D)
	$(COMPILE) -MMD -MP -c $< -o $@

# kjitd exports fopen, to learn which files a compiler library reads.
$(BUILD)/bin/kjitd: $(DAEMON_OBJECTS)
	@mkdir -p $(@D)
	$(LINK) $^ -o $@ -rdynamic $(DAEMON_LIBS)

$(BUILD)/lib/$(SONAME): $(LIBRARY_OBJECTS)
	@mkdir -p $(@D)
	$(LINK) -shared $^ -o $@ -Wl,-soname,$(SONAME),-z,nodelete $(LIBRARY_LIBS)

$(BUILD)/lib/libkjit.so: $(BUILD)/lib/$(SONAME)
	ln -sf $(SONAME) $@

$(BUILD)/bin/kjit: $(CLI_OBJECTS) $(BUILD)/lib/libkjit.so
	@mkdir -p $(@D)
	$(LINK) $(CLI_OBJECTS) -o $@ -L$(BUILD)/lib -lkjit -Wl,-rpath,'$$ORIGIN/../lib' $(LIBRARY_LIBS)

# It is loaded into NVIDIA's programs, which have no sanitizer's runtime.
$(PRELOAD_OBJECTS) $(BUILD)/lib/kjit/snapshot.so: override CFLAGS := $(filter-out -fsanitize% --coverage,$(CFLAGS))
$(BUILD)/lib/kjit/snapshot.so: $(PRELOAD_OBJECTS)
	@mkdir -p $(@D)
	$(LINK) -shared $^ -o $@ -ldl

$(BUILD)/include/kjit.h: include/kjit.h
	install -D -m 644 $< $@

$(BUILD)/lib/pkgconfig/kjit.pc: client/c/kjit.pc.in include/kjit.h
	@mkdir -p $(@D)
	sed 's/@VERSION@/$(VERSION)/' $< > $@

-include $(call files_in,$(BUILD)/obj,*.d)
