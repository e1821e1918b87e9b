#include "daemon/compile/lazy/packing.h"

#if __has_include(<zstd.h>)
#include <stdlib.h>
#include <zstd.h>

// The texts of a file's passes are much alike, and the window lets each be stored as its differences from the last.
enum { LEVEL = 3, WINDOW_BITS = 27 };

Bytes pack_texts(Arena *arena, Bytes texts) {
    ZSTD_CCtx *context = allocated(ZSTD_createCCtx());
    ZSTD_CCtx_setParameter(context, ZSTD_c_compressionLevel, LEVEL);
    ZSTD_CCtx_setParameter(context, ZSTD_c_enableLongDistanceMatching, true);
    ZSTD_CCtx_setParameter(context, ZSTD_c_windowLog, WINDOW_BITS);
    size_t room = ZSTD_compressBound(texts.size);
    char *packed = arena_own(arena, free, allocated(malloc(room)));
    size_t size = ZSTD_compress2(context, packed, room, texts.data, texts.size);
    ZSTD_freeCCtx(context);
    return ZSTD_isError(size) ? (Bytes){0} : (Bytes){packed, size};
}

static bool decompress(Task *task, Bytes packed, Bytes *out) {
    unsigned long long size = ZSTD_getFrameContentSize(packed.data, packed.size);
    if (size <= MAX_PAYLOAD_BYTES) {
        *out = (Bytes){arena_alloc(task->arena, size + 1), size};
        if (ZSTD_decompress(out->data, size, packed.data, packed.size) == size) return true;
    }
    return task_fail(task, KJIT_ERROR_REQUEST, "the text in this lazy build is damaged: build it again");
}
#else
Bytes pack_texts(Arena *arena, Bytes texts) { return texts; }

static bool decompress(Task *task, Bytes packed, Bytes *out) {
    return task_fail(task, KJIT_ERROR_SYSTEM, "this kjit was built without zstd: install libzstd-dev, and kjit again");
}
#endif

// A preprocessed text begins with a line marker.
bool unpack_texts(Task *task, Bytes packed, Bytes *out) {
    if (packed.size && *packed.data != '#') return decompress(task, packed, out);
    *out = (Bytes){arena_copy(task->arena, packed.data, packed.size), packed.size};
    return true;
}
