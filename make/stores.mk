# stores        installs, under $(STORES), the servers that the tests of a fleet's cache need. Redis and SeaweedFS come
#               from conda-forge; without micromamba their tests skip.
# test-stores   the slow tests of a fleet: each server behind a proxy that delays and fails
STORES := build/stores

.PHONY: stores test-stores
test test-sanitized: stores

# Debian's nginx has WebDAV, which conda-forge's lacks. It is only unpacked, as installing it would start a web server.
stores: system-packages
	@make/install-packages libpcre2-8-0 openssl
	@if [ -e $(STORES)/conda/bin/weed ]; then :; \
	elif command -v micromamba > /dev/null; then \
	  micromamba create --yes --quiet --prefix $(abspath $(STORES))/conda --channel conda-forge redis-server seaweedfs=4.18; \
	else echo "There is no micromamba to install Redis and SeaweedFS with, so their tests will skip." >&2; fi
	@[ -d $(STORES)/nginx ] || { folder=$$(mktemp -d) && mkdir -p $(STORES) && \
	  (cd $$folder && apt-get download -qq nginx) && dpkg-deb --extract $$folder/nginx_*.deb $(STORES)/nginx || \
	  echo "Debian's nginx can't be downloaded, so its tests will skip unless one is on PATH." >&2; rm -rf $$folder; }

test-stores: setup stores
	+@$(SUBMAKE) --silent all python
	$(PYTEST) -n 3 tests/service/slow_fleet.py
