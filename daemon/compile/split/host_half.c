// Writes out the host half (host_rules.c says what it has): stubs for kernels, calls for launches, and the headers that
// its compiler can read.
#include "daemon/compile/split/host_half.h"

#include <assert.h>

#include "daemon/compile/split/host_rules.h"
#include "daemon/compile/split/launches.h"
#include "daemon/compile/split/layouts.h"
#include "daemon/compile/split/signature.h"
#include "daemon/syntax/kernel_address.h"

static const char DEVICE_HEADERS[] =
    "cooperative_groups cub/ thrust/ cuda_pipeline cuda_awbarrier cuda/barrier cuda/pipeline "
    "cuda/ptx device_functions.h sm_ crt/ c10/cuda/CUDAMathCompat.h";
static const char TORCH_HOST_HEADERS[] = "ATen/cuda/ApplyGridUtils.cuh ATen/cuda/CUDAGraphsUtils.cuh "
                                         "ATen/cuda/detail/IndexUtils.cuh ATen/cuda/detail/TensorInfo.cuh";
static const char DEVICE_ATTRIBUTES[] = "__launch_bounds__ __maxnreg__ __cluster_dims__ __block_size__ "
                                        "C10_LAUNCH_BOUNDS_1 C10_LAUNCH_BOUNDS_2";

typedef struct {
    Copier copier; // likewise
    const HostOptions *options;
    HostHalf *half;
    Table private_templates;
    Reason reason;
} Splitter;

static void include_instead(Splitter *splitter, const Token *include, const char *header) {
    Token copy = include_at(include, header);
    copy_as_is(&splitter->copier, &copy, &copy + 1);
}

// Most of PyTorch's .cuh files need nvcc. Each leaves behind what host code can have from it.
static void replace_torch_cuh(Splitter *splitter, const Token *include) {
    splitter->half->drops_headers = true;
    include_instead(splitter, include, "c10/util/Half.h");
    if (!equal(include->text, "ATen/cuda/CUDAApplyUtils.cuh")) return;
    include_instead(splitter, include, "ATen/cuda/ApplyGridUtils.cuh");
    include_instead(splitter, include, "ATen/cuda/detail/IndexUtils.cuh");
    include_instead(splitter, include, "ATen/ceil_div.h");
}

static void copy_include(Splitter *splitter, const Token *include) {
    const char *header = include->text;
    const Table *names = &splitter->half->printed_names;
    if (is_narrow_float_header(header) && !mentions_narrow_floats(names)) return;
    if (starts_with(header, "cuda/std/") && !table_get(names, "cuda") && !any_name_contains(names, "_CCCL _LIBCUDACXX"))
        return;
    if (starts_with_any(header, DEVICE_HEADERS))
        splitter->half->drops_headers = true;
    else if (ends_with(header, ".cuh") && starts_with_any(header, "ATen/ c10/ THC/") &&
             !one_of(header, TORCH_HOST_HEADERS))
        replace_torch_cuh(splitter, include);
    else
        include_instead(splitter, include, equal(header, "mma.h") ? "cuda_fp16.h" : header);
}

// A stub is a plain function, which may have nothing that only a kernel has.
static void copy_run_for_nvcc(Copier *copier, const Token *begin, const Token *end) {
    for (const Token *at = begin; at < end; at++) {
        bool is_attribute = at->kind == TOKEN_NAME && is_any(at, DEVICE_ATTRIBUTES) && is(at + 1, "(");
        if (!is_attribute && !is_any(at, "__global__ __grid_constant__")) continue;
        copy_with_launches(copier, begin, at);
        if (is_attribute) at = closing_bracket(at + 1);
        begin = at + 1;
    }
    if (begin < end) copy_with_launches(copier, begin, end);
}

static void copy_run(Copier *copier, const Token *begin, const Token *end) {
    for (const Token *at = begin; at < end; at++) {
        bool is_attribute = at->kind == TOKEN_NAME && is_any(at, DEVICE_ATTRIBUTES) && is(at + 1, "(");
        bool is_device_pragma =
            at->kind == TOKEN_PRAGMA && starts_with_any(at->text + strlen("#pragma "), "unroll nv_ hd_");
        if (!is_attribute && !is_device_pragma && at->kind != TOKEN_INCLUDE && !is(at, "__noinline__")) continue;
        copy_with_launches(copier, begin, at);
        if (at->kind == TOKEN_INCLUDE) copy_include((Splitter *)copier, at);
        if (is_attribute) at = closing_bracket(at + 1);
        begin = at + 1;
    }
    if (begin < end) copy_with_launches(copier, begin, end);
}

static bool is_template_kernel(const Item *item) {
    return is_kernel(item) && (item->marks & MARK_TEMPLATE) && !(item->marks & MARK_FRIEND);
}

