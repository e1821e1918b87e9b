// The rules of the device half; parts.h says why they are safe. Device code is all kept. Types, constants and host
// functions are kept if it names them, the last as signatures, which is all that nvcc's device pass takes of them.
#include "daemon/extension/split/device_half.h"

#include "daemon/extension/split/copier.h"
#include "daemon/extension/split/signature.h"
#include "daemon/syntax/printer.h"

static const char KNOWN_NAMESPACES[] = "std at c10 torch nvcuda wmma cooperative_groups cub cuda";
static const char TORCH_INNER_NAMESPACES[] = "at::cuda at::cuda::detail at::native";
static const char LIBRARY_NAMESPACES[] = "std cuda cub thrust at c10";
static const char HOST_NAMESPACES[] = "at c10 torch py pybind11 caffe2 std";

typedef struct {
    Copier copier; // first, so that its pointer leads here
    DeviceHeaders headers;
} Printing;

static bool starts_host_type(const Half *half, const Token *name) {
    return is_host_library_name(&((const DeviceHalf *)half)->library, name);
}

// PYBIND11_MODULE(ops, m) {...}   AT_FORALL_SCALAR_TYPES(DEFINE_TRAIT)
static bool is_macro_call(const Part *part) {
    const Item *item = part->item;
    return item->kind == ITEM_FUNCTION && item->name == item->begin && !is_structor(item, part->owner) &&
           !(item->marks & MARK_OPERATOR) && !is(closing_bracket(item->parameters) + 1, "->");
}

// A shard has only what its own kernels reach, so that an edit elsewhere leaves its key alone.
static void judge_device_function(DeviceHalf *device, Part *part) {
    const Item *item = part->item;
    if (!item->body && !(item->marks & (MARK_TEMPLATE | MARK_DEVICE))) part->need = NEED_IF_NAMED;
    if (!item->body || !device->left_out) return;
    bool is_helper =
        !is_kernel(item) && !part->owner && !is_special_function(item, NULL) && !is_defined_out_of_scope(item);
    if (is_kernel(item) ? !device->left_out[device->kernels_judged++] : !is_helper) return;
    part->form = FORM_SIGNATURE;
    part->new_body = ";";
    part->is_whole_if_named = is_helper;
    if (!is_helper) part->need = NEED_IF_NAMED;
}

static void judge_function(Half *half, Part *part) {
    const Item *item = part->item;
    bool is_foreign = mentions_foreign(half, item->begin, item->end),
         is_special = is_special_function(item, part->owner);
    if (item->marks & MARK_INSTANTIATION) {
        // template __global__ void k<float>(float *);   The host half's stubs name the instances.
        part->need = NEED_NEVER;
    } else if ((item->marks & MARK_GLOBAL) || ((item->marks & MARK_DEVICE) && !(item->marks & MARK_HOST))) {
        // __device__ float relu(float x) {...}
        judge_device_function((DeviceHalf *)half, part);
    } else if (is_macro_call(part)) {
        if (!part->owner) part->need = NEED_NEVER; // check_macro_calls looks at it again
    } else if (!part->owner && !item->body && (item->marks & (MARK_CONST | MARK_CONSTEXPR)) && !is_foreign) {
        // const int TILE(WIDE);   That may be a variable.
        part->need = NEED_IF_NAMED;
    } else if ((item->marks & (MARK_DEVICE | MARK_CONSTEXPR)) && !is_foreign) {
        // __host__ __device__ int ceil_div(int a, int b) {...}   Unless device code names it, only a library could.
        // __host__ __device__ Sum operator+(Wide a, Wide b) {...}   An argument may become a Wide with no word of it.
        if (is_defined_out_of_scope(item)) part->need = NEED_IF_KNOWN;
        if (is_special || is_defined_out_of_scope(item)) return;
        part->form = FORM_SIGNATURE;
        part->new_body = ";";
        part->is_whole_if_named = true;
    } else if (!has_empty_body(item) || !part->owner || is_foreign || !is(item->parameters + 1, ")") ||
               !is_structor(item, part->owner)) {
        // void Params::describe() const {...}   A class's own are all declared: they make its vtable and its traits.
        part->form = FORM_SIGNATURE;
        part->new_body = ";";
        if (part->owner) return;
        part->need = is_defined_out_of_scope(item) ? NEED_NEVER : is_special ? NEED_ALWAYS : NEED_IF_NAMED;
        // template <> int Tile<int>::size() {...}   That is device code if its template is, which must not step in.
        if (part->need == NEED_NEVER && (item->marks & MARK_SPECIALIZATION)) part->need = NEED_IF_KNOWN;
    }
}

