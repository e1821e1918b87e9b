#include "daemon/doctor/fatbin.h"

#include "daemon/compile/routes/device/fatbin_format.h"
#include "daemon/toolchain/target.h"

enum { MOST_ARCHITECTURES = 128 };

static void add_entries(Arena *arena, Bytes entries, Strings *found) {
    FatbinEntry entry;
    for (size_t at = 0; at + sizeof entry <= entries.size; at += entry.header_size + entry.size) {
        memcpy(&entry, entries.data + at, sizeof entry);
        if (entry.header_size < sizeof entry || entry.size > entries.size) return;
        const char *name =
            arena_format(arena, "%s_%u%s", entry.kind == FATBIN_PTX ? "compute" : "sm", entry.architecture,
                         entry.flags & FATBIN_ONE_ARCHITECTURE ? "a"
                         : entry.flags & FATBIN_ONE_FAMILY     ? "f"
                                                               : "");
        if ((entry.kind == FATBIN_PTX || entry.kind == FATBIN_CUBIN) && found->count < MOST_ARCHITECTURES &&
            !strings_contain(*found, name))
            ADD(arena, found, name);
    }
}

static int in_version_order(const void *a, const void *b) {
    return strverscmp(*(const char *const *)a, *(const char *const *)b);
}

Strings architectures_in(Arena *arena, Bytes gpu_code) {
    Strings found = {0};
    FatbinContainer container;
    for (size_t at = 0; at + sizeof container <= gpu_code.size; at += 8 - at % 8) { // padding lies between them
        memcpy(&container, gpu_code.data + at, sizeof container);
        at += container.magic == FATBIN_MAGIC ? sizeof container : 0;
        if (container.magic != FATBIN_MAGIC || container.size > gpu_code.size - at) continue;
        add_entries(arena, (Bytes){gpu_code.data + at, container.size}, &found);
        at += container.size - 1;
    }
    if (found.count) qsort((void *)found.items, found.count, sizeof *found.items, in_version_order);
    return found;
}

bool can_run_on(Strings architectures, const char *target) {
    EACH(name, architectures) {
        if (runs_on(*name, target)) return true;
    }
    return false;
}
