// Where modules come from: the daemon, or the bytes that one was saved as.
#include <stdlib.h>
#include <xxhash.h>

#include "client/c/connection.h"
#include "client/c/module.h"
#include "protocol/error.h"

static kjit_status describe_request(const kjit_source *source, json_t *header) {
    if (!source->text == !source->path) return fail(KJIT_ERROR_REQUEST, "give a source's text or its path, not both");
    char in_use[TARGET_BYTES];
    const char *target = source->target;
    if (!target && !setting("KJIT_TARGET") && target_in_use(in_use)) target = in_use;
    TRY(set_text(header, "op", "compile"));
    json_object_set_new(header, "ptx", json_true());
    TRY(set_text(header, "path", source->path));
    TRY(set_text(header, "name", source->name));
    TRY(set_text(header, "target", target));
    TRY(set_list(header, "kernels", source->kernels));
    TRY(set_list(header, "flags", source->flags));
    TRY(set_list(header, "include_dirs", source->include_dirs));
    return set_list(header, "package_dirs", source->package_dirs);
}

// Takes the reply, whose payload is the binary and then the PTX.
static kjit_status make_module(Frame *reply, json_t *request, const char *text, kjit_module **out) {
    size_t ptx_bytes = (size_t)get_integer(reply->header, "ptx_bytes");
    if (ptx_bytes > reply->payload.size) ptx_bytes = 0;
    reply->payload.size -= ptx_bytes;
    Bytes ptx = {reply->payload.data + reply->payload.size, ptx_bytes};
    kjit_module *module;
    TRY(module_from_reply(reply, &module));
    module->ptx = ptx;
    module->request = json_incref(request);
    if (text && !(module->text = strdup(text))) {
        kjit_module_free(module);
        return fail_no_memory();
    }
    *out = module;
    return KJIT_OK;
}

// Takes the header.
static kjit_status request_module(json_t *header, const char *text, kjit_module **module) {
    Frame reply = {0};
    kjit_status status = header ? daemon_request(header, (Bytes){(char *)text, text ? strlen(text) : 0}, &reply, NULL)
                                : fail_no_memory();
    if (!status) status = make_module(&reply, header, text, module);
    json_decref(header);
    return status;
}

kjit_status kjit_compile(const kjit_source *source, kjit_module **module) {
    json_t *header = json_object();
    kjit_status status = header ? describe_request(source, header) : fail_no_memory();
    if (!status) return request_module(header, source->text, module);
    json_decref(header);
    return status;
}

static json_t *same_request(const kjit_module *module) {
    json_t *header = json_deep_copy(module->request);
    json_object_set_new(header, "target", json_string(kjit_module_target(module)));
    return header;
}

// What is compiled later must come from the same text as the module, and files may have been edited since.
static kjit_status check_unchanged(const kjit_module *module, const char *cxx) {
    if (module->text && !strstr(module->text, "include") && !json_array_size(json_object_get(module->request, "flags")))
        return KJIT_OK;
    kjit_module *again = NULL;
    TRY(request_module(same_request(module), module->text, &again));
    bool is_same = equal(kjit_module_key(again), kjit_module_key(module));
    kjit_module_free(again);
    return is_same ? KJIT_OK
                   : fail(KJIT_ERROR_COMPILE,
                          "can't compile %s now: the module's source, headers or compiler have changed since it was "
                          "built; compile it again",
                          cxx);
}

// A deduced type may be one whose header the source had no need for.
static const char *header_for(const char *cxx) {
    if (strstr(cxx, "__nv_fp8")) return "cuda_fp8.h";
    if (strstr(cxx, "__nv_bfloat16")) return "cuda_bf16.h";
    return strstr(cxx, "__half") ? "cuda_fp16.h" : NULL;
}

static kjit_status request_with(const kjit_module *module, const char *member, json_t *value, const char *include,
                                kjit_module **out) {
    json_t *header = same_request(module);
    json_object_set(header, member, value);
    if (include) {
        if (!json_object_get(header, "flags")) json_object_set_new(header, "flags", json_array());
        json_array_append_new(json_object_get(header, "flags"), json_sprintf("--pre-include=%s", include));
    }
    return request_module(header, module->text, out);
}

