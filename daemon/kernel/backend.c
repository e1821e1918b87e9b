#include "daemon/kernel/backend.h"

#include <ctype.h>

#include "build_id.h"
#include "cache/inputs.h"
#include "daemon/build/source.h"
#include "daemon/kernel/layout.h"
#include "daemon/support/compiler_messages.h"
#include "daemon/syntax/token.h"
#include "daemon/toolchain/diagnostics.h"
#include "daemon/toolchain/target.h"

static const Compiler *const COMPILERS[] = {&CUDA_COMPILER, &HIP_COMPILER, &CPU_COMPILER};

static const char HOST_CODE_ADVICE[] = "A launch with <<<>>> is host code, and this compiles kernels alone: leave it "
                                       "out, or build the file with kjit.cpp_extension.load.";

typedef struct {
    KernelSource source;
    Strings given_flags;
    const char *given_name; // where the source's name has become that of a kept copy
    const char *layout_of;  // a struct whose members are wanted, in place of a module
    const Compiler *compiler;
    void *toolchain;
} ModuleRequest;

Text under_its_name(Arena *arena, const KernelSource *source) {
    Text text = text_new(arena);
    text_add(&text, "#line 1 ");
    text_add_c_string(&text, source->name);
    text_format(&text, "\n%s", source->text.data);
    return text;
}

static bool blame_open_bracket(Task *task, const KernelSource *source) {
    Tokens tokens = tokenize(task->arena, source->text, source->name);
    for (const Token *at = tokens.items; at && at->kind; at++) {
        if (!is_opening(at)) continue;
        const Token *opening = at;
        if ((at = closing_bracket(opening))->kind) continue;
        LoggedSource logged = {source->name, source->text};
        const char *log = task->failure.log;
        fail_at(task, &logged, source->name, opening->line, opening->column + 1U, "this bracket is never closed");
        task->failure.log = log;
        return true;
    }
    return false;
}

void blame_wanted_kernel(Task *task, const KernelSource *source, size_t index, const char *cause) {
    if (!blame_open_bracket(task, source) && index < source->kernels.count)
        task->failure.message = arena_format(task->arena, "%s: \"%s\" in `kernels` is not one of its kernels: %s",
                                             source->name, source->kernels.items[index], cause);
}

bool counts_on_hip_header(Bytes text) {
    static const char *const names[] = {"hipThreadIdx_", "hipBlockIdx_", "HIP_DYNAMIC_SHARED", "__shfl(",
                                        "__shfl_up(",    "__shfl_down(", "__shfl_xor(",        "__ballot("};
    for (size_t i = 0; i < COUNT(names); i++)
        if (strstr(text.data, names[i])) return true;
    return false;
}

bool is_toolkit_include_dir(Arena *arena, const char *folder) {
    return is_file(arena_format(arena, "%s/cuda_runtime_api.h", folder)) ||
           is_file(arena_format(arena, "%s/hip/hip_version.h", folder));
}

static bool read_source_of_request(Task *task, KernelSource *source) {
    const Frame *frame = &task->request->frame;
    const char *path;
    if (!read_text(task, frame->header, "path", &path) || !read_text(task, frame->header, "name", &source->name))
        return false;
    if (path) path = client_path(task, path);
    if (!source->name || !*source->name) source->name = path ? path : "kernel.cu";
    source->folder = path ? folder_of(task->arena, path) : client_path(task, ".");
    source->text = frame->payload;
    return path ? read_source(task, path, &source->text) : clean_source(task, source->name, &source->text);
}

// Debuggers and profilers open the file that a binary names, so text gets one. It is a courtesy: without it the
// binary has the text's own name.
static void keep_text_in_a_file(Task *task, ModuleRequest *job) {
    KernelSource *source = &job->source;
    char *name = arena_format(task->arena, "%.40s", base_name(source->name));
    for (char *c = name; *c; c++)
        if (!isalnum((unsigned char)*c) && !(*c == '.' && c > name) && *c != '-') *c = '_';
    const char *folder = arena_format(task->arena, "%s/sources/%.16s", task->request->service->cache_folder,
                                      key_of(source->text.data, source->text.size).hex);
    const char *path = arena_format(task->arena, "%s/%s%s", folder, name, ends_with(name, ".cu") ? "" : ".cu");
    if (!is_file(path) && !(make_folders(folder, 0755) && publish_file(path, &source->text, 1, 0444))) return;
    job->given_name = source->name;
    source->name = path;
}

static const char *with_given_name(Arena *arena, const ModuleRequest *job, const char *text) {
    return text && job->given_name ? replace_all(arena, text, job->source.name, job->given_name) : text;
}

