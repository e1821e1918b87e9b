// nvcc runs its own passes over one text, which holds the source as kjit preprocessed it for each of them.
//
// A host half has stubs in place of the source's kernels, so its device code is only the libraries' kernels that it
// launches. Those are a module of their own, which must share nothing with the device half's.
#include "daemon/compile/routes/nvcc_object.h"

#include <stdlib.h>

#include "build_id.h"
#include "cache/inputs.h"
#include "daemon/compile/lazy/envelope.h"
#include "daemon/compile/lazy/sharded_object.h"
#include "daemon/compile/routes/exact.h"
#include "daemon/compile/routes/host_object.h"
#include "daemon/compile/routes/lean.h"
#include "daemon/compile/routes/mistakes.h"
#include "daemon/compile/routes/passes.h"
#include "daemon/compile/routes/staged.h"
#include "daemon/compile/spec/commands.h"
#include "daemon/compile/spec/cuda_flags.h"
#include "daemon/compile/spec/host_flags.h"
#include "daemon/compile/stages/plan.h"
#include "daemon/device/ptx_state.h"
#include "daemon/syntax/lines.h"
#include "daemon/syntax/printer.h"
#include "daemon/toolchain/glob.h"

typedef struct {
    const Unit *unit;
    LeanHeaders headers;
    Text text, macros;
    Strings flags;
    KeyBuilder shape; // of the text, but for the lines that the device half has
} NvccCompile;

// The source's own first code, if all that its includes brought is complete there. Else NULL.
static const Token *end_of_includes(const Unit *unit, Tokens tokens) {
    const Token *end = NULL, *last_code = NULL;
    int depth = 0;
    EACH(token, tokens) {
        bool is_own = equal(token->file, unit->source->path);
        bool is_code = !is_directive(token) && token->kind != TOKEN_GAP;
        if (is_own && is_code) return !depth && (!last_code || is_any(last_code, "; }")) ? end : NULL;
        if (!is_own || token->kind == TOKEN_INCLUDE) end = token + 1;
        if (is_code) last_code = token;
        depth += is(token, "{") - is(token, "}");
    }
    return NULL;
}

// A snapshot or a precompiled header ends where the text returns to its main file, which kjit's would never do after
// the user's includes. cudafe++ passes on such a return only with a declaration.
static void print_with_return(Printer *printer, const Unit *unit, Tokens tokens) {
    const Token *rest = end_of_includes(unit, tokens);
    if (rest) {
        print_tokens(printer, tokens.items, rest);
        print_lines(printer, "#line 1 __BASE_FILE__\nstatic_assert(true, \"\");");
    }
    print_tokens(printer, rest ? rest : tokens.items, tokens.items + tokens.count);
}

// Those of the command line's macros that configure headers come before the one that nvcc includes unasked.
static void print_pass(Arena *arena, NvccCompile *job, Tokens tokens) {
    Printer printer;
    printer_start(&printer, arena);
    printer.hashes_places = can_tell_lines(tokens, job->unit->host_pass.installed);
    Tokens code = tokens;
    if (job->unit->reaches_tensor) without_torch_includes(arena, job->unit, tokens, &code);
    print_with_return(&printer, job->unit, code);
    text_add(&job->text, printer.text.data);
    text_add(&job->text, "\n");
    key_add(&job->shape, key_finish(&printer.shape).hex);
    job->macros = text_new(job->text.arena);
    for (const Token *token = tokens.items; token->kind == TOKEN_DEFINE; token++) {
        const char *name = defined_name(arena, token);
        if (is_configuration_macro(name) && (equal(token->file, "<command-line>") || starts_with(name, "__CUDA_NO_")))
            text_format(&job->macros, "%s\n", token->text);
    }
}

static Strings added_flags(Arena *arena, const Unit *unit) {
    Strings flags = {0};
    // The excerpt has lost __device__, so a call of it from a kernel must not pass with a warning.
    ADD(arena, &flags, "-Werror", "cross-execution-space-call");
    // The numbers are of warnings about what has become unused or undefined with the kernels gone.
    if (unit->plan.is_split)
        ADD(arena, &flags, "-diag-suppress=177,550,821,1427", "-Xcompiler", "-Wno-invalid-offsetof");
    return flags;
}

// nvcc has left the PTX for each architecture in the folder.
static bool shares_nothing(Task *task, const Unit *unit, const char *folder) {
    Strings paths = glob_below(task->arena, folder, "*.ptx");
    EACH(path, paths) {
        Bytes ptx;
        if (!map_output(task, *path, &ptx) || !stands_alone(read_ptx_state(task->arena, ptx, &unit->host.names)))
            return false;
    }
    return paths.count;
}

