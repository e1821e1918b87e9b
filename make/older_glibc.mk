# With a glibc before 2.34, every file sees the functions that util/older_glibc.c supplies.
GLIBC_MINOR := $(shell echo __GLIBC_MINOR__ | $(CC) -include features.h -E -P - 2>/dev/null | tail -n 1)
ifneq ($(filter 2% 30 31 32 33,$(GLIBC_MINOR)),)
C_OPTIONS += -include util/older_glibc.h
endif