// As includes, they are searched for and tracked like any other header.
static bool prepend_preincludes(Task *task, KernelSource *source) {
    if (!source->flags.preincludes.count) return true;
    if (!may_wait(task)) return false; // the file may be on a stalled file server
    Text text = text_new(task->arena);
    EACH(header, source->flags.preincludes) {
        const char *nearby = client_path(task, *header), *name = is_file(nearby) ? nearby : *header;
        if (strpbrk(name, "\"\n"))
            return task_fail(task, KJIT_ERROR_COMPILE, "can't include a file with a quote or line end in its name: %s",
                             name);
        text_format(&text, "#include \"%s\"\n", name);
    }
    text_format(&text, "#line 1\n%s", source->text.data);
    source->text = text_bytes(&text);
    return true;
}

// Whether the text can go into a line of generated code and stay there.
static bool is_one_name(const char *text) {
    return *text && !strpbrk(text, ";{}#\"\\\n") && !strstr(text, "//") && !strstr(text, "/*");
}

// --checked is kjit's own flag, and the rest are nvcc's.
static bool read_flags(Task *task, Strings given, KernelSource *source) {
    Strings nvccs = {0};
    EACH(flag, given) {
        if (equal(*flag, "--checked"))
            source->is_checked = true;
        else
            ADD(task->arena, &nvccs, *flag);
    }
    source->flags = parse_nvcc_flags(task, nvccs);
    return !source->flags.unknown ||
           task_fail(task, KJIT_ERROR_COMPILE,
                     "flag \"%s\" is unknown, lacks its value, or has no meaning for one kernel source",
                     source->flags.unknown);
}

// As compilers have it: every -I before any -isystem, and a folder that is named both ways counts as the latter.
static Strings in_order_of_search(Task *task, Strings flags, Strings include_dirs) {
    Strings plain = {0}, system = {0}, ordered = {0};
    for (size_t i = 0; i + 1 < flags.count; i += 2)
        ADD(task->arena, equal(flags.items[i], "-I") ? &plain : &system, flags.items[i + 1]);
    EACH(folder, include_dirs) ADD(task->arena, &plain, client_path(task, *folder));
    EACH(folder, plain) {
        if (!strings_contain(system, *folder)) ADD(task->arena, &ordered, *folder);
    }
    strings_extend(task->arena, &ordered, system);
    return ordered;
}

static bool read_job(Task *task, ModuleRequest *job) {
    const json_t *header = task->request->frame.header;
    KernelSource *source = &job->source;
    Strings include_dirs;
    if (!read_text(task, header, "target", &source->target) || !read_list(task, header, "kernels", &source->kernels) ||
        !read_list(task, header, "flags", &job->given_flags) ||
        !read_list(task, header, "include_dirs", &include_dirs) || !read_source_of_request(task, source))
        return false;
    EACH(kernel, source->kernels) {
        if (!is_one_name(*kernel))
            return task_fail(task, KJIT_ERROR_COMPILE, "\"%s\" in `kernels` is not the name of a kernel", *kernel);
    }
    if (!read_text(task, header, "layout_of", &job->layout_of) || !read_flags(task, job->given_flags, source))
        return false;
    if (job->layout_of && !is_one_name(job->layout_of))
        return task_fail(task, KJIT_ERROR_COMPILE, "\"%s\" is not the name of a type", job->layout_of);
    source->flags.include_dirs = in_order_of_search(task, source->flags.search, include_dirs);
    source->target = choose_target(task, source->target);
    if (!source->target) return false;
    source->target = variant_of_target(&source->flags, source->target);
    if (source->is_checked && !equal(source->target, "cpu"))
        return task_fail(task, KJIT_ERROR_COMPILE,
                         "--checked is for target cpu, not %s: on a GPU, use compute-sanitizer with -lineinfo",
                         source->target);
    for (size_t i = 0; i < COUNT(COMPILERS); i++)
        if (starts_with(source->target, COMPILERS[i]->target_prefix)) job->compiler = COMPILERS[i];
    if (!get_string(header, "path") && names_its_sources(&source->flags, source->target))
        keep_text_in_a_file(task, job);
    return prepend_preincludes(task, source);
}

static bool has_placed_error(Task *task, const KernelSource *source) {
    Diagnostics errors = parse_errors(task->arena, task->failure.log, &(LoggedSource){source->name, source->text});
    return errors.count && errors.items->file;
}

