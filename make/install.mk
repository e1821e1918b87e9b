# install     puts the programs, library, headers, man page and completion under PREFIX, below DESTDIR; needs no Python
# uninstall
# wheel       a source package, and a wheel built from it that carries its libraries, in DIST
PREFIX ?= /usr/local
DIST ?= dist
INSTALLED = $(DESTDIR)$(PREFIX)
MAN_PAGE := share/man/man1/kjit.1
COMPLETION := share/bash-completion/completions/kjit
LIST_FILES = cd $(BUILD) && find bin include lib share -type f

.PHONY: install uninstall wheel
$(BUILD)/$(MAN_PAGE): $(BUILD)/bin/kjit
	@mkdir -p $(@D)
	$< manual > $@

$(BUILD)/$(COMPLETION): $(BUILD)/bin/kjit
	@mkdir -p $(@D)
	$< completion bash > $@

install: all $(BUILD)/$(MAN_PAGE) $(BUILD)/$(COMPLETION)
	rm -rf "$(INSTALLED)/share/kjit" "$(INSTALLED)/lib/kjit"
	@($(LIST_FILES)) | while read -r file; do \
	  install -D -m $$(test -x $(BUILD)/$$file && echo 755 || echo 644) $(BUILD)/$$file "$(INSTALLED)/$$file" || exit; \
	done
	ln -sf $(SONAME) "$(INSTALLED)/lib/libkjit.so"

uninstall: all
	rm -rf "$(INSTALLED)/share/kjit" "$(INSTALLED)/lib/kjit"
	@($(LIST_FILES); echo lib/libkjit.so; echo $(MAN_PAGE); echo $(COMPLETION)) | while read -r file; do \
	  rm -f "$(INSTALLED)/$$file"; \
	done

wheel: setup
	rm -rf $(BUILD)/bare-wheel && mkdir -p $(DIST)
	STORES_PLUGIN=required $(PYTHON) -m build --outdir $(BUILD)/bare-wheel
	PATH="$(abspath $(dir $(PYTHON))):$$PATH" $(PYTHON) -m auditwheel repair --wheel-dir $(DIST) $(BUILD)/bare-wheel/*.whl
	cp $(BUILD)/bare-wheel/*.tar.gz $(DIST)
