#include "daemon/compile/lazy/envelope.h"

#include <stdlib.h>

#include "build_id.h"
#include "daemon/compile/lazy/packing.h"
#include "kernels/include/lazy/interface.h"

Bytes seal_envelope(Task *task, const json_t *description, Bytes texts, bool raises) {
    Arena *arena = task->arena;
    const char *json = description ? arena_own(arena, free, json_dumps(description, JSON_COMPACT)) : NULL;
    Bytes packed = pack_texts(arena, texts);
    if (!json || !packed.data) return (Bytes){0};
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
