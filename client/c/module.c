#include "client/c/module.h"

#include <stdlib.h>

#include "client/c/runner.h"
#include "protocol/dtype.h"
#include "protocol/error.h"

// A fork waits for loads and unloads, or its child would inherit their locks, and the dynamic loader's, for ever.
static pthread_rwlock_t fork_gate = PTHREAD_RWLOCK_INITIALIZER;
static void close_gate(void) { pthread_rwlock_wrlock(&fork_gate); }
static void open_gate(void) { pthread_rwlock_unlock(&fork_gate); }
static void renew_gate(void) { pthread_rwlock_init(&fork_gate, NULL); }
__attribute__((constructor)) static void watch_for_forks(void) { pthread_atfork(close_gate, open_gate, renew_gate); }

static void begin_loading(kjit_module *module) {
    pthread_rwlock_rdlock(&fork_gate);
    pthread_mutex_lock(&module->loading);
}

static void end_loading(kjit_module *module) {
    pthread_mutex_unlock(&module->loading);
    open_gate();
}

bool read_parameter(const json_t *description, kjit_parameter *parameter) {
    const char *kind = get_string_or(description, "kind", "");
    json_int_t element_alignment = get_integer(description, "element_alignment");
    *parameter = (kjit_parameter){
        .name = get_string_or(description, "name", ""),
        .type = get_string_or(description, "type", "?"),
        .kind = equal(kind, "pointer")  ? KJIT_PARAMETER_POINTER
                : equal(kind, "scalar") ? KJIT_PARAMETER_SCALAR
                                        : KJIT_PARAMETER_STRUCT,
        .dtype = dtype_named(get_string(description, "dtype")),
        .size = (size_t)get_integer(description, "size"),
        .alignment = (size_t)get_integer(description, "alignment"),
        .element_alignment = element_alignment > 0 ? (size_t)element_alignment : 1,
        .is_const = get_flag(description, "const"),
        .offset = (size_t)get_integer(description, "offset"),
        .count = (size_t)get_integer(description, "count"),
    };
    size_t expected = parameter->kind == KJIT_PARAMETER_POINTER  ? sizeof(void *)
                      : parameter->kind == KJIT_PARAMETER_SCALAR ? dtype_size(parameter->dtype)
                                                                 : parameter->size;
    return parameter->size == expected && parameter->size <= MAX_ARGUMENT_BYTES && parameter->alignment &&
           parameter->alignment <= MAX_ARGUMENT_ALIGNMENT;
}

static kjit_status read_kernel(const json_t *description, kjit_kernel *kernel) {
    const json_t *parameters = json_object_get(description, "parameters");
    kernel->name = get_string_or(description, "name", "");
    kernel->symbol = get_string_or(description, "symbol", "");
    kernel->is_cooperative = get_flag(description, "cooperative");
    kernel->parameter_count = json_array_size(parameters);
    kernel->parameters = calloc(kernel->parameter_count + 1, sizeof *kernel->parameters);
    kernel->offsets = calloc(kernel->parameter_count + 1, sizeof *kernel->offsets);
    if (!kernel->parameters || !kernel->offsets) return fail_no_memory();
    bool sound = kernel->parameter_count <= MAX_PARAMETERS;
    for (size_t i = 0; sound && i < kernel->parameter_count; i++) {
        kjit_parameter *parameter = &kernel->parameters[i];
        sound = read_parameter(json_array_get(parameters, i), parameter);
        if (!sound) break;
        kernel->offsets[i] =
            (kernel->argument_bytes + parameter->alignment - 1) / parameter->alignment * parameter->alignment;
        kernel->argument_bytes = kernel->offsets[i] + parameter->size;
    }
    if (sound && kernel->argument_bytes <= MAX_ARGUMENT_BYTES) return KJIT_OK;
    return fail(KJIT_ERROR_REQUEST,
                "%s: its signature is malformed, or is past the limits of %d parameters and %d bytes", kernel->name,
                MAX_PARAMETERS, MAX_ARGUMENT_BYTES);
}

static kjit_status read_description(kjit_module *module) {
    module->api = device_api_for(kjit_module_target(module));
    if (!module->api) return fail(KJIT_ERROR_REQUEST, "no device runs target \"%s\"", kjit_module_target(module));
    module->is_checked = get_flag(module->reply.header, "checked");
    const json_t *kernels = json_object_get(module->reply.header, "kernels");
    module->kernels = calloc(json_array_size(kernels) + 1, sizeof *module->kernels);
    if (!module->kernels) return fail_no_memory();
    module->kernel_count = json_array_size(kernels);
    for (size_t i = 0; i < module->kernel_count; i++) {
        module->kernels[i].module = module;
        TRY(read_kernel(json_array_get(kernels, i), &module->kernels[i]));
    }
    return KJIT_OK;
}