// A host half is never lazy: only its kernels' whole PTX shows what they share.
static bool is_lazy(const Unit *unit) { return unit->project->has_lazy_stages && !unit->plan.is_split; }

// Only the skeleton can count the instances, and it takes seconds. Files that have many choose among them somewhere.
static bool may_have_many_instances(const Unit *unit) {
    enum { TYPES_IN_A_DISPATCH = 4 };
    size_t choices = 0;
    EACH(token, unit->host.tokens) {
        if (!equal(token->file, unit->source->path)) continue;
        choices += is(token, "case") || (is(token, "<<") && is(token + 1, "<"));
        if (token->kind == TOKEN_NAME && starts_with(token->text, "AT_DISPATCH")) choices += TYPES_IN_A_DISPATCH;
    }
    return choices >= FEWEST_IN_A_SHARD;
}

// Shards use idle cores, at a price in processor time. So there are none where other files keep the cores busy, or may,
// as under `kjit nvcc`. Nor for CuTe, whose first instance costs the front end far more than its siblings do.
static size_t most_shards(const Unit *unit) {
    const Project *project = unit->project;
    if (unit->plan.is_split || project->is_launched || table_get(&unit->host.names, "cute") ||
        !may_have_many_instances(unit))
        return 0;
    size_t files = 1;
    EACH(source, project->sources) files += source->is_cuda && source != unit->source;
    return files <= 2 ? MOST_SHARDS : files <= 4 ? MOST_SHARDS / 2 : 0;
}

// nvcc makes private names from this. It tells the file from any other in a process, and stays the same through an
// edit, so that what the edit leaves alone is found again.
static const char *name_of_whole_file(Arena *arena, const Unit *unit) {
    const char *owner = unit->project->is_launched ? unit->source->path : unit->project->name;
    const char *identity = arena_format(arena, "%s %zu %s", owner, unit->namesakes, base_name(unit->source->path));
    return arena_format(arena, "/%s/source.cu", key_of(identity, strlen(identity)).hex);
}

static bool compile(Task *task, void *context, Product *product) {
    Arena *arena = task->arena;
    const NvccCompile *job = context;
    const Unit *unit = job->unit;
    const char *folder = scratch_folder(task), *path = scratch_file(task, folder, "source.cu", text_bytes(&job->text));
    const char *macros = scratch_file(
        task, folder, "macros.h",
        string_bytes(arena_format(arena, "%s#define KJIT_UNIT \"%s\"\n", job->macros.data, unit->built.id.hex)));
    if (!path || !macros || !scratch_file(task, folder, "core.h", string_bytes(job->headers.core.text)) ||
        !write_excerpt(task, folder, job->headers.excerpt))
        return false;
    OwnText text = command_for_own_text(task, unit->project);
    strings_extend(arena, &text.command, job->flags);
    text.path = path;
    text.lasting_name = unit->plan.is_split ? arena_format(arena, "/%s/source.cu", unit->built.id.hex)
                                            : name_of_whole_file(arena, unit);
    text.object = STAGE_OUTPUT;
    ADD(arena, &text.preprocessor_flags, "-include", macros);
    send_progress(task, "compiling %s%s with nvcc", unit->plan.is_split ? "the host code of " : "",
                  base_name(unit->source->path));
    NvccPasses passes;
    if (!ask_about_own_text(task, &text, &passes)) return false;
    Compilation compilation = {.program = unit->project->nvcc,
                               .is_nvcc = true,
                               .source = path,
                               .name = unit->source->path,
                               .is_lazy = is_lazy(unit),
                               .most_shards = most_shards(unit),
                               .host = unit->project->cu_flags.compiler,
                               .toolkit = passes.stages,
                               .stages = passes.stages};
    LoggedSource logged = logged_source(task, unit->project, unit->source);
    CompilerRun run = {.installed_dirs = logged.installed_dirs, .generated_dir = folder};
    if (!make_by_stages(task, unit->project, &compilation, &logged, run, product)) {
        if (task->failure.is_crash || task->failure.status == KJIT_ERROR_REQUEST)
            task->failure.status = KJIT_ERROR_COMPILE; // nvcc may take the user's own text
        return false;
    }
    if (unit->plan.is_split)
        json_object_set_new(product->meta, "stands_alone", json_boolean(shares_nothing(task, unit, folder)));
    product->source = text_bytes(&job->text);
    return true;
}

