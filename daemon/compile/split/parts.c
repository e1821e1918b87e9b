#include "daemon/compile/split/parts.h"

#include <assert.h>

static const char LIBRARY_NAMESPACES[] = "std cuda cub thrust at c10 torch";

bool is_structor(const Item *function, const Item *owner) {
    const Token *name = function->name;
    if (owner && owner->name && same_text(owner->name, name)) return true;
    if (name > function->begin && is(name - 1, "~")) return true;
    if (!is_defined_out_of_scope(function)) return false;
    const Token *opening = is(name - 2, ">") ? opening_bracket(name - 2, function->begin + 1) : name - 1;
    return opening && same_text(opening - 1, name);
}

bool is_special_function(const Item *function, const Item *owner) {
    return is_structor(function, owner) || (function->marks & MARK_OPERATOR) ||
           is_any(function->name, "begin end get swap") ||
           find_word(function->begin, function->body ? function->body : function->end, "virtual override final");
}

bool is_defined_out_of_scope(const Item *item) {
    if (!item->name) return false;
    const Token *name = item->name - (item->name > item->begin && is(item->name - 1, "~"));
    return name - item->begin >= 2 && is(name - 1, "::");
}

bool is_data_member(const Part *part) {
    const Item *item = part->item;
    bool is_type_alone = (item->marks & (MARK_CLASS | MARK_ENUM)) && (item->name || (item->marks & MARK_ENUM)) &&
                         (is(item->end - 2, "}") || item->end - 2 == item->name);
    return part->owner && item->kind == ITEM_OTHER && !is_type_alone && !is(item->specifiers, "static_assert") &&
           !(item->marks & (MARK_ALIAS | MARK_STATIC | MARK_FRIEND | MARK_TEMPLATE));
}

bool has_empty_body(const Item *function) { return function->body && function->end == function->body + 2; }

bool mentions_foreign(const Half *half, const Token *begin, const Token *end) {
    for (const Token *token = begin; token < end; token++) {
        if (token->kind != TOKEN_NAME || (token > begin && is_any(token - 1, ". ->"))) continue;
        if (half->starts_foreign(half, token) || has_name(&half->foreign_types, token)) return true;
    }
    return false;
}

// A class is foreign by what its objects are made of. Its other members can be trapped one by one.
static bool is_made_of_foreign(const Half *half, const Part *part) {
    const Item *item = part->item;
    if (!item->members.count) return mentions_foreign(half, item->begin, item->end);
    EACH(member, part->members) {
        if (is_data_member(member) && is_made_of_foreign(half, member)) return true;
    }
    return mentions_foreign(half, item->begin, item->members.items->begin);
}

bool takes_tensor(Arena *arena, const Item *function) {
    Parameters parameters = parameters_in(arena, function->parameters);
    EACH(parameter, parameters) {
        const Token *at = parameter->begin, *end = parameter->name ? parameter->name : parameter->end;
        const Token *type = find_word(at, end, "Tensor TensorBase");
        while (at < end && (at == type || is_any(at, "const torch at :: &"))) at++;
        if (type && at == end && !parameter->has_default && !parameter->is_pack) return true;
    }
    return false;
}

// The class or variable template that the item specialises, or NULL.
static const Token *specialized_name(Arena *arena, const Item *item) {
    if (item->kind != ITEM_OTHER || !(item->marks & (MARK_SPECIALIZATION | MARK_TEMPLATE))) return NULL;
    TokenRefs names = declared_names(arena, item);
    return names.count && is(names.items[0] + 1, "<") ? names.items[0] : NULL;
}

bool is_specialization(Arena *arena, const Item *item) {
    return item->kind == ITEM_OTHER && !(item->marks & (MARK_INSTANTIATION | MARK_FRIEND)) &&
           ((item->marks & MARK_SPECIALIZATION) || specialized_name(arena, item));
}

static bool is_in_namespaces(Arena *arena, const Item *item, const Token *name, const char *namespaces) {
    return one_of(arena_copy(arena, item->scope, strcspn(item->scope, ":")), namespaces) ||
           find_word(item->specifiers, name, namespaces);
}