kjit_status module_from_reply(Frame *reply, kjit_module **out) {
    kjit_module *module = calloc(1, sizeof *module);
    if (!module) {
        frame_free(reply);
        return fail_no_memory();
    }
    module->references = 1;
    module->reply = *reply;
    *reply = (Frame){0};
    pthread_mutex_init(&module->loading, NULL);
    kjit_status status = read_description(module);
    if (status)
        kjit_module_free(module);
    else
        *out = module;
    return status;
}

void kjit_module_free(kjit_module *module) {
    if (!module || atomic_fetch_sub(&module->references, 1) > 1) return;
    free_templates(module);
    free_layouts(module);
    json_decref(module->request);
    free(module->text);
    if (module->runner) runner_let_go(module->runner, module->handle);
    begin_loading(module);
    for (int device = 0; device < MAX_DEVICES; device++)
        if (module->loaded[device]) module->api->unload(device, module->loaded[device]);
    end_loading(module);
    for (size_t i = 0; i < module->kernel_count; i++) {
        free(module->kernels[i].parameters);
        free(module->kernels[i].offsets);
    }
    free(module->kernels);
    frame_free(&module->reply);
    pthread_mutex_destroy(&module->loading);
    free(module);
}

kjit_status module_on_device(kjit_module *module, int device, void **loaded) {
    kjit_status status = KJIT_OK;
    begin_loading(module);
    if (!module->loaded[device])
        status = module->api->load(device, module->reply.payload, kjit_module_target(module), &module->loaded[device]);
    *loaded = module->loaded[device];
    end_loading(module);
    return status;
}

kjit_status kernel_function(kjit_kernel *kernel, int device, void **function) {
    *function = atomic_load_explicit(&kernel->functions[device], memory_order_acquire);
    if (*function) return KJIT_OK;
    kjit_module *module = kernel->module;
    void *loaded;
    TRY(module_on_device(module, device, &loaded));
    begin_loading(module);
    kjit_status status = module->api->function(device, loaded, kernel->symbol, function);
    if (!status) atomic_store_explicit(&kernel->functions[device], *function, memory_order_release);
    end_loading(module);
    return status;
}

bool kjit_module_cache_hit(const kjit_module *module) { return get_flag(module->reply.header, "cache_hit"); }
const char *kjit_module_key(const kjit_module *module) { return get_string_or(module->reply.header, "key", ""); }
const char *kjit_module_target(const kjit_module *module) { return get_string_or(module->reply.header, "target", ""); }
const char *kjit_module_log(const kjit_module *module) { return get_string_or(module->reply.header, "log", ""); }
size_t kjit_module_kernel_count(const kjit_module *module) { return module->kernel_count; }

const void *kjit_module_binary(const kjit_module *module, size_t *size) {
    *size = module->reply.payload.size;
    return module->reply.payload.data;
}

kjit_kernel *kjit_module_kernel_at(kjit_module *module, size_t index) {
    return index < module->kernel_count ? &module->kernels[index] : NULL;
}

kjit_status kjit_module_kernel(kjit_module *module, const char *name, kjit_kernel **kernel) {
    size_t index, ties;
    if (!best_match(json_object_get(module->reply.header, "kernels"), name, &index, &ties) || ties > 1)
        return find_instance_or_template(module, name, kernel);
    *kernel = &module->kernels[index];
    return KJIT_OK;
}

bool kjit_module_is_checked(const kjit_module *module) { return module->is_checked; }
const kjit_module *kjit_kernel_module(const kjit_kernel *kernel) { return kernel->module; }
bool kjit_kernel_is_cooperative(const kjit_kernel *kernel) { return kernel->is_cooperative; }
const char *kjit_kernel_name(const kjit_kernel *kernel) { return kernel->name; }
size_t kjit_kernel_parameter_count(const kjit_kernel *kernel) { return kernel->parameter_count; }

const kjit_parameter *kjit_kernel_parameter(const kjit_kernel *kernel, size_t index) {
    return index < kernel->parameter_count ? &kernel->parameters[index] : NULL;
}
