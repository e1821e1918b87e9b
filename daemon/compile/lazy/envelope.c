#include "daemon/compile/lazy/envelope.h"

#include <stdlib.h>
#include <zstd.h>

#include "build_id.h"
#include "kernels/include/lazy/interface.h"

// The texts of a file's passes are much alike, and the window lets each be stored as its differences from the last.
enum { LEVEL = 3, WINDOW_BITS = 27 };

static Bytes pack(Arena *arena, Bytes texts) {
    ZSTD_CCtx *context = allocated(ZSTD_createCCtx());
    ZSTD_CCtx_setParameter(context, ZSTD_c_compressionLevel, LEVEL);
    ZSTD_CCtx_setParameter(context, ZSTD_c_enableLongDistanceMatching, true);
    ZSTD_CCtx_setParameter(context, ZSTD_c_windowLog, WINDOW_BITS);
    size_t room = ZSTD_compressBound(texts.size);
    char *packed = arena_own(arena, free, allocated(malloc(room)));
    size_t size = ZSTD_compress2(context, packed, room, texts.data, texts.size);
    ZSTD_freeCCtx(context);
    return (Bytes){packed, ZSTD_isError(size) ? 0 : size};
}

Bytes seal_envelope(Task *task, const json_t *description, Bytes texts, bool raises) {
    Arena *arena = task->arena;
    const char *json = description ? arena_own(arena, free, json_dumps(description, JSON_COMPACT)) : NULL;
    Bytes packed = pack(arena, texts);
    if (!json || !packed.size) return (Bytes){0};
    Text body = text_new(arena), whole = text_new(arena);
    text_add_bytes(&body, json, strlen(json) + 1);
    text_add_bytes(&body, packed.data, packed.size);
    const char *program = arena_format(arena, "%s/bin/kjit", task->request->service->prefix);
    KjitRecipeHead head = {.magic = KJIT_RECIPE_MAGIC,
                           .size = sizeof head + strlen(program) + 1 + KEY_DIGITS + body.size,
                           .raises = raises};
    text_add_bytes(&whole, (const char *)&head, sizeof head);
    text_add_bytes(&whole, program, strlen(program) + 1);
    text_add(&whole, key_of(body.data, body.size).hex);
    text_add_bytes(&whole, body.data, body.size);
    return whole.size <= MAX_PAYLOAD_BYTES ? text_bytes(&whole) : (Bytes){0};
}

// The bytes may go on after the recipe.
static bool read_envelope(Arena *arena, Bytes bytes, Envelope *out) {
    KjitRecipeHead head;
    if (bytes.size < sizeof head) return false;
    memcpy(&head, bytes.data, sizeof head);
    if (memcmp(head.magic, KJIT_RECIPE_MAGIC, sizeof head.magic) != 0 || head.size > bytes.size ||
        head.size < sizeof head)
        return false;
    char *end = bytes.data + head.size, *path_end = memchr(bytes.data + sizeof head, '\0', head.size - sizeof head);
    if (!path_end || end - path_end <= 1 + KEY_DIGITS) return false;
    char *body = path_end + 1 + KEY_DIGITS, *json_end = memchr(body, '\0', (size_t)(end - body));
    if (!json_end || memcmp(path_end + 1, key_of(body, (size_t)(end - body)).hex, KEY_DIGITS) != 0) return false;
    *out = (Envelope){.description = arena_json(arena, json_loads(body, 0, NULL)),
                      .packed_texts = {json_end + 1, (size_t)(end - json_end - 1)}};
    return out->description;
}

bool open_envelope(Task *task, Bytes recipe, Envelope *out) {
    return read_envelope(task->arena, recipe, out) ||
           task_fail(task, KJIT_ERROR_REQUEST, "this lazy build is damaged, or is of a later kjit: upgrade or rebuild");
}

bool unpack_texts(Task *task, const Envelope *envelope, Bytes *out) {
    Bytes packed = envelope->packed_texts;
    unsigned long long size = ZSTD_getFrameContentSize(packed.data, packed.size);
    if (size <= MAX_PAYLOAD_BYTES) {
        *out = (Bytes){arena_alloc(task->arena, size + 1), size};
        if (ZSTD_decompress(out->data, size, packed.data, packed.size) == size) return true;
    }
    return task_fail(task, KJIT_ERROR_REQUEST, "the text in this lazy build is damaged: build it again");
}

Envelopes envelopes_in(Task *task, Bytes file) {
    Envelopes found = {0};
    Envelope envelope;
    char *end = file.data + file.size;
    for (char *at = file.data; (at = memmem(at, (size_t)(end - at), KJIT_RECIPE_MAGIC, sizeof KJIT_RECIPE_MAGIC)); at++)
        if (read_envelope(task->arena, (Bytes){at, (size_t)(end - at)}, &envelope)) PUSH(task->arena, &found, envelope);
    return found;
}

void key_add_laziness(Task *task, KeyBuilder *key, bool is_lazy) {
    key_add(key, is_lazy ? KJIT_LAZY_HEADERS_ID : NULL);
    key_add(key, is_lazy ? task->request->service->prefix : NULL);
}