// using namespace nvcuda;
static void judge_using_directive(DeviceHalf *device, Part *part) {
    const Token *first = part->item->specifiers + 2, *last = part->item->end - 2;
    if (first > last) return;
    bool is_known = is_any(last, KNOWN_NAMESPACES) && (last == first || !is_any(first, "at c10 torch"));
    if (is_known || has_name(&device->namespaces, last) ||
        one_of(spell(device->half.arena, first, last + 1), TORCH_INNER_NAMESPACES))
        return;
    bool is_hosts = is_any(first + is(first, "::"), HOST_NAMESPACES);
    if (is_hosts || !device->library.is_real) part->need = NEED_NEVER;
    if (!is_hosts) device->unknown_namespace = last;
}

// The source may declare a library's template itself, or have one of the same name.
static bool specializes_library(const Half *half, const Item *item) {
    const Token *name = specialized_name(half->arena, item);
    if (!name) return false;
    Tokens path = tokenize(half->arena, string_bytes(qualified_name(half->arena, item, name)), "");
    if (mentions_foreign(half, path.items, path.items + path.count)) return false;
    return is_any(path.items, LIBRARY_NAMESPACES) || find_word(item->specifiers, name, LIBRARY_NAMESPACES) ||
           !(has_name(&half->classes, name) || has_name(&half->light_names, name));
}

static void judge(Half *half, Part *part) {
    DeviceHalf *device = (DeviceHalf *)half;
    const Item *item = part->item;
    if (item->kind == ITEM_FUNCTION) {
        judge_function(half, part);
    } else if (item->marks & MARK_INSTANTIATION) {
        part->need = NEED_NEVER;
    } else if (is(item->specifiers, "static_assert")) {
        // static_assert(sizeof(Block) == 5);   One about the host's types is the host half's to check.
        part->need = mentions_foreign(half, item->begin, item->end) ? NEED_NEVER
                     : part->owner                                  ? NEED_ALWAYS
                                                                    : NEED_IF_KNOWN;
    } else if (is_using_directive(item)) {
        judge_using_directive(device, part);
    } else if ((item->marks & (MARK_DEVICE | MARK_CONSTANT | MARK_SHARED)) || trap_if_foreign(half, part) ||
               part->owner) {
        // __constant__ float weights[9];   That stays, as a member does with its class.
        // struct Batch { torch::Tensor data; };   That has become a trap.
    } else if (specializes_library(half, item)) {
        // template <> struct cub::NumericTraits<Fixed> {...};   A library finds it unnamed.
        // template <class T> struct std::hash<T, IfOurs<T>> {...};   That may apply to any class.
        if (!(item->marks & MARK_TEMPLATE)) part->need = NEED_IF_KNOWN;
    } else if (item->marks & (MARK_ALIAS | MARK_CLASS | MARK_ENUM | MARK_CONST | MARK_CONSTEXPR)) {
        // constexpr int TILE = 16;
        // using geometry::operator+;   That one is used without being named.
        bool brings_operator = is(item->specifiers, "using") && find_word(item->specifiers, item->end, "operator");
        if (!brings_operator) part->need = NEED_IF_NAMED;
        if (is(item->specifiers, "namespace"))
            add_names(half->arena, &device->namespaces, item->specifiers + 1, item->specifiers + 2);
    } else {
        // static int calls;
        part->need = NEED_IF_NAMED;
        part->form = FORM_TRAP;
    }
}

// Each module would have its own copy of a variable, with its own address, and its own functions to point to.
static bool holds_state(const Item *item) {
    if (is_device_variable(item)) return true;
    for (const Token *at = item->body ? item->body : item->end; at + 3 < item->end; at++)
        if (is(at, "static") && !find_word(at - 1, at + 4, "const constexpr __shared__")) return true;
    return false;
}

static void survey(DeviceHalf *device, Parts parts) {
    EACH(part, parts) {
        const Item *item = part->item;
        if (!part->is_kept || part->form != FORM_WHOLE) continue;
        if (is_kernel(item) && item->body) PUSH(device->half.arena, &device->kernels, item);
        device->has_code |= item->marks & (MARK_GLOBAL | MARK_DEVICE | MARK_CONSTANT);
        device->has_state |= holds_state(item);
        survey(device, part->members);
    }
}

// We can't see what an installed macro declares. Given the device half's own names, that may be a specialisation.
static Reason check_macro_calls(const Half *half) {
    EACH(part, half->parts) {
        const Item *item = part->item;
        if (!is_macro_call(part) || item->body ||
            starts_with_any(token_string(half->arena, item->name), "PYBIND11_ TORCH_"))
            continue;
        for (const Token *at = item->parameters; at < item->end; at++)
            if (has_name(&half->names, at) &&
                (has_name(&half->classes, at) || ((at->flags & UNPRINTED) && is_any(at + 1, "( <"))))
                return because_of(item->name,
                                  arena_format(half->arena, "%s may declare something for %s, which device code uses",
                                               token_string(half->arena, item->name), token_string(half->arena, at)));
    }
    return (Reason){0};
}