kjit_status compile_again(const kjit_module *module, const char *member, json_t *value, const char *cxx,
                          kjit_module **out) {
    const char *include = header_for(cxx);
    bool lacks_it = include && module->text && !strstr(module->text, include) && !strstr(module->text, "include \"");
    kjit_module *made = NULL;
    kjit_status status = module->request && value
                             ? request_with(module, member, value, lacks_it ? include : NULL, &made)
                             : fail(KJIT_ERROR_REQUEST, "can't compile %s: the module has no source", cxx);
    if (status == KJIT_ERROR_COMPILE && include && !lacks_it)
        status = request_with(module, member, value, include, &made);
    json_decref(value);
    if (!status) status = check_unchanged(module, cxx);
    if (status)
        kjit_module_free(made);
    else
        *out = made;
    return status;
}

// Saved bytes are this, then JSON of the description and request, then the text with a NUL, then the payload.
typedef struct {
    char magic[8];
    uint64_t checksum; // of all that follows it: drivers trust a binary's own offsets
    uint64_t json_size, text_size;
} SavedModule;
static const char MAGIC[8] = "kjit m1";

static uint64_t checksum_of(const char *saved, size_t size) {
    return XXH3_64bits(saved + offsetof(SavedModule, json_size), size - offsetof(SavedModule, json_size));
}

kjit_status kjit_module_save(const kjit_module *module, size_t *size, void **bytes) {
    if (module->runner) return fail(KJIT_ERROR_TYPE, "a module in a runner can't be saved: it lives in that process");
    json_t *request = json_copy(module->request);
    json_object_del(request, "env");
    json_t *both = json_pack("{s:O,s:o}", "module", module->reply.header, "request", request);
    char *json = json_dumps(both, JSON_COMPACT);
    json_decref(both);
    if (!json) return fail_no_memory();
    SavedModule head = {.json_size = strlen(json), .text_size = module->text ? strlen(module->text) + 1 : 0};
    size_t payload = module->reply.payload.size + module->ptx.size;
    size_t total = sizeof head + head.json_size + head.text_size + payload;
    char *saved = malloc(total);
    if (saved) {
        memcpy(head.magic, MAGIC, sizeof MAGIC);
        char *at = mempcpy(mempcpy(saved, &head, sizeof head), json, head.json_size);
        memcpy(mempcpy(at, module->text ? module->text : "", head.text_size), module->reply.payload.data, payload);
        head.checksum = checksum_of(saved, total);
        *size = total;
        *bytes = memcpy(saved, &head, sizeof head);
    }
    free(json);
    return saved ? KJIT_OK : fail_no_memory();
}

kjit_status kjit_module_restore(const void *bytes, size_t size, kjit_module **module) {
    SavedModule head = {0};
    if (size >= sizeof head) memcpy(&head, bytes, sizeof head);
    bool is_whole = !memcmp(head.magic, MAGIC, sizeof MAGIC) && head.checksum == checksum_of(bytes, size) &&
                    head.json_size <= size - sizeof head && head.text_size <= size - sizeof head - head.json_size;
    const char *json = (const char *)bytes + sizeof head, *text = is_whole ? json + head.json_size : NULL;
    json_t *both =
        is_whole && !(head.text_size && text[head.text_size - 1]) ? json_loadb(json, head.json_size, 0, NULL) : NULL;
    if (!both) return fail(KJIT_ERROR_REQUEST, "these bytes are not a whole saved module");
    size_t payload = size - sizeof head - head.json_size - head.text_size;
    Frame reply = {json_incref(json_object_get(both, "module")), {calloc(1, payload + 1), payload}};
    json_t *request = json_object_get(both, "request");
    if (!is_folder(get_string_or(request, "cwd", ""))) json_object_del(request, "cwd");
    if (reply.payload.data) memcpy(reply.payload.data, text + head.text_size, payload);
    kjit_status status =
        reply.payload.data ? make_module(&reply, request, head.text_size ? text : NULL, module) : fail_no_memory();
    frame_free(&reply);
    json_decref(both);
    return status;
}
