#include "daemon/extension/split/parts.h"

#include <assert.h>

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

// template <class T> struct Traits<T, std::enable_if_t<!std::is_same_v<T, torch::Tensor>>> {...};
// Such arguments may come to types that this half has, so the specialisation stays whole, or the half fails.
static bool computes_foreign_arguments(const Half *half, const Item *item) {
    const Token *name = specialized_name(half->arena, item), *end = name ? closing_angle(name + 1) : NULL;
    if (!end || !mentions_foreign(half, name + 1, end)) return false;
    for (const Token *at = name + 2; at < end; at++) {
        const char *word = token_string(half->arena, at);
        bool is_alias = ends_with(word, "_t") || ends_with(word, "_v") || has_name(&half->light_names, at);
        if (is_any(at, "( typename") || (is_alias && is(at + 1, "<")) || (is(at, ">") && is(at + 1, "::")) ||
            (is(at - 1, "::") && ends_with(word, "type")))
            return true;
    }
    return false;
}

bool trap_if_foreign(Half *half, Part *part) {
    const Item *item = part->item;
    if (is_data_member(part) || !is_made_of_foreign(half, part) || computes_foreign_arguments(half, item)) return false;
    bool is_class =
        (item->marks & MARK_CLASS) && !(item->marks & (MARK_ALIAS | MARK_ENUM)) && item->name && is(item->end - 2, "}");
    part->form = is_class ? FORM_INCOMPLETE : FORM_TRAP;
    part->need = is_defined_out_of_scope(item) || (item->marks & MARK_FRIEND) ? NEED_NEVER : NEED_IF_NAMED;
    if (item->marks & MARK_SPECIALIZATION) {
        // template <> struct Traits<torch::Tensor> {...};
        // No code of this half can name those arguments. Were it only its members, the primary must not step in.
        const Token *arguments = is_class && is(item->name + 1, "<") ? closing_angle(item->name + 1) : NULL;
        if (mentions_foreign(half, item->begin, arguments ? arguments : find_token(item->specifiers, item->end, "= {")))
            part->need = NEED_NEVER;
        return true;
    }
    TokenRefs names = !part->owner && (item->marks & (MARK_CLASS | MARK_ALIAS | MARK_CONSTEXPR))
                          ? declared_names(half->arena, item)
                          : (TokenRefs){0};
    EACH(name, names) add_names(half->arena, &half->foreign_types, *name, *name + 1);
    return true;
}

const Token *specialized_name(Arena *arena, const Item *item) {
    if (item->kind != ITEM_OTHER || !(item->marks & (MARK_SPECIALIZATION | MARK_TEMPLATE))) return NULL;
    TokenRefs names = declared_names(arena, item);
    return names.count && is(names.items[0] + 1, "<") ? names.items[0] : NULL;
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
    for (const Token *token = begin; token < end; token++) {
        use_name(walk, token);
        if (token->kind != TOKEN_PRAGMA) continue;
        // #pragma unroll STEPS
        Tokens words = tokenize(walk->half->arena, string_bytes(token->text), token->file);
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

static const Token *end_of_head(const Item *item) {
    return item->body ? item->body : item->members.count ? item->members.items->begin : item->end;
}

// template <class T, class = typename T::Storage> int size(T);
static void note_probed_members(Half *half, const Item *item) {
    if (!(item->marks & MARK_TEMPLATE)) return;
    for (const Token *at = item->begin + 1, *end = end_of_head(item); at < end; at++)
        if (is_any(at - 1, ":: . ->") && at != item->name) add_names(half->arena, &half->probed_members, at, at + 1);
}

static void offer(Walk *walk, Parts parts);

static void keep(Walk *walk, Part *part) {
    const Item *item = part->item;
    const Token *at = item->begin, *head_end = item->body ? item->body : item->end;
    part->is_kept = true;
    if (part->form == FORM_WHOLE) {
        note_probed_members(walk->half, item);
        EACH(member, item->members) {
            use_names(walk, at, member->begin);
            at = member->end;
        }
        use_names(walk, at, item->end);
        offer(walk, part->members);
    } else if (is_kernel(item)) {
        use_names(walk, at, head_end);
    } else if (part->form == FORM_INCOMPLETE) {
        use_names(walk, at, item->members.count ? item->members.items->begin : item->end);
    } else if (part->form == FORM_SIGNATURE) {
        // Unless code names the function, no object of its parameters' classes is made for it, and Opaque will do.
        bool may_be_asked = (has_name(&walk->half->names, item->name) || (item->marks & MARK_OPERATOR)) &&
                            !is_structor(item, part->owner);
        for (; at < head_end; at++) {
            bool is_owner = at < item->name && is_defined_out_of_scope(item);
            if (is_owner || has_name(&walk->half->light_names, at) ||
                (may_be_asked && has_name(&walk->half->classes, at) && (part->owner || !(item->marks & MARK_OPERATOR))))
                use_name(walk, at);
        }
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
        if (part->is_whole_if_named) part->form = FORM_WHOLE;
        keep(walk, part);
    }
}

// Only its head says when it applies. A class that only its body names comes with it.
static void keep_if_known(Walk *walk, Part *part) {
    const Half *half = walk->half;
    const Item *item = part->item;
    const Token *head_end = end_of_head(item);
    if (part->is_kept) return;
    for (const Token *token = item->begin; token < head_end; token++) {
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
