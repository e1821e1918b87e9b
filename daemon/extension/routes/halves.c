#include "daemon/extension/routes/halves.h"

#include <stdlib.h>

#include "daemon/extension/headers/installed_macros.h"
#include "daemon/kernel/cuda/nvrtc.h"

// The outline must see the attributes behind PyTorch's macros.
static const char NVCC_MACROS[] = "#define __NVCC__ 1\n#define __CUDACC_RELAXED_CONSTEXPR__ 1\n"
                                  "#define __NVCC_DIAG_PRAGMA_SUPPORT__ 1\n#undef __CUDACC_RTC__\n#undef __HIPCC__\n"
                                  "#define C10_HOST_DEVICE __host__ __device__\n#define C10_DEVICE __device__\n"
                                  "#define C10_HOST __host__\n";

// A null target means the host's pass.
static const char *nvcc_macros(Task *task, const Extension *extension, const char *target) {
    Text text = text_new(task->arena);
    text_add(&text, nvrtc_macros(task, &extension->toolkit, target ? target : "sm_0"));
    if (!target) text_add(&text, "#undef __CUDA_ARCH__\n");
    text_format(&text, "%s#define __CUDA_ARCH_LIST__ ", NVCC_MACROS);
    EACH(architecture, extension->architectures.list)
        text_format(&text, "%s%ld0", architecture == extension->architectures.list.items ? "" : ",",
                    strtol(architecture->target + strlen("sm_"), NULL, 10));
    text_add(&text, extension->nvcc_flags.debug ? "\n#define __CUDACC_DEBUG__ 1\n" : "\n");
    if (strings_contain(extension->cuda_cflags, "--expt-extended-lambda") ||
        strings_contain(extension->cuda_cflags, "--extended-lambda"))
        text_add(&text, "#define __CUDACC_EXTENDED_LAMBDA__ 1\n");
    return text.data;
}

static Reason read_tokens(Task *task, const Extension *extension, const Source *source, const char *target,
                          Product *product, Installed *installed, Tokens *out) {
    const HostFlags *flags = flags_of(extension, source);
    PreprocessRequest request = {.name = source->path,
                                 .folder = folder_of(task->arena, source->path),
                                 .text = source->text,
                                 .include_dirs = flags->include_dirs,
                                 .predefined = source->is_cuda ? nvcc_macros(task, extension, target) : NULL,
                                 .command_line = directives_for_flags(task->arena, flags->macros),
                                 .preamble = source->preamble,
                                 .inputs = product->inputs,
                                 .installed = installed};
    Reason reason = preprocess(task->arena, &request, out);
    const Token *build_number =
        find_word(out->items, out->items + out->count, "__CUDACC_VER_BUILD__ __COUNTER__ __BASE_FILE__");
    if (!reason.why && build_number && (source->is_cuda || is(build_number, "__BASE_FILE__")))
        return (Reason){arena_format(task->arena, "it uses %s", token_string(task->arena, build_number)),
                        build_number->file, build_number->line};
    return reason.why ? reason : find_redefined_macro(task->arena, installed, *out);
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

Reason split_source(Task *task, const Extension *extension, const Source *source, Product *product, Halves *out) {
    *out = (Halves){.installed = installed_headers(task, extension, source, product)};
    Tokens *tokens = &out->host.tokens;
    Reason reason = read_tokens(task, extension, source, NULL, product, out->installed, tokens);
    out->is_mistake =
        reason.why && (starts_with(reason.why, "it has #error") || equal(reason.why, "an #if has no #endif"));
    if (reason.why) return reason;
    if (!source->is_cuda) {
        add_names(task->arena, &out->host.names, tokens->items, tokens->items + tokens->count);
        return reason;
    }
    reason = match_brackets(task->arena, *tokens);
    out->is_mistake = reason.why;
    Items items;
    if (!reason.why) reason = outline(task->arena, *tokens, &items);
    return reason.why ? reason : split_host_half(task->arena, items, extension->cu_flags.debug, &out->host);
}

Reason outline_for_device(Task *task, const Extension *extension, const Source *source, const char *target,
                          Product *product, Items *out) {
    Tokens tokens;
    Reason reason = read_tokens(task, extension, source, target, product,
                                installed_headers(task, extension, source, product), &tokens);
    return reason.why ? reason : outline(task->arena, tokens, out);
}