static void list_templates(Splitter *splitter, Items items) {
    Arena *arena = splitter->copier.arena;
    HostHalf *half = splitter->half;
    Table defined = {0};
    EACH(item, items) {
        const char *name = is_template_kernel(item) && item->body ? qualified_name(arena, item, item->name) : NULL;
        if (!name || table_get(&defined, name)) continue;
        table_add(arena, &defined, name);
        ADD(arena, &half->defined_templates, name);
        if (splitter->options->has_private_stubs && !strings_contain(splitter->options->shared_templates, name))
            table_add(arena, &splitter->private_templates, name);
    }
    EACH(item, items) {
        const char *name = is_template_kernel(item) ? qualified_name(arena, item, item->name) : NULL;
        if (name && !table_get(&defined, name)) ADD(arena, &half->borrowed_templates, name);
    }
}

// template <class T> __global__ void apply(T *x)   Another file may have another kernel of that name.
// Copies from `at`, and returns the token to go on from.
static const Token *make_private(Splitter *splitter, const Item *kernel, const Token *at) {
    Copier *copier = &splitter->copier;
    if (!is_template_kernel(kernel) || (kernel->marks & (MARK_STATIC | MARK_EXTERN)) ||
        is_defined_out_of_scope(kernel) ||
        !table_get(&splitter->private_templates, qualified_name(copier->arena, kernel, kernel->name)))
        return at;
    const Token *mark = find_word(kernel->specifiers, kernel->name, "__global__");
    assert(mark);
    copier->copy_run(copier, at, mark);
    insert_code(copier, mark, "static");
    return mark;
}

// Gives a name to each parameter of the list that has none. Copies from `at`, and returns the token to go on from.
static const Token *name_parameters(Copier *copier, const Token *opening, const Token *at) {
    Parameters parameters = parameters_in(copier->arena, opening);
    EACH(parameter, parameters) {
        if (parameter->name || parameter->end <= at) continue;
        copier->copy_run(copier, at, parameter->end);
        insert_code(copier, parameter->end - 1, made_up_name(copier->arena, opening, parameter - parameters.items));
        at = parameter->end;
    }
    return at;
}

// template <class T, int = 1> __global__ void k(T *x, int) {...}   becomes
// template <class T, int kjit_t1 = 1> void k(T *x, int kjit_p1) {
//     struct kjit_here; ::kjit::launch<PLACE, &k<T, kjit_t1>, kjit_here>(x, kjit_p1);
// }
static void copy_stub(Splitter *splitter, const Item *kernel) {
    Copier *copier = &splitter->copier;
    Arena *arena = copier->arena;
    const Token *at = kernel->begin;
    if (kernel->marks & MARK_TEMPLATE) at = name_parameters(copier, kernel->template_parameters, at);
    at = name_parameters(copier, kernel->parameters, make_private(splitter, kernel, at));
    copier->copy_run(copier, at, kernel->body);
    insert_code(copier, kernel->body,
                arena_format(arena, "{ struct kjit_here; ::kjit::launch<%zu, %s, kjit_here>(%s); }",
                             splitter->half->kernels.count, kernel_address(arena, kernel),
                             parameters_as_arguments(arena, kernel->parameters)));
    PUSH(arena, &splitter->half->kernels, kernel);
}

// The host's copy stands for the variable in the runtime's calls. Like nvcc's, it is private to its file.
static void copy_variable(Splitter *splitter, const Part *part) {
    Copier *copier = &splitter->copier;
    const Item *item = part->item;
    if (item->marks & (MARK_EXTERN | MARK_TEMPLATE | MARK_SPECIALIZATION))
        give_reason(&splitter->reason, item->begin, "host code names an extern or template device variable");
    if (splitter->options->is_for_nvcc)
        give_reason(&splitter->reason, item->begin, "host and device code both need this device variable");
    if (!(item->marks & MARK_STATIC)) insert_code(copier, item->begin, "static");
    copy_usually(copier, part);
    TokenRefs names = declared_names(copier->arena, item);
    EACH(name, names) {
        if (*name == item->name) continue; // its class
        const char *qualified = qualified_name(copier->arena, item, *name);
        bool has_value = find_token(*name, item->end, "= {") != item->end;
        insert_code(copier, item->end - 1,
                    arena_format(copier->arena,
                                 "[[gnu::constructor]] static void kjit_enrol_%zu() {"
                                 " ::kjit::enrol_variable(\"%s\", ::%s, %d, %d); }",
                                 splitter->half->variables.count, qualified, qualified, !!(item->marks & MARK_CONSTANT),
                                 has_value));
        ADD(copier->arena, &splitter->half->variables, qualified);
    }
}

