#include "daemon/compile/routes/passes.h"

#include "cache/inputs.h"
#include "daemon/build/admission/room.h"
#include "daemon/compile/headers/installed_macros.h"
#include "daemon/compile/routes/blame.h"
#include "daemon/compile/routes/exact.h"
#include "daemon/compile/spec/commands.h"
#include "daemon/compile/spec/installed_dirs.h"
#include "daemon/compile/split/spellings.h"

// The outline must see the attributes behind PyTorch's macros.
static const char TORCH_ATTRIBUTES[] = "#define C10_HOST_DEVICE __host__ __device__\n#define C10_DEVICE __device__\n"
                                       "#define C10_HOST __host__\n";
// These have other values in the text that the real compiler is given.
static const char UNFAITHFUL_MACROS[] =
    "__COUNTER__ __BASE_FILE__ __INCLUDE_LEVEL__ __TIMESTAMP__ __CUDACC_VER_BUILD__";

static const char COMMON_SOURCE[] =
    "#include <torch/extension.h>\n#include <torch/types.h>\n#ifdef TORCH_CHECK\n#endif\n";
static const char COMMON_CUDA_INCLUDES[] = "#include <cuda.h>\n#include <cuda_fp16.h>\n"
                                           "#include <ATen/cuda/CUDAContext.h>\n#include <c10/cuda/CUDAGuard.h>\n";

// The assembler opens files that only PyTorch's own command can track. Unlike names_assembler_input, this asks for no
// quote after the directive, as the file's name may be in another literal.
static const Token *find_assembler_input(Arena *arena, Tokens tokens) {
    EACH(token, tokens) {
        if (token->kind != TOKEN_LITERAL) continue;
        const char *text = token_string(arena, token);
        if (strcasestr(text, ".incbin") || strcasestr(text, ".include")) return token;
    }
    return NULL;
}

// _Pragma("pop_macro(\"N\")")   kjit's preprocessor has passed that on without obeying it.
static const Token *find_preprocessor_pragma(Tokens tokens) {
    EACH(token, tokens) {
        if (is(token, "_Pragma") && is(token + 1, "(") && name_contains(token[2].text, token[2].length, "_macro once"))
            return token;
    }
    return NULL;
}

static Reason check_tokens(Arena *arena, const Pass *pass) {
    const Token *end = pass->tokens.items + pass->tokens.count;
    const Token *use = find_word(pass->tokens.items, end, UNFAITHFUL_MACROS);
    if (use) return because_of(use, arena_format(arena, "it uses %s", token_string(arena, use)));
    use = find_preprocessor_pragma(pass->tokens);
    if (use) return because_of(use, "a _Pragma is meant for the preprocessor");
    use = find_word(pass->tokens.items, end, "asm __asm __asm__") ? find_assembler_input(arena, pass->tokens) : NULL;
    return use ? because_of(use, "its assembly includes a file") : find_shadowed_header(pass->installed);
}

// What a unit takes on its way down the ladder: as much as one with CUTLASS, until its tokens have been counted.
enum { MEGABYTES_UNTIL_COUNTED = 800, TOKENS_IN_A_MEGABYTE = 1500 };

typedef struct {
    Task *task;
    Room *room;
} LargeUnit;

static bool make_room(void *context) {
    LargeUnit *large = context;
    return (large->room = take_room(large->task, ROOM_FOR_TOKENS, MEGABYTES_UNTIL_COUNTED));
}

Verdict preprocess_unit(Task *task, Unit *unit, const Architecture *architecture, Pass *out) {
    Arena *arena = task->arena;
    const Project *project = unit->project;
    const Source *source = unit->source;
    const HostFlags *flags = flags_of(project, source);
    Strings macros = architecture      ? architecture->macros
                     : source->is_cuda ? project->nvcc_passes.host_macros
                                       : (Strings){0};
    *out = (Pass){.installed = installed_headers(task, project, flags, macros, &unit->reading)};
    LargeUnit large = {.task = task};
    PreprocessRequest request = {.name = source->path,
                                 .folder = folder_of(arena, source->path),
                                 .text = source->text,
                                 .include_dirs = flags->include_dirs,
                                 .installed_dirs =
                                     flags->late_dirs.count ? system_include_dirs(task, project, true) : (Strings){0},
                                 .late_dirs = flags->late_dirs,
                                 .predefined = directives_for_flags(arena, macros),
                                 .foreseen = source->is_cuda ? TORCH_ATTRIBUTES : NULL,
                                 .command_line = directives_for_flags(arena, flags->macros),
                                 .preamble = source->preamble,
                                 .is_strict = !starts_with(flags->dialect.items[0], "-std=gnu"),
                                 .inputs = unit->reading.inputs,
                                 .included = &out->included,
                                 .installed = out->installed,
                                 .make_room = architecture ? NULL : make_room, // the host pass comes first, and once
                                 .context = &large};
    task->failure = (Failure){0};
    Reason reason = preprocess(arena, &request, &out->tokens);
    resize_room(large.room, (int)(out->tokens.count / TOKENS_IN_A_MEGABYTE));
    if (!reason.why) reason = check_tokens(arena, out);
    if (!reason.why) return built();
    if (task->failure.status && task->failure.status != KJIT_ERROR_COMPILE) return failed(task);

    // An #error, or a header that isn't there: the real preprocessor says so long before a whole build would.
    bool is_doubted = reason.is_mistake || task->failure.status;
    if (!is_doubted || preprocess_exactly(task, project, source)) return declined(LACKS_ALL, reason);
    if (task->failure.status == KJIT_ERROR_REQUEST && !reason.is_mistake) return declined(LACKS_ALL, reason);
    const char *log = task->failure.log;
    if (reason.is_mistake && (!log || first_error(task, unit).line == reason.line)) {
        LoggedSource logged = logged_source(task, project, source);
        if (!is_cancelled(task)) fail_at(task, &logged, reason.file, reason.line, 0, reason.why);
        task->failure.log = log ? log : task->failure.log;
    }
    return failed(task);
}

