# stores   installs what the tests of a fleet's cache need: the client libraries and their headers, and under
#          $(STORES) the servers. Redis and SeaweedFS come from conda-forge; without micromamba their tests skip.
STORES := build/stores
STORE_PACKAGES := libhiredis-dev libcurl4-openssl-dev libsodium-dev libzstd-dev libpcre2-8-0 openssl

.PHONY: stores store-libraries
test test-sanitized: stores
fuzz: store-libraries

store-libraries: system-packages
	@make/install-packages $(STORE_PACKAGES)

# Debian's nginx has WebDAV, which conda-forge's lacks. It is only unpacked, as installing it would start a web server.
stores: store-libraries
	@if [ -e $(STORES)/conda/bin/weed ]; then :; \
	elif command -v micromamba > /dev/null; then \
	  micromamba create --yes --quiet --prefix $(abspath $(STORES))/conda --channel conda-forge redis-server seaweedfs=4.18; \
	else echo "There is no micromamba to install Redis and SeaweedFS with, so their tests will skip." >&2; fi
	@[ -d $(STORES)/nginx ] || { folder=$$(mktemp -d) && mkdir -p $(STORES) && \
	  (cd $$folder && apt-get download -qq nginx) && dpkg-deb --extract $$folder/nginx_*.deb $(STORES)/nginx || \
	  echo "Debian's nginx can't be downloaded, so its tests will skip unless one is on PATH." >&2; rm -rf $$folder; }
