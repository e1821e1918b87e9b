// The rules of the device half; parts.h says why they are safe. All that can run on the device is kept. Types,
// constants and host functions are kept if it names them, the last as signatures, which is all that nvcc's device pass
// takes of them.
#include "daemon/compile/split/device_half.h"

#include "daemon/compile/split/copier.h"
#include "daemon/compile/split/signature.h"
#include "daemon/syntax/printer.h"

static const char KNOWN_NAMESPACES[] = "std at c10 torch nvcuda wmma cooperative_groups cub cuda";
static const char TORCH_INNER_NAMESPACES[] = "at::cuda at::cuda::detail at::native";
static const char HOST_NAMESPACES[] = "at c10 torch py pybind11 caffe2 std";

typedef struct {
    Copier copier; // first, so that its pointer leads here
    DeviceHeaders headers;
    const bool *left_out;
    size_t kernels_seen;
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

// template __global__ void k<float>(float *);   template struct Span<int>;
// The host half's stubs name the kernels, and a use instantiates the rest. But an attribute here changes the instance.
static void judge_instantiation(DeviceHalf *device, Part *part) {
    const Item *item = part->item;
    const Token *at = item->specifiers;
    bool is_bare = !find_word(at, item->end, "__grid_constant__");
    if (item->kind == ITEM_FUNCTION && has_name(&device->device_templates, item->name)) {
        const Token *name = declarator_start(item);
        while (at < name && is_any(at, "__global__ void")) at++;
        is_bare &= at == name && closing_bracket(item->parameters) + 2 == item->end;
        device->must_be_one_module |= !is_bare;
    } else {
        while (at < item->end && skip_attribute(at) == at) at++;
        is_bare &= at == item->end || (item->kind == ITEM_FUNCTION && !(item->marks & (MARK_GLOBAL | MARK_DEVICE)));
    }
    if (is_bare) part->need = NEED_NEVER;
}

// Of the source's own class, it is reached by that name alone.
static Need need_of_member_specialization(const Half *half, const Item *item) {
    const Token *owner = item->name - 2 - is(item->name - 1, "~");
    if (is(owner, ">")) owner = opening_bracket(owner, item->specifiers + 1);
    return owner && has_name(&half->classes, owner - is(owner, "<")) ? NEED_IF_KNOWN : NEED_ALWAYS;
}

static void judge_function(Half *half, Part *part) {
    const Item *item = part->item;
    bool is_foreign = mentions_foreign(half, item->begin, item->end);
    if ((item->marks & (MARK_GLOBAL | MARK_DEVICE)) && (item->marks & MARK_TEMPLATE))
        add_names(half->arena, &((DeviceHalf *)half)->device_templates, item->name, item->name + 1);
    if ((item->marks & MARK_GLOBAL) || ((item->marks & MARK_DEVICE) && !(item->marks & MARK_HOST))) {
        // __device__ float relu(float x) {...}
        // __global__ void elsewhere(float *x);   Only its name reaches that one.
        if (!item->body && !(item->marks & (MARK_TEMPLATE | MARK_SPECIALIZATION | MARK_DEVICE)))
            part->need = NEED_IF_NAMED;
    } else if (is_macro_call(part)) {
        if (!part->owner) part->need = NEED_NEVER; // check_macro_calls looks at it again
    } else if (!part->owner && !item->body && (item->marks & MARK_CONST) && !(item->marks & half->own_functions) &&
               !is_foreign) {
        // const int TILE(WIDE);   That may be a variable.
        part->need = NEED_IF_NAMED;
    } else if ((item->marks & half->own_functions) && !is_foreign) {
        // __host__ __device__ int ceil_div(int a, int b) {...}   A library may call it, though the source never does.
        // __host__ __device__ int Span::size() const {...}   It comes with its class.
        if (is_defined_out_of_scope(item) && !(item->marks & MARK_SPECIALIZATION)) part->need = NEED_IF_KNOWN;
    } else if (!has_empty_body(item) || !part->owner || is_foreign || !is(item->parameters + 1, ")") ||
               !is_structor(item, part->owner)) {
        // void Params::describe() const {...}   A class's own are all declared: they make its vtable and its traits.
        part->form = FORM_SIGNATURE;
        part->new_body = ";";
        if (part->owner) return;
        // template <> int Tile<int>::size() {...}   That is device code if its template is, which must not step in.
        if (is_defined_out_of_scope(item))
            part->need = item->marks & MARK_SPECIALIZATION ? need_of_member_specialization(half, item) : NEED_NEVER;
        else if (!(item->marks & half->own_functions) && !is_special_function(item, NULL))
            part->need = NEED_IF_NAMED;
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

static void judge(Half *half, Part *part) {
    DeviceHalf *device = (DeviceHalf *)half;
    const Item *item = part->item;
    if (item->marks & MARK_INSTANTIATION) {
        judge_instantiation(device, part);
    } else if (item->kind == ITEM_FUNCTION) {
        judge_function(half, part);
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
    } else if (is_specialization(half->arena, item) && (item->marks & (MARK_CLASS | MARK_CONST | MARK_CONSTEXPR))) {
        // template <> struct cub::NumericTraits<Fixed> {...};
        part->need = need_of_specialization(half, item);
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
        device->must_be_one_module |= holds_state(item);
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

// <assert.h> looks at NDEBUG again whenever it is included, and this half lacks many of the headers that include it.
static Reason check_ndebug(const Half *half) {
    const Token *change = NULL;
    if (!any_name_contains(&half->names, "assert ASSERT")) return (Reason){0};
    EACH(part, half->parts) {
        const Token *token = part->item->begin;
        if (token->kind == TOKEN_DEFINE && !equal(token->file, "<command-line>") &&
            equal(defined_name(half->arena, token), "NDEBUG"))
            change = token;
        if (token->kind != TOKEN_INCLUDE) continue;
        if (change && !one_of(token->text, "assert.h cassert"))
            return because_of(change, "NDEBUG changes before a header that may include <assert.h>");
        change = NULL;
    }
    return (Reason){0};
}

Reason split_device_half(Arena *arena, Items items, Tokens wanted, DeviceHalf *device) {
    device->half = (Half){.arena = arena,
                          .judge = judge,
                          .starts_foreign = starts_host_type,
                          .absent_namespaces = "py pybind11",
                          .own_functions = MARK_DEVICE | MARK_CONSTEXPR};
    EACH(item, items) {
        if (item->kind == ITEM_BRACKET) add_names(arena, &device->namespaces, item->begin, item->end);
    }
    add_names(arena, &device->half.names, wanted.items, wanted.items + wanted.count);
    sort_out(&device->half, items);
    survey(device, device->half.parts);
    if (!device->has_code) return (Reason){0};
    Reason reason = device->half.reason.why ? device->half.reason : check_macro_calls(&device->half);
    return reason.why ? reason : check_ndebug(&device->half);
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

// Another module's kernel is only declared.
static bool copy_part(Copier *copier, const Part *part) {
    Printing *printing = (Printing *)copier;
    const Item *item = part->item;
    if (!printing->left_out || !is_kernel(item) || !item->body || !printing->left_out[printing->kernels_seen++])
        return false;
    // A qualified name can't be declared a second time.
    bool is_declared = is_defined_out_of_scope(item) && !(item->marks & MARK_SPECIALIZATION);
    if (!is_declared) copy_run(copier, item->begin, item->body);
    if (!is_declared) insert_code(copier, item->body, ";");
    leave_gap(copier, is_declared ? item->begin : item->body, item->end);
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

// "using namespace at;" must compile, though the header that opened the namespace is gone.
static void print_namespaces(Printer *printer, const DeviceHalf *device, bool has_torch) {
    if (has_torch) print_lines(printer, "namespace at {} namespace c10 {} namespace torch {}");
    if (table_get(&device->half.names, "nvcuda")) print_lines(printer, "namespace nvcuda { namespace wmma {} }");
}

DeviceSource print_device_half(const DeviceHalf *device, const bool *left_out) {
    const Half *half = &device->half;
    Arena *arena = half->arena;
    Table names = printed_names(half);
    Printing printing = {
        {arena, half, copy_run, copy_part, {.items = NEW(arena, Token)}}, {arena, &device->library, &names}, left_out};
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
        // nvcc includes this unasked after the command line's macros. NVRTC's own header has come before them.
        if (code->kind == TOKEN_DEFINE && equal(code->file, "<command-line>") &&
            equal(defined_name(arena, code), "NDEBUG"))
            print_lines(&printer, "#include <assert.h>");
    }
    print_namespaces(&printer, device, printing.headers.has_torch);
    // That warning would be of each function whose callers have lost their bodies.
    if (left_out && memchr(left_out, true, device->kernels.count))
        print_lines(&printer, "#pragma nv_diag_suppress 177");
    print_tokens(&printer, code, tokens.items + tokens.count);
    EACH(token, tokens) {
        if (token->kind == TOKEN_INCLUDE) ADD(arena, &source.headers, token->text);
    }
    source.text = printer.text;
    source.tokens = tokens;
    source.shape = shape_of(tokens);
    return source;
}