Reason split_device_half(Arena *arena, Items items, Tokens wanted, DeviceHalf *device) {
    device->half = (Half){arena, judge, starts_host_type};
    EACH(item, items) {
        if (item->kind == ITEM_BRACKET) add_names(arena, &device->namespaces, item->begin, item->end);
    }
    add_names(arena, &device->half.names, wanted.items, wanted.items + wanted.count);
    sort_out(&device->half, items);
    survey(device, device->half.parts);
    return device->has_code ? check_macro_calls(&device->half) : (Reason){0};
}

// NVRTC has no host pass, and so no use for __host__.
static void copy_run(Copier *copier, const Token *begin, const Token *end) {
    Printing *printing = (Printing *)copier;
    bool is_nvcc = printing->headers.library->is_real;
    for (const Token *token = begin; token < end; token++) {
        if (token->kind == TOKEN_INCLUDE) {
            Strings headers = headers_in_place_of(&printing->headers, token->text);
            EACH(header, headers) PUSH(copier->arena, &copier->out, include_at(token, *header));
        } else if (token->kind == TOKEN_PRAGMA ? !starts_with(token->text, "#pragma GCC")
                                               : is_nvcc || !is(token, "__host__")) {
            copy_as_is(copier, token, token + 1);
        }
    }
}

// The primary template of a specialisation that a shard has must keep the types of its parameters.
static bool copy_part(Copier *copier, const Part *part) {
    if (!is_kernel(part->item) || part->form != FORM_SIGNATURE) return false;
    copy_run(copier, part->item->begin, part->item->body);
    insert_code(copier, part->item->body, ";");
    leave_gap(copier, part->item->body, part->item->end);
    return true;
}

// The code is already expanded, and a macro such as N would only harm NVRTC's headers. Pragmas and assert still need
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

// nvcc keeps the source's macros, as its real headers may heed any of them. The extension's name only spoils the key.
static const char *take_command_line(Arena *arena, Tokens tokens, const Table *names) {
    Text text = text_new(arena);
    EACH(token, tokens) {
        if (token->kind != TOKEN_DEFINE || !equal(token->file, "<command-line>")) continue;
        const char *name = defined_name(arena, token);
        if (!equal(name, "TORCH_EXTENSION_NAME") || table_get(names, name)) text_format(&text, "%s\n", token->text);
        token->flags = UNPRINTED;
    }
    return text.data;
}

static Key shape_of(Tokens tokens) {
    KeyBuilder key;
    key_start(&key, "device source");
    EACH(token, tokens) {
        if (token->kind == TOKEN_GAP || (token->flags & UNPRINTED)) continue;
        key_add_bytes(&key, token->text, token->length);
        key_add_number(&key, token > tokens.items && !is_directive(token) && needs_space(token - 1, token));
    }
    return key_finish(&key);
}

DeviceSource print_device_half(const DeviceHalf *device) {
    const Half *half = &device->half;
    Arena *arena = half->arena;
    Table names = printed_names(half);
    Printing printing = {{arena, half, copy_run, copy_part, {.items = NEW(arena, Token)}},
                         {arena, &device->library, &names}};
    copy_parts(&printing.copier, half->parts);
    Tokens tokens = printing.copier.out;
    DeviceSource source = {.command_line = "",
                           .drops_unknown_headers = printing.headers.drops_unknown,
                           .reason = check_traits(&printing.copier)};
    if (device->library.is_real)
        source.command_line = take_command_line(arena, tokens, &half->names);
    else
        drop_spent_macros(arena, tokens);
    Printer printer;
    printer_start(&printer, arena);
    print_lines(&printer, "#include <kjit/layout.h>\n#include <kjit/traps.h>");
    if (!device->library.is_real && table_get(&half->names, "std")) print_lines(&printer, "#include <kjit/unasked.h>");
    const Token *code = tokens.items; // NVRTC precompiles no header that follows a #line
    for (; is_directive(code); code++) {
        if (code->kind == TOKEN_GAP || (code->flags & UNPRINTED)) continue;
        print_lines(&printer,
                    code->kind == TOKEN_INCLUDE ? arena_format(arena, "#include <%s>", code->text) : code->text);
    }
    print_lines(&printer, "namespace at {} namespace c10 {} namespace torch {} namespace nvcuda { namespace wmma {} }");
    print_tokens(&printer, code, tokens.items + tokens.count);
    EACH(token, tokens) {
        if (token->kind == TOKEN_INCLUDE) ADD(arena, &source.headers, token->text);
    }
    source.text = printer.text;
    source.tokens = tokens;
    source.shape = any_name_contains(&half->names, "assert ASSERT CHECK") ? key_of(printer.text.data, printer.text.size)
                                                                          : shape_of(tokens);
    return source;
}
