// What the compiler made of a kernel.
#include <stdlib.h>

#include "client/c/connection.h"
#include "client/c/device/occupancy.h"
#include "client/c/module.h"
#include "protocol/error.h"
#include "util/ptx.h"

static int figure(const json_t *resources, const char *name) {
    return json_object_get(resources, name) ? (int)get_integer(resources, name) : -1;
}

static kjit_status need_code(const kjit_kernel *kernel) {
    return kernel->open ? fail(KJIT_ERROR_NOT_FOUND, "%s is a template, and only its instances have code", kernel->name)
                        : KJIT_OK;
}

kjit_status kjit_kernel_resources(const kjit_kernel *kernel, int threads, size_t dynamic_shared_bytes,
                                  kjit_resources *resources) {
    TRY(need_code(kernel));
    if (threads < 0 || threads > 1024)
        return fail(KJIT_ERROR_REQUEST, "%s: a block has 1 to 1024 threads, not %d", kernel->name, threads);
    const kjit_module *module = kernel->module;
    const json_t *kernels = json_object_get(module->reply.header, "kernels");
    const json_t *given = json_object_get(json_array_get(kernels, (size_t)(kernel - module->kernels)), "resources");
    *resources = (kjit_resources){.registers = figure(given, "registers"),
                                  .spill_store_bytes = figure(given, "spill_store_bytes"),
                                  .spill_load_bytes = figure(given, "spill_load_bytes"),
                                  .shared_bytes = figure(given, "shared_bytes"),
                                  .local_bytes = figure(given, "local_bytes"),
                                  .max_threads = figure(given, "max_threads"),
                                  .threads = -1,
                                  .blocks_per_multiprocessor = -1,
                                  .occupancy = -1};
    work_out_occupancy(kjit_module_target(module), threads, dynamic_shared_bytes, resources);
    work_out_amd_occupancy(kjit_module_target(module), figure(given, "scalar_registers"), threads, dynamic_shared_bytes,
                           resources);
    return KJIT_OK;
}

static kjit_status give_copy(const char *start, size_t length, char **text) {
    char *copy = strndup(length ? start : "", length);
    if (copy) *text = copy;
    return copy ? KJIT_OK : fail_no_memory();
}

kjit_status kjit_kernel_ptx(const kjit_kernel *kernel, char **text) {
    TRY(need_code(kernel));
    Bytes ptx = ptx_of_kernel(kernel->module->ptx, kernel->symbol);
    if (!ptx.size)
        return fail(KJIT_ERROR_NOT_FOUND, "%s was built for %s, which has no PTX: name a target such as sm_90",
                    kernel->name, kjit_module_target(kernel->module));
    return give_copy(ptx.data, ptx.size, text);
}

kjit_status kjit_module_ptx(const kjit_module *module, char **text) {
    if (module->ptx.size) return give_copy(module->ptx.data, module->ptx.size, text);
    return fail(KJIT_ERROR_NOT_FOUND, "a module for %s has no PTX: name a target such as sm_90",
                kjit_module_target(module));
}

kjit_status kjit_kernel_sass(const kjit_kernel *kernel, const char *const *package_dirs, char **text) {
    TRY(need_code(kernel));
    json_t *header = json_pack("{s:s,s:s,s:s}", "op", "disassemble", "target", kjit_module_target(kernel->module),
                               "symbol", kernel->symbol);
    Frame reply = {0};
    kjit_status status = header ? set_list(header, "package_dirs", package_dirs) : fail_no_memory();
    if (!status) status = daemon_request(header, kernel->module->reply.payload, &reply, NULL);
    if (!status) status = give_copy(reply.payload.data, reply.payload.size, text);
    json_decref(header);
    frame_free(&reply);
    return status;
}
