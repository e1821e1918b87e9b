#include "daemon/extension/split/device_half.h"

#include "daemon/syntax/printer.h"

// PyTorch's headers for device code, by the names that call for them. nvcc gets them through the larger ones.
static const struct {
    const char *pieces, *header;
} TORCH_PIECES[] = {
    {"Half", "c10/util/Half.h"},
    {"BFloat16", "c10/util/BFloat16.h"},
    {"Float8_e4m3fn", "c10/util/Float8_e4m3fn.h"},
    {"Float8_e5m2", "c10/util/Float8_e5m2.h"},
    {"TensorAccessor PtrTraits", "ATen/core/TensorAccessor.h"},
    {"acc_type AccumulateType", "ATen/AccumulateType.h"},
    {"opmath_type OpMathType", "ATen/OpMathType.h"},
    {"PhiloxCudaState", "ATen/cuda/PhiloxCudaState.h"},
};
static const char TORCH_FOLDERS[] = "torch/ ATen/ c10/ THC/ pybind11/";
static const char TORCH_DEVICE_HEADERS[] =
    "ATen/native/ ATen/NumericUtils.h ATen/ceil_div.h ATen/cuda/detail/KernelUtils.h "
    "c10/cuda/CUDAMathCompat.h c10/util/BFloat16-math.h";
static const char CUDA_DEVICE_HEADERS[] =
    "cuda_fp cuda_bf16 mma.h cooperative_groups cub/ cuda/ nv/ cuda_pipeline cuda_awbarrier "
    "curand_kernel.h math_constants.h cuComplex.h cuda_runtime.h cuda.h";
static const char HOST_CONTAINERS[] = "string vector map unordered_map set unordered_set list deque function ostream "
                                      "shared_ptr unique_ptr mutex chrono optional string_view";
static const char KNOWN_NAMESPACES[] = "std at c10 torch nvcuda wmma cooperative_groups cub cuda";
static const char TORCH_INNER_NAMESPACES[] = "at::cuda at::cuda::detail at::native";

typedef struct {
    Arena *arena;
    Table namespaces; // the source's own, and its aliases
} Judging;

typedef struct {
    Copier copier;
    DeviceHalf *half;
    const bool *left_out;
    size_t kernels;
    bool has_torch;
} Printing;

static bool is_device_torch_name(const Token *name) {
    Table one = {.slots = &(TableSlot){name->text, name->length, NULL}, .capacity = 1};
    for (size_t i = 0; i < COUNT(TORCH_PIECES); i++)
        if (any_name_contains(&one, TORCH_PIECES[i].pieces)) return !is_any(name, "kHalf kBFloat16");
    return false;
}

static bool mentions_host_type(const Token *begin, const Token *end) {
    for (const Token *token = begin; token + 2 < end; token++) {
        if (!is(token + 1, "::")) continue;
        if (is_any(token, "py pybind11") || (is(token, "std") && is_any(token + 2, HOST_CONTAINERS)) ||
            (is_any(token, "torch at c10") && !is_device_torch_name(token + 2) &&
             !is_any(token + 2, "cuda headeronly ceil_div")))
            return true;
    }
    return false;
}

static void judge_function(Part *part, const Item *owner) {
    const Item *item = part->item;
    bool is_special = is_special_function(item, owner);
    bool has_host_signature = mentions_host_type(item->begin, item->body ? item->body : item->end);
    part->need = NEED_NEVER;
    if (item->marks & MARK_INSTANTIATION) return;
    if ((item->marks & MARK_GLOBAL) || ((item->marks & MARK_DEVICE) && !(item->marks & MARK_HOST))) {
        part->need = item->body || (item->marks & (MARK_TEMPLATE | MARK_DEVICE)) ? NEED_ALWAYS : NEED_IF_NAMED;
    } else if (item->marks & (MARK_DEVICE | MARK_CONSTEXPR)) {
        part->need = has_host_signature ? NEED_NEVER : is_special ? NEED_ALWAYS : NEED_IF_NAMED;
    } else if (owner && !item->body && is_any(item->end - 2, "default delete")) {
        part->need = has_host_signature ? NEED_NEVER : NEED_ALWAYS;
    } else if (owner && owner->name && same_text(owner->name, item->name) && !is(item->name - 1, "~") &&
               !has_host_signature) {
        part->need = NEED_ALWAYS; // a class with a constructor is no aggregate
        if (item->body) part->new_body = ";";
    } else if (!item->body && !owner && (item->marks & MARK_CONST) && !has_host_signature) {
        part->need = item->parameters[1].kind == TOKEN_NUMBER ? NEED_IF_NAMED : NEED_NEVER; // const int n(4);
    }
}

