#include "daemon/extension/split/host_half.h"

#include "daemon/extension/split/launches.h"
#include "daemon/syntax/kernel_address.h"

static const char DEVICE_NAMESPACES[] = "cooperative_groups nvcuda wmma cub thrust";
static const char DEVICE_HEADERS[] =
    "cooperative_groups cub/ thrust/ cuda_pipeline cuda_awbarrier cuda/barrier cuda/pipeline "
    "cuda/ptx device_functions.h sm_ crt/ c10/cuda/CUDAMathCompat.h";
static const char TORCH_HOST_HEADERS[] = "ATen/cuda/ApplyGridUtils.cuh ATen/cuda/CUDAGraphsUtils.cuh "
                                         "ATen/cuda/detail/IndexUtils.cuh ATen/cuda/detail/TensorInfo.cuh";
static const char DEVICE_ATTRIBUTES[] = "__launch_bounds__ __maxnreg__ __cluster_dims__ __block_size__ "
                                        "C10_LAUNCH_BOUNDS_1 C10_LAUNCH_BOUNDS_2";

typedef struct {
    Copier copier;
    HostHalf *half;
    Table device_words; // namespaces and types that only device code can use
    Reason reason;
} Splitter;

static void object(Splitter *splitter, const Token *at, const char *why) {
    if (at && !splitter->reason.why) splitter->reason = (Reason){why, at->file, at->line};
}

static void judge_function(Splitter *splitter, Part *part, const Item *owner) {
    const Item *item = part->item;
    bool is_special = is_special_function(item, owner);
    if (item->marks & MARK_GLOBAL) {
        if (item->body) part->new_body = "";
        if (item->body && owner) object(splitter, item->name, "a kernel is defined in a class");
    } else if (!(item->marks & MARK_DEVICE)) {
        if (item->body)
            object(splitter, find_word(item->body, item->end, "__device__"),
                   "a __device__ lambda in host code needs nvcc");
    } else if (item->marks & MARK_HOST) {
        bool is_local = owner || (item->marks & (MARK_STATIC | MARK_INLINE | MARK_CONSTEXPR | MARK_TEMPLATE));
        if (is_local && !is_special) part->need = NEED_IF_NAMED;
    } else if (item->marks & MARK_CONSTEXPR) {
        part->need = is_special ? NEED_ALWAYS : NEED_IF_NAMED;
    } else {
        bool has_initializers = item->body && is(item->body, ":");
        part->need = (item->marks & MARK_OPERATOR) || (has_initializers && !owner) ? NEED_NEVER
                     : is_special && owner                                         ? NEED_ALWAYS
                                                                                   : NEED_IF_NAMED;
        if (item->body) part->new_body = has_initializers ? ";" : "{ __builtin_trap(); }";
    }
}

static bool mentions_device_word(const Splitter *splitter, const Item *item) {
    for (const Token *token = item->begin; token < item->end; token++)
        if (token->kind == TOKEN_NAME && (is_any(token, DEVICE_NAMESPACES) || has_name(&splitter->device_words, token)))
            return true;
    return false;
}

static void judge(void *context, Part *part, const Item *owner) {
    Splitter *splitter = context;
    const Item *item = part->item;
    if (item->marks & MARK_MANAGED) object(splitter, item->begin, "a __managed__ variable needs nvcc");
    if (item->kind == ITEM_FUNCTION) {
        judge_function(splitter, part, owner);
    } else if (item->marks & MARK_SHARED) {
        part->need = NEED_NEVER;
    } else if (is_using_directive(item)) {
        if (mentions_device_word(splitter, item)) part->need = NEED_NEVER;
    } else if ((item->marks & (MARK_ALIAS | MARK_CLASS)) && mentions_device_word(splitter, item)) {
        part->need = NEED_IF_NAMED;
        TokenRefs names = declared_names(splitter->copier.arena, item);
        if (!owner)
            EACH(name, names) add_names(splitter->copier.arena, &splitter->device_words, *name, *name + 1);
    } else if (is_device_variable(item) || (!owner && item->name && find_word(item->begin, item->end, "__device__"))) {
        part->need = NEED_IF_NAMED;
    }
}