// sm_90, sm_90a and sm_100f each have a pass of their own.
static void start_pass(Text *text, const Architecture *architecture) {
    char *variant;
    long number = strtol(architecture->target + strlen("sm_"), &variant, 10);
    const char *specific = *variant == 'a' ? "" : "!", *family = *variant ? "" : "!";
    text_format(
        text,
        "#elif __CUDA_ARCH__ == %ld0 && %s(defined(__CUDA_ARCH_SPECIFIC__) || defined(__CUDA_ARCH_FEAT_SM%ld_ALL))",
        number, specific, number);
    if (*variant != 'a') text_format(text, " && %sdefined(__CUDA_ARCH_FAMILY_SPECIFIC__)", family);
    text_add(text, "\n");
}

// The tokens of a pass take far more memory than its text, so each is dropped before the next.
static Verdict print_passes(Task *task, Unit *unit, NvccCompile *job) {
    Arena *arena = task->arena, *passing = arena_child(arena);
    text_add(&job->text, "#include \"core.h\"\n#include \"excerpt.h\"\n");
    if (unit->plan.is_split) text_add(&job->text, "#include <kjit/stubs.h>\n#include <kjit/traps.h>\n");
    text_add(&job->text, "#if !defined(__CUDA_ARCH__)\n");
    print_pass(passing, job, unit->host.tokens);
    EACH(architecture, unit->project->architectures.list) {
        arena_free(passing);
        Pass pass;
        task->arena = passing;
        Verdict verdict = preprocess_unit(task, unit, architecture, &pass);
        task->arena = arena;
        task->failure = copy_failure(arena, task->failure);
        if (verdict.kind != BUILT) return verdict;
        HostHalf half = {.tokens = pass.tokens};
        Reason reason = unit->plan.is_split ? host_half_of(passing, unit, pass.tokens, &half) : (Reason){0};
        if (reason.why) return declined(LACKS_NVCC, reason);
        start_pass(&job->text, architecture);
        print_pass(passing, job, half.tokens);
    }
    arena_free(passing);
    text_add(&job->text, "#else\n#error kjit did not foresee this pass\n#endif\n");
    return built();
}

static Key key_of_job(Task *task, const NvccCompile *job) {
    const Unit *unit = job->unit;
    const Project *project = unit->project;
    bool needs_lines = !unit->plan.is_split || project->cu_flags.debug || project->nvcc_flags.debug;
    KeyBuilder key;
    key_start(&key, "nvcc's object " KJIT_EXTENSION_RECIPE_ID);
    key_add_headers(&key, project, &project->cu_flags.compiler, project->cu_flags.dialect);
    key_add(&key, project->device_identity.hex);
    key_add_strings(&key, job->flags);
    key_add_laziness(task, &key, is_lazy(unit));
    key_add_number(&key, (long long)most_shards(unit));
    if (!unit->plan.is_split) key_add(&key, name_of_whole_file(task->arena, unit));
    key_add(&key, job->headers.core.portable_text);
    key_add(&key, job->headers.excerpt);
    key_add(&key, needs_lines ? job->text.data : key_finish(&job->shape).hex);
    key_add_number(&key, (long long)unit->namesakes);
    return key_finish(&key);
}

Verdict compile_nvcc_object(Task *task, Unit *unit) {
    Arena *arena = task->arena;
    NvccCompile job = {unit, {.core.text = "", .excerpt = ""}, text_new(arena), .flags = added_flags(arena, unit)};
    key_start(&job.shape, "passes");
    Verdict verdict = unit->reaches_tensor ? choose_lean_headers(task, unit, unit->host.tokens, &job.headers) : built();
    if (verdict.kind == BUILT) verdict = print_passes(task, unit, &job);
    if (verdict.kind != BUILT) return verdict;
    Step step = {.key = unit->built.id = key_of_job(task, &job),
                 .kind = "object",
                 .name = base_name(unit->source->path),
                 .make = compile,
                 .context = &job};
    unit->built.object = step_run(task, &step);
    unit->built.is_nvccs = true;
    unit->built.device_compiler = "nvcc";
    unit->built.could_be_lazy = true;
    if (!unit->built.object) return judge_host_failure(task, unit);
    if (!unit->plan.is_split || get_flag(unit->built.object->meta, "stands_alone")) return built();
    return declined(LACKS_NVCC,
                    (Reason){"a library's kernel shares a variable or a function's address", unit->source->path, 1});
}
