// What the compiler's instrumentation calls in a checked kernel. libkjit knows which memory the kernel may touch.
#pragma once

#include <kjit/threads.h>

#define KJIT_HOOK extern "C" __attribute__((no_sanitize("address", "kernel-address", "bounds"), used, noinline))
#define KJIT_CHECK(address, size, is_write)                                                                            \
    if (kjit::cpu::block)                                                                                              \
    kjit::cpu::block->check(kjit::cpu::block, &(const kjit_cpu_access &)kjit_cpu_access{address, size, is_write,       \
                                                                                        __builtin_return_address(0),   \
                                                                                        kjit::cpu::dynamic_shared})
#define KJIT_ACCESSES(size)                                                                                            \
    KJIT_HOOK void __asan_load##size##_noabort(const void *address) { KJIT_CHECK(address, size, 0); }                  \
    KJIT_HOOK void __asan_store##size##_noabort(const void *address) { KJIT_CHECK(address, size, 1); }
KJIT_ACCESSES(1)
KJIT_ACCESSES(2)
KJIT_ACCESSES(4)
KJIT_ACCESSES(8)
KJIT_ACCESSES(16)
KJIT_HOOK void __asan_loadN_noabort(const void *address, size_t size) { KJIT_CHECK(address, size, 0); }
KJIT_HOOK void __asan_storeN_noabort(const void *address, size_t size) { KJIT_CHECK(address, size, 1); }
KJIT_HOOK void __asan_handle_no_return() {}
KJIT_HOOK void __asan_before_dynamic_init(const char *) {}
KJIT_HOOK void __asan_after_dynamic_init() {}

extern "C" void *__real_memcpy(void *, const void *, size_t), *__real_memset(void *, int, size_t),
    *__real_malloc(size_t);

KJIT_HOOK void *__wrap_memcpy(void *to, const void *from, size_t size) {
    KJIT_CHECK(from, size, 0);
    KJIT_CHECK(to, size, 1);
    return __real_memcpy(to, from, size);
}

KJIT_HOOK void *__wrap_memset(void *to, int byte, size_t size) {
    KJIT_CHECK(to, size, 1);
    return __real_memset(to, byte, size);
}

KJIT_HOOK void *__wrap_malloc(size_t size) {
    void *memory = __real_malloc(size);
    if (kjit::cpu::block) kjit::cpu::block->allow(kjit::cpu::block, memory, size);
    return memory;
}

namespace kjit::cpu {
// As both compilers describe an index into an array of known length.
struct TypeFacts {
    uint16_t kind, width_and_sign;
    char name[1];
};
struct IndexFacts {
    const char *file;
    uint32_t line, column;
    const TypeFacts *array, *index;
};
} // namespace kjit::cpu

KJIT_HOOK void __ubsan_handle_out_of_bounds(void *opaque, void *value) {
    const auto *facts = static_cast<const kjit::cpu::IndexFacts *>(opaque);
    int spare_bits = 64 - (1 << (facts->index->width_and_sign >> 1));
    long index = (long)value;
    if ((facts->index->width_and_sign & 1) && spare_bits > 0)
        index = (long)((unsigned long)index << spare_bits) >> spare_bits;
    char message[400];
    snprintf(message, sizeof message, "%s:%u: index %ld is out of bounds for %s", facts->file, facts->line, index,
             &facts->array->name[0]);
    kjit::cpu::block->fail(kjit::cpu::block, message);
}

#undef KJIT_HOOK
#undef KJIT_CHECK
#undef KJIT_ACCESSES