static void include_instead(Splitter *splitter, const Token *include, const char *header) {
    Token copy = *include;
    copy.text = header;
    copy.length = (uint32_t)strlen(header);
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
    if (is_narrow_float_header(header) && !mentions_narrow_floats(&splitter->half->names)) return;
    if (starts_with(header, "cuda/std/") && !table_get(&splitter->half->names, "cuda")) return;
    if (starts_with_any(header, DEVICE_HEADERS))
        splitter->half->drops_headers = true;
    else if (ends_with(header, ".cuh") && starts_with_any(header, "ATen/ c10/ THC/") &&
             !one_of(header, TORCH_HOST_HEADERS))
        replace_torch_cuh(splitter, include);
    else
        include_instead(splitter, include, equal(header, "mma.h") ? "cuda_fp16.h" : header);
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

static void copy_stub(Splitter *splitter, const Item *kernel) {
    Copier *copier = &splitter->copier;
    Parameters parameters = parameters_in(copier->arena, kernel->parameters);
    Strings arguments = {0};
    const Token *at = kernel->begin;
    EACH(parameter, parameters) {
        const char *name = parameter->name
                               ? token_string(copier->arena, parameter->name)
                               : arena_format(copier->arena, "kjit_unnamed_%td", parameter - parameters.items);
        ADD(copier->arena, &arguments, arena_format(copier->arena, "%s%s", name, parameter->is_pack ? "..." : ""));
        if (parameter->name || parameter->end <= at) continue;
        copy_run(copier, at, parameter->end);
        insert_code(copier, parameter->end - 1, name);
        at = parameter->end;
    }
    copy_run(copier, at, kernel->body);
    insert_code(copier, kernel->body,
                arena_format(copier->arena, "{ ::kjit::launch<%zu, %s>(%s); }", splitter->half->kernels.count,
                             kernel_address(copier->arena, kernel), strings_join(copier->arena, arguments, ", ")));
    leave_gap(copier, kernel->body, kernel->end);
    ADD(copier->arena, &splitter->half->kernels, token_string(copier->arena, kernel->name));
}

// The host's copy stands for the variable in the runtime's calls. Like nvcc's, it is private to its file.
static void copy_variable(Splitter *splitter, const Part *part) {
    Copier *copier = &splitter->copier;
    const Item *item = part->item;
    if (item->marks & (MARK_EXTERN | MARK_TEMPLATE | MARK_SPECIALIZATION))
        object(splitter, item->begin, "host code names an extern or template device variable");
    if (!(item->marks & MARK_STATIC)) insert_code(copier, item->begin, "static");
    copy_usually(copier, part);
    TokenRefs names = declared_names(copier->arena, item);
    EACH(name, names) {
        if (*name == item->name) continue; // its class
        const char *qualified = qualified_name(copier->arena, item, *name);
        insert_code(
            copier, item->end - 1,
            arena_format(
                copier->arena,
                "[[gnu::constructor]] static void kjit_enrol_%zu() { ::kjit::enrol(\"%s\", &::%s, sizeof(::%s), %d); }",
                splitter->half->variables.count, qualified, qualified, qualified, !!(item->marks & MARK_CONSTANT)));
        ADD(copier->arena, &splitter->half->variables, qualified);
    }
}

static bool copy_part(Copier *copier, const Part *part) {
    bool is_stub = is_kernel(part->item) && part->item->body;
    if (is_stub) copy_stub((Splitter *)copier, part->item);
    if (is_device_variable(part->item)) copy_variable((Splitter *)copier, part);
    return is_stub || is_device_variable(part->item);
}

// What nvcc alone has on the host, where the rest of the code would compile to something else or fail slowly.
static void check_host_code(Splitter *splitter, Tokens tokens) {
    EACH(token, tokens) {
        if (token->kind != TOKEN_NAME) continue;
        const char *name = token_string(splitter->copier.arena, token);
        if (one_of(name, "thrust cub") && is(token + 1, "::"))
            object(splitter, token, arena_format(splitter->copier.arena, "host code uses %s, which needs nvcc", name));
        if (starts_with(name, "cudaGraph") && strstr(name, "Symbol"))
            object(splitter, token, arena_format(splitter->copier.arena, "%s needs nvcc", name));
        splitter->half->needs_stubs |= equal(name, "__cudaPushCallConfiguration") || equal(name, "kjit");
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

Reason split_host_half(Arena *arena, Items items, bool is_debugged, HostHalf *out) {
    *out = (HostHalf){0};
    Splitter splitter = {{arena, {.items = NEW(arena, Token)}, {0}, copy_run, copy_part}, out};
    Parts parts = judge_items(arena, items, judge, &splitter);
    keep_reachable(arena, parts, &out->names);
    add_dropped_names(arena, parts, &out->dropped_names);
    copy_parts(&splitter.copier, parts);
    if (is_debugged) add_breakpoint_anchors(&splitter.copier);
    out->tokens = splitter.copier.out;
    check_host_code(&splitter, out->tokens);
    return splitter.reason;
}