static void judge(void *context, Part *part, const Item *owner) {
    Judging *judging = context;
    const Item *item = part->item;
    const Token *first = item->specifiers + 2, *last = item->end - 2;
    if (item->kind == ITEM_FUNCTION) {
        judge_function(part, owner);
    } else if (is(item->specifiers, "static_assert") || (item->marks & MARK_INSTANTIATION)) {
        part->need = owner && !mentions_host_type(item->begin, item->end) ? NEED_ALWAYS : NEED_NEVER;
    } else if (is_using_directive(item)) {
        bool is_known = is_any(last, KNOWN_NAMESPACES) && (last == first || !is_any(first, "at c10 torch"));
        is_known |= one_of(spell(judging->arena, first, last + 1), TORCH_INNER_NAMESPACES);
        if (!is_known && !has_name(&judging->namespaces, last)) part->need = NEED_NEVER;
    } else if (item->marks & (MARK_DEVICE | MARK_CONSTANT | MARK_SHARED)) {
        part->need = NEED_ALWAYS;
    } else if (item->marks & (MARK_ALIAS | MARK_CLASS | MARK_ENUM | MARK_CONST | MARK_CONSTEXPR)) {
        bool is_host = mentions_host_type(item->begin, item->members.count ? item->members.items->begin : item->end);
        bool is_data_member = owner && !(item->marks & (MARK_ALIAS | MARK_STATIC));
        part->need = is_data_member ? NEED_ALWAYS : is_host ? NEED_NEVER : owner ? NEED_ALWAYS : NEED_IF_NAMED;
        if (is(item->specifiers, "namespace") && !is_host)
            add_names(judging->arena, &judging->namespaces, first - 1, first);
    } else if (!owner) {
        part->need = NEED_NEVER;
    }
}

// Each module has its own copy of a variable, which matters if kernels can change it.
static bool holds_state(const Item *item) {
    if (is_device_variable(item)) return !(item->marks & (MARK_CONST | MARK_CONSTEXPR | MARK_CONSTANT));
    for (const Token *at = item->body ? item->body : item->end; at + 3 < item->end; at++)
        if (is(at, "static") && !find_word(at - 1, at + 4, "const constexpr __shared__")) return true;
    return false;
}

static void survey(Arena *arena, Parts parts, DeviceHalf *half) {
    EACH(part, parts) {
        const Item *item = part->item;
        if (!part->is_kept) continue;
        if (is_kernel(item) && item->body) PUSH(arena, &half->kernels, item);
        half->has_code |= item->marks & (MARK_GLOBAL | MARK_DEVICE | MARK_CONSTANT);
        half->has_state |= holds_state(item);
        survey(arena, part->members, half);
    }
}

Reason split_device_half(Arena *arena, Items items, Tokens wanted, DeviceHalf *half) {
    Judging judging = {arena};
    EACH(item, items) {
        if (item->kind == ITEM_BRACKET) add_names(arena, &judging.namespaces, item->begin, item->end);
    }
    half->parts = judge_items(arena, items, judge, &judging);
    add_names(arena, &half->names, wanted.items, wanted.items + wanted.count);
    keep_reachable(arena, half->parts, &half->names);
    add_dropped_names(arena, half->parts, &half->dropped_names);
    survey(arena, half->parts, half);
    static const char *const lacking[] = {"TORCH_CHECK", "TORCH_INTERNAL_ASSERT", "complex"};
    for (size_t i = 0; i < COUNT(lacking); i++) {
        const Token *use = table_get(&half->names, lacking[i]);
        if (use && (*lacking[i] == 'T' || table_get(&half->names, "c10") || table_get(&half->names, "at") ||
                    table_get(&half->names, "torch")))
            return (Reason){arena_format(arena, "device code uses PyTorch's %s, which needs nvcc", lacking[i]),
                            use->file, use->line};
    }
    return (Reason){0};
}

static void add_include(Printing *printing, const Token *place, const char *header) {
    PUSH(printing->copier.arena, &printing->copier.out,
         (Token){header, place->file, (uint32_t)strlen(header), place->line, 0, TOKEN_INCLUDE, 0});
}

