#include "daemon/compile/split/guess.h"

#include <ctype.h>

// Spaces, a leading "&::" and the suffixes of numbers make no difference.
static const char *plain_spelling(Arena *arena, const char *address) {
    Text text = text_new(arena);
    bool in_number = false;
    for (const char *at = address + strspn(address, "&:"); *at; at++) {
        in_number = isdigit((unsigned char)*at) ? in_number || strchr("<, ", at[-1]) : in_number && strchr("ul", *at);
        if (*at != ' ' && !(in_number && strchr("ul", *at))) text_add_bytes(&text, at, 1);
    }
    return text.data;
}

// k<128, float>
static bool has_literal_arguments(const Token *name, size_t wanted) {
    const Token *at = name + 1;
    if (!is(at, "<")) return false;
    for (size_t i = 0; i < wanted; i++, at += 2) {
        if (at[1].kind != TOKEN_NUMBER && !is_any(at + 1, "true false float double int")) return false;
        if (!is(at + 2, i + 1 < wanted ? "," : ">")) return false;
    }
    return wanted;
}

static bool add_uses(Arena *arena, const HostHalf *host, size_t place, Instances *out) {
    const Item *kernel = host->kernels.items[place];
    const char *name = arena_format(arena, "&::%s", qualified_name(arena, kernel, kernel->name));
    if (!(kernel->marks & MARK_TEMPLATE)) {
        PUSH(arena, out, (Instance){.place = place, .address = name});
        return !(kernel->marks & (MARK_SPECIALIZATION | MARK_INLINE));
    }
    Parameters parameters = parameters_in(arena, kernel->template_parameters);
    size_t own_uses = 0;
    Table seen = {0};
    EACH(token, host->tokens) {
        if (!same_text(token, kernel->name) || (token->flags & UNPRINTED)) continue;
        if (own_uses++ < 2) continue; // its declarator, and its address in its stub
        if (!has_literal_arguments(token, parameters.count)) return false;
        const char *address =
            arena_format(arena, "%s%s", name, spell(arena, token + 1, token + 2 + 2 * parameters.count));
        const char *spelt = replace_all(arena, address, " ", ""); // k<8> and k<8u> may be two instances
        if (!table_get(&seen, spelt)) PUSH(arena, out, (Instance){.place = place, .address = address});
        table_add(arena, &seen, spelt);
    }
    return true;
}

bool guess_instances(Arena *arena, const HostHalf *host, Instances *out) {
    enum { MOST_TOKEN_READS = 20000000 };
    *out = (Instances){0};
    if (host->kernels.count * host->tokens.count > MOST_TOKEN_READS) return false;
    Table names = {0};
    for (size_t place = 0; place < host->kernels.count; place++) {
        const Token *name = host->kernels.items[place]->name;
        if (has_name(&names, name) || !add_uses(arena, host, place, out)) return false;
        add_names(arena, &names, name, name + 1);
    }
    return true;
}

bool match_guess(Arena *arena, Instances guessed, Instances *real) {
    Table by_address = {0};
    EACH(instance, *real) {
        const char *plain = plain_spelling(arena, instance->address);
        table_put(arena, &by_address, plain, strlen(plain), instance);
    }
    Instances ordered = {0};
    EACH(guess, guessed) {
        const char *plain = plain_spelling(arena, guess->address);
        const Instance *instance = table_get(&by_address, plain);
        if (instance && instance->place == guess->place) PUSH(arena, &ordered, *instance);
        table_put(arena, &by_address, plain, strlen(plain), NULL); // it answers one guess only
    }
    if (ordered.count != real->count || ordered.count != guessed.count) return false;
    *real = ordered;
    return true;
}
