# stores-plugin   lib/kjit/stores.so, which `all` builds where the headers of its four libraries are found. With
#                 STORES_PLUGIN=required their absence is an error.
PLUGIN_FILE := $(BUILD)/lib/kjit/stores.so
PLUGIN_HEADERS := curl/curl.h hiredis/hiredis.h sodium.h zstd.h
STORES_PLUGIN ?= $(shell $(CC) $(CPPFLAGS) $(PLUGIN_HEADERS:%=-include %) -M -x c /dev/null > /dev/null 2>&1 && echo found)

.PHONY: stores-plugin
all: stores-plugin
run-fuzzers: | stores-plugin

ifneq ($(STORES_PLUGIN),)
stores-plugin: $(PLUGIN_FILE)
else
stores-plugin:
	@rm -f $(PLUGIN_FILE)
	@echo "Not building the plugin for a fleet's store: it needs the headers $(PLUGIN_HEADERS)." >&2
endif

$(PLUGIN_FILE): $(STORES_PLUGIN_OBJECTS) $(addprefix $(BUILD)/obj/cache/remote/,address.o problem.o) $(call objects_in,util)
	@mkdir -p $(@D)
	$(LINK) -shared $^ -o $@ -lcurl -lhiredis -lsodium -lzstd $(LIBRARY_LIBS)