// Stands for the first of PyTorch's headers, at its place, since macros before it count.
static void add_torch_pieces(Printing *printing, const Token *place) {
    const Table *names = &printing->half->names;
    if (printing->has_torch) return;
    printing->has_torch = true;
    if (table_get(names, "torch") || table_get(names, "at") || table_get(names, "c10") ||
        any_name_contains(names, "C10_ CUDA_KERNEL_"))
        add_include(printing, place, "kjit/torch_basics.h");
    if (any_name_contains(names, "half")) add_include(printing, place, "cuda_fp16.h");
    if (any_name_contains(names, "bfloat16")) add_include(printing, place, "cuda_bf16.h");
    if (table_get(names, "std") && table_get(names, "array")) add_include(printing, place, "array");
    if (table_get(names, "std") && any_name_contains(names, "tuple")) add_include(printing, place, "tuple");
    for (size_t i = 0; i < COUNT(TORCH_PIECES); i++) {
        if (!any_name_contains(names, TORCH_PIECES[i].pieces)) continue;
        add_include(printing, place, "kjit/torch_basics.h");
        add_include(printing, place, TORCH_PIECES[i].header);
    }
}

static void copy_include(Printing *printing, const Token *include) {
    DeviceHalf *half = printing->half;
    const char *header = include->text;
    bool is_wanted;
    if (starts_with_any(header, TORCH_FOLDERS)) {
        add_torch_pieces(printing, include);
        is_wanted = ends_with(header, ".cuh") || starts_with_any(header, TORCH_DEVICE_HEADERS);
        if (is_wanted) add_include(printing, include, "kjit/torch_basics.h");
    } else if (starts_with(header, "thrust/")) {
        is_wanted = table_get(&half->names, "thrust");
    } else if (starts_with_any(header, CUDA_DEVICE_HEADERS)) {
        is_wanted = !is_narrow_float_header(header) || mentions_narrow_floats(&half->names);
    } else if (half->has_stand_in(half->context, header)) {
        is_wanted = strchr(header, '.') || *header == 'c' || table_get(&half->names, "std");
    } else {
        is_wanted = false;
        half->drops_unknown_headers |= strpbrk(header, "./") && !equal(header, "Python.h");
    }
    if (is_wanted) add_include(printing, include, header);
}

static void copy_run(Copier *copier, const Token *begin, const Token *end) {
    for (const Token *token = begin; token < end; token++) {
        if (token->kind == TOKEN_INCLUDE)
            copy_include((Printing *)copier, token);
        else if (token->kind == TOKEN_PRAGMA ? !starts_with(token->text, "#pragma GCC") : !is(token, "__host__"))
            copy_as_is(copier, token, token + 1);
    }
}

static bool copy_part(Copier *copier, const Part *part) {
    Printing *printing = (Printing *)copier;
    if (!is_kernel(part->item) || !part->item->body || !printing->left_out[printing->kernels++]) return false;
    leave_gap(copier, part->item->begin, part->item->end);
    return true;
}

// The code is already expanded, and a macro such as N would only harm the headers. Pragmas and assert still need
// theirs.
static void drop_spent_macros(Arena *arena, Tokens tokens) {
    Table needed = {0};
    add_names(arena, &needed, tokens.items, tokens.items + tokens.count);
    for (size_t before = 0; before != needed.count;) {
        before = needed.count;
        EACH(token, tokens) {
            const char *name = token->kind == TOKEN_DEFINE ? defined_name(arena, token) : NULL;
            bool is_needed =
                name ? is_configuration_macro(name) || table_get(&needed, name) : token->kind == TOKEN_PRAGMA;
            if (name) token->flags = is_needed ? 0 : UNPRINTED;
            if (!is_needed) continue;
            Tokens words = tokenize(arena, string_bytes(token->text), "");
            add_names(arena, &needed, words.items, words.items + words.count);
        }
    }
}

Text print_device_half(Arena *arena, DeviceHalf *half, const bool *left_out, Strings *headers) {
    Printing printing = {{arena, {.items = NEW(arena, Token)}, {0}, copy_run, copy_part}, half, left_out};
    copy_parts(&printing.copier, half->parts);
    Tokens tokens = printing.copier.out;
    drop_spent_macros(arena, tokens);
    Printer printer;
    printer_start(&printer, arena);
    if (table_get(&half->names, "std")) print_lines(&printer, "#include <kjit/unasked.h>");
    const Token *code = tokens.items; // NVRTC precompiles no header that follows a #line
    for (; is_directive(code); code++) {
        if (code->kind == TOKEN_GAP || (code->flags & UNPRINTED)) continue;
        print_lines(&printer,
                    code->kind == TOKEN_INCLUDE ? arena_format(arena, "#include <%s>", code->text) : code->text);
    }
    print_lines(&printer, "#include <kjit/layout.h>\nnamespace at {} namespace c10 {} namespace torch {} namespace "
                          "nvcuda { namespace wmma {} }");
    print_tokens(&printer, code, tokens.items + tokens.count);
    EACH(token, tokens) {
        if (token->kind == TOKEN_INCLUDE) ADD(arena, headers, token->text);
    }
    return printer.text;
}
