#include "daemon/device/job.h"

#include "cache/inputs.h"
#include "daemon/device/kept_code.h"
#include "daemon/device/nvcc.h"
#include "daemon/device/nvrtc.h"

bool compile_device_job(Task *task, const DeviceJob *job, Product *product, DeviceModule *out) {
    return (job->nvcc ? run_nvcc_tools : run_nvrtc_with_report)(task, job, product, out);
}

static bool compile_for_step(Task *task, DeviceJob job, Product *product, DeviceModule *out) {
    Product unrecorded = {.inputs = arena_json(task->arena, inputs_create(NULL))}; // NVRTC's count through the key
    if (!job.nvcc) {
        Reason lost =
            plan_respelling(task->arena, job.tokens, starts_with(job.flags->standard, "c++2"), &job.respelling);
        if (lost.why) return fail_at(task, &job.logged, lost.file, lost.line, 0, lost.why);
    }
    task->request->compiles++;
    if (compile_device_job(task, &job, job.nvcc ? product : &unrecorded, out))
        return out->succeeded || fail_with_log(task, out->log, &job.logged);
    if (job.nvcc && task->failure.is_crash)
        task->failure.status = KJIT_ERROR_COMPILE; // it may take the user's own text
    return false;
}

// The payload is the cubin, then "ptx_bytes" of PTX.
static bool make_module(Task *task, void *context, Product *product) {
    const DeviceJob *job = context;
    DeviceModule module = {.log = ""};
    if (!compile_for_step(task, *job, product, &module)) return false;
    const char *log = job->nvcc ? module.log : log_as_asked(task->arena, job->flags, module.log);
    json_object_set_new(product->meta, "log", json_lossy_string(log, strlen(log)));
    product->payload = string_bytes("");
    if (job->only_checks) return true;
    json_object_set_new(product->meta, "lowered", strings_to_json(module.lowered));
    json_object_set_new(product->meta, "ptx_bytes", json_integer((json_int_t)module.ptx.size));
    json_object_set_new(product->meta, "flags",
                        strings_to_json(module.pass ? module.pass->cicc->options : job->flags->device));
    product->payload = (Bytes){module.cubin.data, module.cubin.size + module.ptx.size};
    if (module.pass)
        note_nvcc_code(product, job->target, module.ptx.size, module.pass->ptxas);
    else
        note_nvrtc_code(product, job->target, module.ptx.size, module.log);
    return true;
}

static Step step_of(const DeviceJob *job) {
    bool has_lines = job->flags->debug || job->flags->line_info || job->only_checks; // a check's product is its log
    KeyBuilder key;
    key_start(&key, job->command_identity.hex);
    key_add(&key, job->target);
    key_add_strings(&key, job->expressions);
    key_add(&key, job->first_lines);
    key_add(&key, has_lines ? job->text.data : job->shape.hex);
    key_add_strings(&key, job->headers);
    key_add_number(&key, 2 * job->only_checks + job->parses_templates);
    return (Step){.key = key_finish(&key),
                  .kind = "kernels",
                  .name = base_name(job->name),
                  .target = job->target,
                  .make = make_module,
                  .context = (void *)job};
}

static bool read_module(Task *task, CacheEntry *entry, DeviceModule *out) {
    Bytes payload;
    if (!entry || !map_entry(task, entry, &payload)) return false;
    size_t ptx_bytes = (size_t)get_integer(entry->meta, "ptx_bytes");
    char *ptx = payload.data + payload.size - ptx_bytes;
    *out = (DeviceModule){.succeeded = true,
                          .log = get_string_or(entry->meta, "log", ""),
                          .lowered = strings_from_json(task->arena, json_object_get(entry->meta, "lowered")),
                          .cubin = {payload.data, payload.size - ptx_bytes},
                          .ptx = {ptx, strnlen(ptx, ptx_bytes)},
                          .entry = entry};
    return true;
}

bool find_device_job(Task *task, const DeviceJob *job, DeviceModule *out) {
    Step step = step_of(job);
    return read_module(task, step_find(task, &step), out);
}

typedef struct {
    const DeviceJob *job;
    DeviceModule *module;
} Item;

static bool build_item(Task *task, void *opaque) {
    const Item *item = opaque;
    Step step = step_of(item->job);
    return read_module(task, step_run(task, &step), item->module);
}

bool build_device_jobs(Task *task, const DeviceJob *jobs, size_t count, DeviceModule *out) {
    Item *items = NEW_ARRAY(task->arena, Item, count);
    for (size_t i = 0; i < count; i++) items[i] = (Item){.job = &jobs[i], .module = &out[i]};
    return in_parallel_until_failure(task, build_item, items, count, sizeof *items);
}