Need need_of_specialization(const Half *half, const Item *item) {
    const Token *name = specialized_name(half->arena, item);
    if (!name) return NEED_ALWAYS;
    // template <> struct pybind11::detail::type_caster<Box> {...};
    if (is_in_namespaces(half->arena, item, name, half->absent_namespaces)) return NEED_NEVER;
    // The source may declare a library's template itself, or have one of the same name.
    bool is_own = has_name(&half->classes, name) || has_name(&half->light_names, name);
    if (is_own && !is_in_namespaces(half->arena, item, name, LIBRARY_NAMESPACES)) return NEED_IF_NAMED;
    // template <> struct std::hash<Key> {...};   A library finds that unnamed, but only once Key is named.
    bool is_of_one_class = has_name(&half->classes, name + 2) && is(name + 3, ">") && !(item->marks & MARK_TEMPLATE);
    return is_of_one_class ? NEED_IF_KNOWN : NEED_ALWAYS;
}

static const Token *end_of_head(const Item *item) {
    return item->body ? item->body : item->members.count ? item->members.items->begin : item->end;
}

bool trap_if_foreign(Half *half, Part *part) {
    const Item *item = part->item;
    if (is_data_member(part) || !is_made_of_foreign(half, part)) return false;
    if (is_specialization(half->arena, item)) {
        // template <> struct Finish<at::Reduction::Mean> {...};   That name may be a plain 1, or an alias of float.
        part->form = FORM_IMPOSSIBLE;
        part->need = need_of_specialization(half, item);
        return true;
    }
    bool is_class =
        (item->marks & MARK_CLASS) && !(item->marks & (MARK_ALIAS | MARK_ENUM)) && item->name && is(item->end - 2, "}");
    // Left incomplete, a class would no longer convert to its base, and a call would choose another overload.
    bool has_base = is_class && is(find_token(item->name, item->end, ": {"), ":");
    part->form = has_base ? FORM_IMPOSSIBLE : is_class ? FORM_INCOMPLETE : FORM_TRAP;
    part->need = is_defined_out_of_scope(item) || (item->marks & MARK_FRIEND) ? NEED_NEVER : NEED_IF_NAMED;
    TokenRefs names = !part->owner && (item->marks & (MARK_CLASS | MARK_ALIAS | MARK_CONSTEXPR))
                          ? declared_names(half->arena, item)
                          : (TokenRefs){0};
    EACH(name, names) add_names(half->arena, &half->foreign_types, *name, *name + 1);
    return true;
}

// template <int N> struct Writer { friend constexpr int flag(Reader<N>) { return 1; } };
// Whether that function is defined depends on what has been instantiated, and each half instantiates less than nvcc.
static bool injects_friend(const Item *item, const Item *owner) {
    if (!owner || !owner->name || !(owner->marks & MARK_TEMPLATE) || !(item->marks & MARK_FRIEND) || !item->body ||
        (item->marks & MARK_OPERATOR))
        return false;
    for (const Token *at = item->parameters; at < item->body; at++)
        if (same_text(at, owner->name)) return false;
    return true;
}

static void note_declared(Half *half, const Item *item) {
    bool is_class = (item->marks & MARK_CLASS) && !(item->marks & MARK_ENUM);
    if (item->kind != ITEM_OTHER || specialized_name(half->arena, item) ||
        !(is_class || (item->marks & (MARK_ALIAS | MARK_ENUM | MARK_CONST | MARK_CONSTEXPR))))
        return;
    TokenRefs names = declared_names(half->arena, item);
    EACH(name, names) add_names(half->arena, is_class ? &half->classes : &half->light_names, *name, *name + 1);
}

static Parts judge_scope(Half *half, Items items, const Item *owner) {
    Parts parts = {0};
    EACH(item, items) {
        if (!owner) note_declared(half, item);
        if (injects_friend(item, owner))
            give_reason(&half->reason, item->name, "a class template defines a friend for other classes");
        Part part = {
            .item = item, .owner = owner, .need = NEED_ALWAYS, .members = judge_scope(half, item->members, item)};
        if (item->kind == ITEM_FUNCTION || item->kind == ITEM_OTHER) half->judge(half, &part);
        assert(part.form != FORM_SIGNATURE || part.new_body);
        PUSH(half->arena, &parts, part);
    }
    return parts;
}