static void reword_failure(Task *task, const ModuleRequest *job) {
    const KernelSource *source = &job->source;
    if (compiler_says(task->failure.log, SAYS_END_OF_SOURCE) && !has_placed_error(task, source))
        blame_open_bracket(task, source);
    task->failure.message = with_given_name(task->arena, job, task->failure.message);
    if (task->failure.status == KJIT_ERROR_COMPILE && strstr(source->text.data, "<<<"))
        task->failure.message = arena_format(task->arena, "%s\n%s", task->failure.message, HOST_CODE_ADVICE);
    task->failure.log = with_given_name(task->arena, job, task->failure.log);
}

static bool make_module(Task *task, void *context, Product *product) {
    ModuleRequest *job = context;
    const KernelSource *source = &job->source;
    task->request->compiles++;
    KernelSource compiled = *source;
    Strings members = job->layout_of ? add_member_probes(task, &compiled, job->layout_of) : (Strings){0};
    if (!job->compiler->compile(task, &compiled, job->toolchain, product)) {
        reword_failure(task, job);
        return false;
    }
    if (job->layout_of) describe_members(task->arena, job->layout_of, members, product->meta);

    // Debug sections may hold paths compressed, and a log's warnings name files.
    bool has_paths = source->is_checked || names_its_sources(&source->flags, source->target);
    Bytes macros = string_bytes(strings_join(task->arena, source->flags.macros, " "));
    product->is_transient |=
        (has_paths && !inputs_pin(product->inputs)) || !inputs_pin_if_named(product->inputs, source->text) ||
        !inputs_pin_if_named(product->inputs, macros) ||
        !inputs_pin_if_named(product->inputs, string_bytes(get_string_or(product->meta, "log", "")));
    product->source = source->text;
    json_object_set_new(product->meta, "instances", strings_to_json(source->kernels));
    json_object_set_new(product->meta, "flags", strings_to_json(job->given_flags));
    return true;
}

// Folders count as roots, not through the key, so that a copied project still hits.
static bool plan_step(Task *task, ModuleRequest *job, Step *step) {
    const KernelSource *source = &job->source;
    KeyBuilder key;
    key_start(&key, "module");
    key_add(&key, KJIT_KERNEL_RECIPE_ID);
    key_add_bytes(&key, source->text.data, source->text.size);
    const char *below_root = path_below(source->name, source->folder);
    key_add(&key, below_root ? below_root : source->name);
    key_add_number(&key, below_root != NULL);
    key_add(&key, job->given_name);
    key_add(&key, job->layout_of);
    key_add_number(&key, source->is_checked);
    key_add(&key, source->target);
    key_add_strings(&key, source->kernels);
    key_add_strings(&key, source->flags.macros);
    key_add_strings(&key, source->flags.device);
    key_add_strings(&key, source->flags.host);
    key_add(&key, source->flags.standard);
    key_add_number(&key, (long long)source->flags.include_dirs.count);
    job->toolchain = job->compiler->prepare(task, source, &key);
    json_t *roots = arena_json(task->arena, strings_to_json(source->flags.include_dirs));
    json_array_insert_new(roots, 0, json_string(source->folder));
    *step = (Step){.key = key_finish(&key),
                   .roots = roots,
                   .kind = "kernel",
                   .name = base_name(source->name),
                   .target = source->target,
                   .make = make_module,
                   .context = job};
    return job->toolchain;
}

bool compile_kernels(Task *task, Frame *reply) {
    ModuleRequest job = {0};
    Step step;
    if (!read_job(task, &job) || !plan_step(task, &job, &step)) return false;
    const CacheEntry *entry = step_run(task, &step);
    count_outcome(task, &step, entry);
    if (!entry || !entry_payload(task, entry, &reply->payload)) return false;
    reply->header =
        json_pack("{s:s,s:s,s:b,s:O,s:O,s:O}", "key", entry->key.hex, "target", job.source.target, "cache_hit",
                  !step.made, "log", json_object_get(entry->meta, "log"), "kernels",
                  json_object_get(entry->meta, "kernels"), "variables", json_object_get(entry->meta, "variables"));
    json_object_set(reply->header, "templates", json_object_get(entry->meta, "templates"));
    json_object_set(reply->header, "layouts", json_object_get(entry->meta, "layouts"));
    if (job.source.is_checked) json_object_set_new(reply->header, "checked", json_true());
    if (get_string(entry->meta, "notice")) add_notice(task, "%s", get_string(entry->meta, "notice"));
    json_int_t ptx_bytes = get_integer(entry->meta, "ptx_bytes");
    if (get_flag(task->request->frame.header, "ptx"))
        json_object_set_new(reply->header, "ptx_bytes", json_integer(ptx_bytes));
    else if ((size_t)ptx_bytes <= reply->payload.size)
        reply->payload.size -= (size_t)ptx_bytes;
    return true;
}
