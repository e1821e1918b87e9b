# hiprtc   installs AMD's compiler library from conda-forge under $(BUILD)/rocm, for the hip backend's tests,
#          and Debian's hipcc with AMD's headers. Without micromamba it installs only those, and hiprtc's tests skip.
HIPRTC_PACKAGES := hip-runtime-amd=6.3 rocm-device-libs

.PHONY: hiprtc
hiprtc:
	@make/install-packages libamdhip64-dev llvm hipcc
	@if [ -e $(BUILD)/rocm/lib/libhiprtc.so ]; then :; \
	elif command -v micromamba > /dev/null; then \
	  micromamba create --yes --quiet --prefix $(abspath $(BUILD))/rocm --channel conda-forge $(HIPRTC_PACKAGES); \
	else echo "There is no micromamba to install hiprtc with, so its tests will skip." >&2; fi