// Parts wait under the names that they declare, and are woken when kept code first has one. So each token is read once.
typedef LIST(Part *) PartRefs;
typedef struct {
    Half *half;
    Table waiting, awaiting_class; // of PartRefs
    PartRefs woken, maybe_known;
} Walk;

static void wait_under(Arena *arena, Table *table, const Token *name, Part *part) {
    PartRefs *waiting = table_find(table, name->text, name->length);
    if (!waiting) table_put(arena, table, name->text, name->length, waiting = NEW(arena, PartRefs));
    PUSH(arena, waiting, part);
}

static void wake(Arena *arena, const Table *table, const Token *name, PartRefs *woken) {
    const PartRefs *waiting = table_find(table, name->text, name->length);
    if (waiting)
        EACH(part, *waiting) PUSH(arena, woken, *part);
}

static void use_name(Walk *walk, const Token *name) {
    Half *half = walk->half;
    if (name->kind != TOKEN_NAME || has_name(&half->names, name)) return;
    add_names(half->arena, &half->names, name, name + 1);
    wake(half->arena, &walk->waiting, name, &walk->woken);
    wake(half->arena, &walk->awaiting_class, name, &walk->maybe_known);
}

static void use_names(Walk *walk, const Token *begin, const Token *end) {
    Half *half = walk->half;
    for (const Token *token = begin; token < end; token++) {
        use_name(walk, token);
        if (token->kind == TOKEN_NAME && is_any(token + 1, "( <") && !has_name(&half->called, token)) {
            add_names(half->arena, &half->called, token, token + 1);
            wake(half->arena, &walk->waiting, token, &walk->woken);
        }
        // [](auto x) -> decltype(x + x) {...}   int choose(...);
        if ((is(token, "->") && is(token + 1, "decltype")) || is(token, "requires") ||
            (is_any(token, "( ,") && is(token + 1, "...") && is(token + 2, ")")))
            half->probes_code = token;
        if (token->kind != TOKEN_PRAGMA) continue;
        // #pragma unroll STEPS
        Tokens words = tokenize(half->arena, string_bytes(token->text), token->file);
        EACH(word, words) use_name(walk, word);
    }
}

static void wait_for_names(Walk *walk, Part *part) {
    Arena *arena = walk->half->arena;
    TokenRefs declared = declared_names(arena, part->item);
    EACH(name, declared) {
        if (has_name(&walk->half->names, *name)) PUSH(arena, &walk->woken, part);
        wait_under(arena, &walk->waiting, *name, part);
    }
}

// template <class T, class = typename T::Storage, class = decltype(T{} + T{}), int = sizeof(T)> int size(T);
// In a template's head, what would be an error only chooses another overload or specialisation.
static void note_probes(Half *half, const Item *item) {
    if (!(item->marks & MARK_TEMPLATE)) return;
    for (const Token *at = item->begin + 1, *end = end_of_head(item); at < end; at++) {
        if (skip_attribute(at) != at) at = skip_attribute(at);
        if (is_any(at - 1, ":: . ->") && at != item->name) add_names(half->arena, &half->probed_members, at, at + 1);
        if (!is_any(at, "sizeof alignof decltype noexcept typeof __typeof__") || is(at + 1, "...")) continue;
        if (is(at, "noexcept") && !is(at + 1, "(")) continue;
        half->probes_size = at;
        if (!is(at + 1, "(") || !is(at + 3, ")")) half->probes_code = at;
    }
}

// Whether overloading may choose the function, in place of another, for kept code or for a library.
static bool may_be_chosen(const Half *half, const Part *part) {
    const Item *item = part->item;
    if (takes_tensor(half->arena, item)) return false;
    bool can_run_here = item->marks & half->own_functions;
    bool is_deduction_guide = !part->owner && !is_defined_out_of_scope(item) && has_name(&half->classes, item->name);
    if (can_run_here || is_deduction_guide || (item->marks & MARK_SPECIALIZATION)) return true;
    return has_name(&half->called, item->name) && !(item->marks & MARK_OPERATOR) && !is_structor(item, part->owner);
}

static void decline_for(Half *half, const Item *item, const char *format) {
    TokenRefs names = declared_names(half->arena, item);
    const Token *name = names.count ? names.items[0] : item->begin;
    give_reason(&half->reason, name, arena_format(half->arena, format, token_string(half->arena, name)));
}