static Reason match_brackets(Arena *arena, Tokens tokens) {
    LIST(const Token *) open = {0};
    EACH(token, tokens) {
        if (is_opening(token)) PUSH(arena, &open, token);
        if (!is_closing(token)) continue;
        if (!open.count)
            return (Reason){arena_format(arena, "this '%c' closes nothing", *token->text), token->file, token->line};
        const Token *opening = open.items[open.count - 1];
        if (strchr("()[]{}", *opening->text)[1] == *token->text)
            open.count--;
        else if (is(opening, "{"))
            return (Reason){arena_format(arena, "this '%c' closes nothing", *token->text), token->file, token->line};
        else
            break;
    }
    if (!open.count) return (Reason){0};
    const Token *opening = open.items[open.count - 1];
    return (Reason){arena_format(arena, "this '%c' is never closed", *opening->text), opening->file, opening->line};
}

Reason host_half_of(Arena *arena, const Unit *unit, Tokens pass, HostHalf *out) {
    const Project *project = unit->project;
    HostOptions options = {.is_debugged = project->cu_flags.debug,
                           .has_private_stubs = project->nvcc_passes.has_private_stubs,
                           .shared_templates = unit->shared_templates,
                           .has_hidden_stubs = project->nvcc_passes.has_hidden_stubs,
                           .is_for_nvcc = unit->plan.has_nvcc_host};
    Items items;
    Reason reason = check_spellings(pass);
    if (!reason.why) reason = outline(arena, pass, &items);
    return reason.why ? reason : split_host_half(arena, items, &options, out);
}

Verdict make_host_half(Task *task, Unit *unit) {
    const Project *project = unit->project;
    Tokens tokens = unit->host_pass.tokens;
    if (!unit->source->is_cuda || !unit->plan.is_split) {
        unit->host = (HostHalf){.tokens = tokens};
        add_names(task->arena, &unit->host.names, tokens.items, tokens.items + tokens.count);
        unit->host.printed_names = unit->host.names;
        return built();
    }
    Reason reason = match_brackets(task->arena, tokens);
    if (reason.why) {
        LoggedSource logged = logged_source(task, project, unit->source);
        fail_at(task, &logged, reason.file, reason.line, 0, reason.why);
        bool is_certain = unit->reaches_tensor && !may_hide_bracket(task->arena, &unit->host_pass);
        return (Verdict){.kind = MISTAKE, .failure = task->failure, .is_certain = is_certain};
    }
    if (!unit->plan.has_nvcc_host) reason = find_header_that_tests_for_nvcc(unit->host_pass.installed);
    if (!reason.why) reason = host_half_of(task->arena, unit, tokens, &unit->host);
    return reason.why ? declined(LACKS_NVCC_ON_HOST, reason) : built();
}

bool prepare_common_macros(Task *task, const Project *project, bool for_cuda) {
    const char *text = arena_format(task->arena, "%s%s", COMMON_SOURCE, for_cuda ? COMMON_CUDA_INCLUDES : "");
    Source source = {.path = "/warm", .text = string_bytes(text), .is_cuda = for_cuda};
    Unit unit = {project, &source, .reading.inputs = arena_json(task->arena, inputs_create(NULL))};
    Verdict verdict = preprocess_unit(task, &unit, NULL, &unit.host_pass);
    if (verdict.kind == BUILT && for_cuda && project->architectures.list.count)
        verdict = preprocess_unit(task, &unit, project->architectures.list.items, &unit.host_pass);
    return verdict.kind != SYSTEM_FAILURE;
}
