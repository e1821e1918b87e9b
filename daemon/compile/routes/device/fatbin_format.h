// A fat binary is a container and its entries, each a header and then a cubin or PTX. NVIDIA doesn't document the
// entries. The layout is as nvcc writes it, which the tests hold it to.
#pragma once

#include <stdint.h>

typedef struct {
    uint32_t magic;
    uint16_t version, header_size;
    uint64_t size;
} FatbinContainer;

typedef struct {
    uint16_t kind, version;
    uint32_t header_size;
    uint64_t size;
    uint32_t unused[2];
    uint16_t code_minor, code_major;
    uint32_t architecture, more_unused[2];
    uint64_t flags;
} FatbinEntry;

#define FATBIN_MAGIC 0xBA55ED50U
enum { FATBIN_PTX = 1, FATBIN_CUBIN = 2 };
enum { FATBIN_64_BIT = 1, FATBIN_LINUX = 1 << 4, FATBIN_ONE_ARCHITECTURE = 1 << 20, FATBIN_ONE_FAMILY = 1 << 21 };
enum { FATBIN_COMPRESSED = 0xF000 }; // a bit for each method
