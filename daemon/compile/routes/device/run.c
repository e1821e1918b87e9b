#include "daemon/compile/routes/device/run.h"

#include "build_id.h"
#include "cache/inputs.h"
#include "daemon/compile/routes/exact.h"
#include "daemon/compile/spec/commands.h"
#include "daemon/compile/spec/host_flags.h"
#include "daemon/device/attributes.h"
#include "daemon/device/kept_code.h"
#include "daemon/device/nvrtc.h"

Run new_run(Arena *arena, const Unit *unit, const char *target, bool uses_nvcc, DeviceSource source) {
    Run run = {.unit = unit, .target = target, .uses_nvcc = uses_nvcc, .source = source};
    run.source.text = text_new(arena);
    text_format(&run.source.text, "%s\n#line 1 \"<kernels>\"\n", source.text.data);
    return run;
}

const char *parameter_layout(Arena *arena, const char *address) {
    return arena_format(arena, "::kjit::LayoutOf<decltype(%s)>::value", address);
}

// NVRTC's expressions are not preprocessed, so the numbers are worked out in the text.
void ask_for_kernels(Arena *arena, Run *run, Strings addresses) {
    Strings numbers = {0};
    strings_extend(arena, &run->expressions, addresses);
    EACH(variable, run->unit->host.variables) ADD(arena, &run->expressions, arena_format(arena, "&::%s", *variable));
    EACH(address, addresses) ADD(arena, &numbers, parameter_layout(arena, *address));
    strings_extend(arena, &numbers, run->source.layouts);
    EACH(number, numbers) {
        ptrdiff_t place = number - numbers.items;
        text_format(&run->source.text, "constexpr unsigned long kjit_number_%td = %s;\n", place, *number);
        ADD(arena, &run->expressions, arena_format(arena, "&::kjit::fact<kjit_number_%td>", place));
    }
}

bool read_run_result(Task *task, const CacheEntry *entry, Bytes *cubin, Bytes *ptx) {
    if (!map_entry(task, entry, cubin)) return false;
    ptx->size = (size_t)get_integer(entry->meta, "ptx_bytes");
    cubin->size -= ptx->size;
    ptx->data = cubin->data + cubin->size;
    ptx->size = strnlen(ptx->data, ptx->size);
    return true;
}

bool make_with_nvrtc(Task *task, void *context, Product *product) {
    Arena *arena = task->arena;
    const Run *run = context;
    const Project *project = run->unit->project;
    const Source *source = run->unit->source;
    NvccFlags flags = project->nvcc_flags;
    flags.macros = flags.include_dirs = (Strings){0};
    ADD(arena, &flags.include_dirs, own_headers(task, "extension/subsets"), own_headers(task, "extension/device"),
        own_headers(task, "extension"), project->torch.include_dir);
    // An anonymous namespace is named after the file's first external definition, or else after the time and the pid.
    const char *text = arena_format(arena, "%s\n__device__ void kjit_names_the_module() {}\n", run->source.text.data);
    NvrtcJob job = {.toolkit = &project->toolkit,
                    .name = flags.debug || flags.line_info ? source->path : base_name(source->path),
                    .folder = "/",
                    .target = run->target,
                    .text = string_bytes(text),
                    .flags = &flags,
                    .expressions = run->expressions,
                    .headers = run->source.headers,
                    .uses_runtime = run->source.uses_runtime};
    if (run->only_checks) ADD(arena, &job.options, "--fdevice-syntax-only");
    Reason ignored = plan_respelling(arena, run->source.tokens, starts_with(flags.standard, "c++2"), &job.respelling);
    LoggedSource logged = logged_source(task, project, source);
    if (ignored.why) return fail_at(task, &logged, ignored.file, ignored.line, 0, ignored.why);
    NvrtcResult result;
    task->request->compiles++;
    Product reading = {.inputs =
                           arena_json(arena, inputs_create(NULL))}; // all are installed, and count through the key
    if (!run_nvrtc_with_report(task, &job, &reading, &result)) return false;
    if (!result.succeeded) return fail_with_log(task, result.log, &logged);
    json_object_set_new(product->meta, "log", json_string(log_as_asked(arena, &flags, result.log)));
    if (run->only_checks) result = (NvrtcResult){.cubin = string_bytes("")};
    json_object_set_new(product->meta, "lowered", strings_to_json(result.lowered));
    json_object_set_new(product->meta, "ptx_bytes", json_integer((json_int_t)result.ptx.size));
    json_object_set_new(product->meta, "flags", strings_to_json(flags.device));
    product->payload = (Bytes){result.cubin.data, result.cubin.size + result.ptx.size};
    if (!run->only_checks) note_nvrtc_code(product, run->target, result.ptx.size, result.log);
    return true;
}

Key key_of_run(Task *task, const Run *run) {
    const Project *project = run->unit->project;
    const NvccFlags *flags = &project->nvcc_flags;
    KeyBuilder key;
    key_start(&key, "device half " KJIT_EXTENSION_RECIPE_ID KJIT_NVRTC_HEADERS_ID);
    key_add_headers(&key, project, &project->cu_flags.compiler, project->cu_flags.dialect);
    key_add_number(&key, run->uses_nvcc ? 1 + project->cu_flags.optimised : 0);
    if (run->uses_nvcc) key_add(&key, project->device_identity.hex);
    key_add_strings(&key, flags->device);
    key_add(&key, run->target);
    key_add_strings(&key, run->expressions);
    key_add(&key, run->source.command_line);
    key_add(&key, flags->debug || flags->line_info ? run->source.text.data : run->source.shape.hex);
    key_add_strings(&key, run->source.headers);
    key_add(&key, run->only_checks ? run->source.text.data : NULL);
    key_add_number(&key, run->parses_templates);
    return key_finish(&key);
}

bool perform_run(Task *task, void *item) {
    Run *run = item;
    Step step = {.key = key_of_run(task, run),
                 .kind = "kernels",
                 .name = base_name(run->unit->source->path),
                 .target = run->target,
                 .make = run->uses_nvcc ? make_with_nvcc : make_with_nvrtc,
                 .context = run};
    run->entry = step_run(task, &step);
    if (!run->entry) return false;
    run->lowered = strings_from_json(task->arena, json_object_get(run->entry->meta, "lowered"));
    run->log = get_string_or(run->entry->meta, "log", "");
    return true;
}