static void keep_signature(Walk *walk, const Part *part) {
    Half *half = walk->half;
    const Item *item = part->item;
    const Token *end = end_of_head(item);
    if (may_be_chosen(half, part)) {
        // long size(at::DeviceIndex);   That may be an alias of a plain type, for which no kjit::Opaque can stand.
        if (mentions_foreign(half, item->begin, end))
            decline_for(half, item, "%s has types of both host and device, and a call may choose it");
        for (const Token *at = item->begin; at < end; at++) use_name(walk, at);
        return;
    }
    // Unless code names the function, no object of its parameters' classes is made for it, and Opaque will do.
    bool may_be_asked = !is_structor(item, part->owner) &&
                        (item->marks & MARK_OPERATOR ? part->owner != NULL : has_name(&half->names, item->name));
    for (const Token *at = item->begin; at < end; at++) {
        bool is_owner = at < item->name && is_defined_out_of_scope(item);
        if (is_owner || has_name(&half->light_names, at) || (may_be_asked && has_name(&half->classes, at)))
            use_name(walk, at);
    }
}

static void offer(Walk *walk, Parts parts);

static void keep(Walk *walk, Part *part) {
    const Item *item = part->item;
    const Token *at = item->begin;
    part->is_kept = true;
    switch (part->form) {
    case FORM_WHOLE:
        note_probes(walk->half, item);
        EACH(member, item->members) {
            use_names(walk, at, member->begin);
            at = member->end;
        }
        use_names(walk, at, item->end);
        offer(walk, part->members);
        break;
    case FORM_STUB:
    case FORM_INCOMPLETE:
        note_probes(walk->half, item);
        use_names(walk, at, end_of_head(item));
        break;
    case FORM_SIGNATURE: keep_signature(walk, part); break;
    case FORM_IMPOSSIBLE: decline_for(walk->half, item, "this form of %s has names of both host and device"); break;
    case FORM_TRAP: break;
    }
}

static void offer(Walk *walk, Parts parts) {
    EACH(part, parts) {
        if (part->need == NEED_ALWAYS) keep(walk, part);
        if (part->need == NEED_IF_KNOWN) PUSH(walk->half->arena, &walk->maybe_known, part);
        if (part->need == NEED_IF_NAMED || (part->need != NEED_NEVER && part->form == FORM_SIGNATURE))
            wait_for_names(walk, part);
    }
}

static void keep_woken(Walk *walk) {
    while (walk->woken.count) {
        Part *part = walk->woken.items[--walk->woken.count];
        if (part->is_kept && part->form != FORM_SIGNATURE) continue;
        keep(walk, part);
    }
}

// Only its head says when it applies. A class that only its body names comes with it.
static void keep_if_known(Walk *walk, Part *part) {
    const Half *half = walk->half;
    const Item *item = part->item;
    const Token *specialized = specialized_name(half->arena, item);
    const Token *begin = specialized ? specialized + 2 : item->begin,
                *end = specialized ? begin + 1 : end_of_head(item);
    if (part->is_kept) return;
    for (const Token *token = begin; token < end; token++) {
        if (!has_name(&half->classes, token) || has_name(&half->names, token)) continue;
        wait_under(half->arena, &walk->awaiting_class, token, part);
        return;
    }
    keep(walk, part);
}

static void add_dropped_names(Half *half, Parts parts) {
    EACH(part, parts) {
        add_dropped_names(half, part->members);
        bool is_present = part->is_kept && (part->form == FORM_WHOLE || part->form == FORM_STUB);
        TokenRefs declared = is_present ? (TokenRefs){0} : declared_names(half->arena, part->item);
        EACH(name, declared) add_names(half->arena, &half->dropped_names, *name, *name + 1);
    }
}

void sort_out(Half *half, Items items) {
    half->parts = judge_scope(half, items, NULL);
    Walk walk = {half};
    offer(&walk, half->parts);
    keep_woken(&walk);
    while (walk.maybe_known.count) {
        keep_if_known(&walk, walk.maybe_known.items[--walk.maybe_known.count]);
        keep_woken(&walk);
    }
    add_dropped_names(half, half->parts);
}