static void copy_kernel(Splitter *splitter, const Part *part) {
    Copier *copier = &splitter->copier;
    const Item *kernel = part->item;
    bool is_hidden = splitter->options->has_hidden_stubs && !part->owner;
    if (is_hidden) insert_code(copier, kernel->begin, "_Pragma(\"GCC visibility push(hidden)\")");
    if (part->form == FORM_STUB)
        copy_stub(splitter, kernel);
    else
        copier->copy_run(copier, make_private(splitter, kernel, kernel->begin), kernel->end);
    if (is_hidden)
        insert_code(copier, kernel->body ? kernel->body : kernel->end - 1, "_Pragma(\"GCC visibility pop\")");
    if (kernel->body) leave_gap(copier, kernel->body, kernel->end);
}

static bool copy_part(Copier *copier, const Part *part) {
    const Item *item = part->item;
    if (is_kernel(item)) copy_kernel((Splitter *)copier, part);
    if (is_device_variable(item)) copy_variable((Splitter *)copier, part);
    return is_kernel(item) || is_device_variable(item);
}

static void add_layouts(Copier *copier) {
    LayoutFacts facts = list_layouts(copier->half);
    if (!facts.count) return;
    Text code = text_new(copier->arena);
    text_add(&code,
             "[[gnu::used, gnu::section(\"" LAYOUTS_SECTION "\")]] static const unsigned long kjit_layouts[] = {");
    EACH(fact, facts) text_format(&code, "%lluUL, %s, ", (unsigned long long)fact->id, fact->expression);
    text_add(&code, "};");
    insert_code(copier, &(Token){.file = "<kernels>", .line = 1}, code.data);
}

// What nvcc alone has on the host, where the rest of the code would compile to something else or fail slowly.
static void check_host_code(Splitter *splitter, Tokens tokens) {
    EACH(token, tokens) {
        if (token->kind != TOKEN_NAME || !token[1].kind) continue;
        const char *name = token_string(splitter->copier.arena, token);
        if (one_of(name, "thrust cub") && is(token + 1, "::") && !splitter->options->is_for_nvcc)
            give_reason(&splitter->reason, token,
                        arena_format(splitter->copier.arena, "host code uses %s, which needs nvcc", name));
        if (starts_with(name, "cudaGraph") && strstr(name, "Symbol"))
            give_reason(&splitter->reason, token, arena_format(splitter->copier.arena, "%s needs nvcc", name));
        splitter->half->needs_stubs |= equal(name, "__cudaPushCallConfiguration") ||
                                       (equal(name, "kjit") && is_any(token + 2, "launch enrol_variable"));
    }
}

// A debugger moves a breakpoint on a line with no code to the next that has some, and would stop in host code before
// the kernel is loaded. So each line of device code gets an instruction that never runs.
static void add_breakpoint_anchors(Copier *copier) {
    EACH(place, copier->left_out) {
        size_t first = copier->out.count;
        if (place == copier->left_out.items)
            insert_code(copier, place, "[[gnu::used]] static void kjit_device_lines() {");
        insert_code(copier, place, "asm volatile(\"nop\");");
        if (place == copier->left_out.items + copier->left_out.count - 1) insert_code(copier, place, "}");
        copier->out.items[first].flags |= STARTS_LINE;
    }
}

// PyTorch's 16-bit floats convert to CUDA's only under nvcc. A use that needs that is an error here, but a trait's is
// not.
static void note_narrow_floats(Copier *copier) {
    const Table *names = &copier->half->names;
    static const char *const cuda_types[] = {"__half", "half", "__nv_bfloat16", "nv_bfloat16"};
    for (size_t i = 0; i < COUNT(cuda_types) && !copier->inexact; i++)
        if (any_name_contains(names, "Half _HALF BFloat16 _REDUCED_"))
            copier->inexact = table_get(names, cuda_types[i]);
}

Reason split_host_half(Arena *arena, Items items, const HostOptions *options, HostHalf *out) {
    Half half;
    Reason reason = sort_out_host_half(arena, items, options->is_for_nvcc, &half);
    *out = (HostHalf){.names = half.names, .dropped_names = half.dropped_names};
    if (reason.why) return reason;
    out->printed_names = printed_names(&half);

    Splitter splitter = {
        {arena, &half, options->is_for_nvcc ? copy_run_for_nvcc : copy_run, copy_part, {.items = NEW(arena, Token)}},
        options,
        out};
    list_templates(&splitter, items);
    copy_parts(&splitter.copier, half.parts);
    if (!options->is_for_nvcc) note_narrow_floats(&splitter.copier);
    if (options->is_debugged) add_breakpoint_anchors(&splitter.copier);
    if (out->kernels.count) add_layouts(&splitter.copier);
    out->tokens = splitter.copier.out;
    check_host_code(&splitter, out->tokens);
    return splitter.reason.why ? splitter.reason : check_traits(&splitter.copier);
}
