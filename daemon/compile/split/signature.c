// The declaration takes part in lookup, overloading and its class's layout as the function would. A type that this
// half lacks becomes a kjit::Opaque (kjit/traps.h), numbered by its spelling so that overloads stay apart:
//
//     Rays(const torch::Tensor &origins, int count) {...}   becomes   Rays(::kjit::Opaque<1234, false>, int count);
#include "daemon/compile/split/signature.h"

static const char SPECIFIERS[] = "static inline virtual explicit constexpr consteval friend extern __host__ __device__ "
                                 "__forceinline__ __noinline__ __inline__ __inline";
static const char ALWAYS_KNOWN[] =
    "void bool char short int long float double signed unsigned auto const volatile __restrict__ __restrict struct "
    "class enum union typename template decltype sizeof noexcept throw override final true false nullptr operator new "
    "delete default std size_t ptrdiff_t int8_t int16_t int32_t int64_t uint8_t uint16_t uint32_t uint64_t dim3 float2 "
    "float3 float4 double2 int2 int3 int4 uint2 uint3 uint4";
// No value in device code converts to one of these.
static const char UNREACHABLE_TYPES[] = "Tensor TensorBase ostream";

static bool is_known(const Half *half, const Item *function, const Token *name) {
    if (name->kind != TOKEN_NAME) return true;
    if (mentions_foreign(half, name, name + 1)) return false;
    // A template's parameter, unless it is a class of the source's, as in "class Test = Always<true>".
    for (const Token *at = function->begin + 1; at < function->specifiers; at++)
        if (same_text(at, name) && (!has_name(&half->classes, name) || is_any(at - 1, "class typename ...")))
            return true;
    return has_name(&half->names, name) || is_any(name, ALWAYS_KNOWN) || is_any(name, SPECIFIERS);
}

static bool are_known(const Half *half, const Item *function, const Token *begin, const Token *end, const Token *but) {
    for (const Token *at = begin; at < end; at++) {
        const Token *after_attribute = skip_attribute(at);
        if (after_attribute != at)
            at = after_attribute - 1;
        else if (at != but && !is_known(half, function, at))
            return false;
    }
    return true;
}

static const char *opaque_for(Arena *arena, const Token *begin, const Token *end, const Token *but) {
    uint64_t hash = 0;
    for (const Token *at = begin; at < end; at++)
        if (at != but && !is_any(at, SPECIFIERS)) hash = XXH3_64bits_withSeed(at->text, at->length, hash);
    return arena_format(arena, "::kjit::Opaque<%u, %s>", (unsigned)(hash >> 33),
                        find_word(begin, end, UNREACHABLE_TYPES) ? "false" : "true");
}

// Where "Owner<T>::~name" starts.
static const Token *start_of_name(const Item *function) {
    const Token *at = function->name - (function->name > function->specifiers && is(function->name - 1, "~"));
    while (at - function->specifiers >= 2 && is(at - 1, "::")) {
        const Token *opening = is(at - 2, ">") ? opening_bracket(at - 2, function->specifiers + 1) : at - 1;
        if (!opening || opening[-1].kind != TOKEN_NAME) break;
        at = opening - 1;
    }
    return at;
}

// Returns whether the type is left incomplete, so that not even sizeof can use it.
static bool copy_result_type(Copier *copier, const Part *part, const Token *name) {
    const Item *function = part->item;
    if (are_known(copier->half, function, function->specifiers, name, NULL)) {
        copier->copy_run(copier, function->specifiers, name);
        return false;
    }
    for (const Token *at = function->specifiers; at < name; at++)
        if (is_any(at, SPECIFIERS) && !is_any(at, "constexpr consteval")) copier->copy_run(copier, at, at + 1);
    if (is_structor(function, part->owner)) return false;
    insert_code(copier, name, "::kjit::Dropped");
    return true;
}

// With its default value.
static const Token *end_of_parameter(Parameters parameters, const Parameter *parameter, const Token *closing) {
    return parameter + 1 < parameters.items + parameters.count ? parameter[1].begin - 1 : closing;
}

static bool has_known_types(const Half *half, const Item *function, Parameters parameters, const Token *closing) {
    EACH(parameter, parameters) {
        if (!are_known(half, function, parameter->begin, end_of_parameter(parameters, parameter, closing),
                       parameter->name))
            return false;
    }
    const Token *end = function->body ? function->body : function->end;
    return are_known(half, function, function->begin, function->parameters, function->name) &&
           are_known(half, function, closing, end, NULL);
}

// With a type that no code of this half has, a function matters only to code that names it, or to its class.
static bool can_leave_out(const Half *half, const Part *part) {
    const Item *function = part->item;
    if (!are_known(half, function, function->name + 1, function->parameters, NULL))
        return true; // operator at::Tensor()
    bool belongs_to_class =
        part->owner && !(function->marks & MARK_FRIEND) && is_special_function(function, part->owner);
    return !belongs_to_class && ((function->marks & MARK_OPERATOR) || !has_name(&half->names, function->name));
}

void copy_signature(Copier *copier, const Part *part) {
    const Item *function = part->item;
    const Token *closing = closing_bracket(function->parameters), *name = start_of_name(function);
    Parameters parameters = parameters_in(copier->arena, function->parameters);
    if (!has_known_types(copier->half, function, parameters, closing)) {
        if (can_leave_out(copier->half, part)) {
            // long operator+(Vector, Wide);   A trait may ask about Vector + Vector, if one converts to a Wide.
            if ((function->marks & MARK_OPERATOR) && !mentions_foreign(copier->half, function->begin, closing))
                copier->inexact = function->name;
            leave_gap(copier, function->begin, function->end);
            return;
        }
        if (!takes_tensor(copier->arena, function)) copier->inexact = function->name;
    }
    copier->copy_run(copier, function->begin, function->specifiers);
    bool has_no_result = copy_result_type(copier, part, name);
    const Token *at = name;
    EACH(parameter, parameters) {
        const Token *end = end_of_parameter(parameters, parameter, closing);
        if (are_known(copier->half, function, parameter->begin, end, parameter->name)) continue;
        copier->copy_run(copier, at, parameter->begin);
        insert_code(copier, parameter->begin,
                    opaque_for(copier->arena, parameter->begin, parameter->end, parameter->name));
        if (parameter->has_default) insert_code(copier, parameter->begin, "= {}");
        at = end;
    }
    copier->copy_run(copier, at, function->body ? function->body : function->end);
    if (!function->body) return;
    insert_code(copier, function->body, has_no_result ? ";" : part->new_body);
    leave_gap(copier, function->body, function->end);
}

// template <class T = __half> auto f(T) -> cuda::std::decay_t<T>;   No Opaque stands in before or after the declarator.
static void add_signature_names(const Half *half, Parts parts, Table *names) {
    EACH(part, parts) {
        const Item *function = part->item;
        if (!part->is_kept) continue;
        add_signature_names(half, part->members, names);
        if (part->form != FORM_SIGNATURE) continue;
        const Token *closing = closing_bracket(function->parameters);
        if (can_leave_out(half, part) &&
            !has_known_types(half, function, parameters_in(half->arena, function->parameters), closing))
            continue;
        add_names(half->arena, names, function->begin, function->specifiers);
        add_names(half->arena, names, closing, function->body ? function->body : function->end);
    }
}

Table printed_names(const Half *half) {
    Table names = {0};
    for (size_t i = 0; i < half->names.capacity; i++) {
        const TableSlot *slot = &half->names.slots[i];
        if (slot->key) table_put(half->arena, &names, slot->key, slot->length, slot->value);
    }
    add_signature_names(half, half->parts, &names);
    return names;
}
