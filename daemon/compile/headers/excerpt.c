#include "daemon/compile/headers/excerpt.h"

#include "daemon/compile/headers/installed_macros.h"
#include "daemon/support/table.h"
#include "daemon/syntax/names.h"

enum { MAX_EXCERPT_BYTES = 1500000 };

// kjit/thin.h has its own.
static const char THIN_NAMES[] = "py pybind11 make_variable wrap_pybind_function PYBIND11_MODULE TORCH_LIBRARY "
                                 "TORCH_LIBRARY_IMPL TORCH_LIBRARY_FRAGMENT TORCH_FN";
static const char ROOTS[] = "torch at c10 caffe2";
static const char BEFORE_EXPRESSIONS[] = "return else throw new delete case do co_return";

// Where a run of tokens stands. Namespaces go by their last name.
typedef struct {
    Strings open;  // seen without a qualifier
    size_t before; // it sees only the types and variables before this place
    unsigned groups;
    bool is_preprocessed;
} Viewpoint;

typedef struct {
    Arena *arena;
    const HeaderIndex *index;
    bool *taken, *named;
    LIST(size_t) unread;
    Table aliases;          // the source's own, for namespaces
    Strings own_namespaces; // that the source opens
    bool enters_torch;      // it opens, uses or renames one of PyTorch's namespaces
    Viewpoint source;
    const Token *cause; // in the source
    size_t bytes;
    Reason reason;
} Excerpter;

static const char *string_of(const Excerpter *excerpter, uint32_t offset) { return excerpter->index->strings + offset; }

static void add_seen(Excerpter *excerpter, Strings *spaces, const char *space) {
    if (strings_contain(*spaces, space)) return;
    ADD(excerpter->arena, spaces, space);
    const char *aliased = table_get(&excerpter->aliases, space);
    if (aliased) add_seen(excerpter, spaces, aliased);
    Matches seen = index_find(excerpter->index, KEY_NAMESPACE, space, strlen(space));
    EACH(match, seen)
        add_seen(excerpter, spaces, string_of(excerpter, excerpter->index->declarations[match->place].scope));
}

static bool is_among(const char *scope, Strings spaces) {
    size_t end = strlen(scope) - (*scope ? 2 : 0), start = end;
    while (start && scope[start - 1] != ':') start--;
    EACH(space, spaces) {
        if (strlen(*space) == end - start && !memcmp(*space, scope + start, end - start)) return true;
    }
    return false;
}

static void object(Excerpter *excerpter, const char *why) {
    const Token *cause = excerpter->cause;
    if (!excerpter->reason.why) excerpter->reason = (Reason){why, cause ? cause->file : "", cause ? cause->line : 0};
}

static void take(Excerpter *excerpter, size_t place, const Token *name) {
    const Declaration *declaration = &excerpter->index->declarations[place];
    if (excerpter->taken[place] || (declaration->flags & IS_PRECOMPILED)) return;
    excerpter->named[place] = true;
    for (size_t i = 0; i < COUNT(declaration->needs); i++) {
        size_t needed = declaration->needs[i];
        if (!excerpter->taken[needed] && !(excerpter->index->declarations[needed].flags & IS_PRECOMPILED)) return;
    }
    if (declaration->flags & NEEDS_FULL) {
        const Token *cause = excerpter->cause ? excerpter->cause : name;
        object(excerpter, arena_format(excerpter->arena, "%.*s needs all of pybind11 or torch/library.h",
                                       (int)cause->length, cause->text));
        return;
    }
    excerpter->taken[place] = true;
    if (!(declaration->flags & IS_FOREIGN)) PUSH(excerpter->arena, &excerpter->unread, place);
}

static void take_all(Excerpter *excerpter, KeyKind kind, const void *key, size_t length, const Token *name) {
    Matches matches = index_find(excerpter->index, kind, key, length);
    EACH(match, matches) take(excerpter, match->place, name);
}

// The namespaces in which this use of a name looks, or none for a member.
static Strings searched_spaces(Excerpter *excerpter, const Viewpoint *view, const Token *name, const Token *first) {
    Strings spaces = {0};
    const Token *before = name > first && is(name - 1, "template") ? name - 1 : name;
    if (before > first && is_any(before - 1, ". ->")) return spaces;
    if (before == first || !is(before - 1, "::")) {
        strings_extend(excerpter->arena, &spaces, view->open);
        if (is(name + 1, "(")) add_seen(excerpter, &spaces, "at"); // argument-dependent lookup
    } else if (before - first >= 2 && before[-2].kind == TOKEN_NAME && !is_any(before - 2, BEFORE_EXPRESSIONS) &&
               !is_any(before - 2, "const typename using inline static struct public")) {
        add_seen(excerpter, &spaces, token_string(excerpter->arena, before - 2));
        if (before[-1].flags & AFTER_SPACE) ADD(excerpter->arena, &spaces, "");
    } else {
        spaces = view->is_preprocessed ? spaces : view->open;
        if (!spaces.count) ADD(excerpter->arena, &spaces, "");
    }
    return spaces;
}

static bool may_name_function(const Token *name, const Token *first) {
    if (name == first) return is_any(name + 1, "( <");
    bool is_declarator =
        name[-1].kind == TOKEN_NAME && !is_any(name - 1, BEFORE_EXPRESSIONS) && !is(name - 1, "template");
    bool is_addressed = is(name - 1, "&") && (name - 1 == first || is_any(name - 2, "( , = { < ) ? : return"));
    // A declarator with template arguments, as a friend has, names an earlier template.
    return is(name - 1, "::") || is_addressed || is(name + 1, "<") || (is(name + 1, "(") && !is_declarator);
}

// shared_ptr<Node>(node, deleteNode). Many a local has the name of one of ATen's operators, and none is passed so.
static bool may_pass_function(const Excerpter *excerpter, const Declaration *function, const Token *name,
                              const Token *first) {
    return name > first && is_any(name - 1, "( ,") && is_any(name + 1, ", )") && !(function->flags & IS_FOREIGN) &&
           starts_with(string_of(excerpter, function->scope), "torch::") &&
           !equal(string_of(excerpter, function->scope), "torch::");
}

static const Token *start_of_qualifiers(const Token *name, const Token *first) {
    while (name - first >= 2 && is(name - 1, "::") && name[-2].kind == TOKEN_NAME) name -= 2;
    return name;
}

// Namespaces go by their last name, but a source's own `detail` is not torch::detail, unless the source is inside
// PyTorch's namespaces or uses them. pybind11's has to be opened itself, as lean.c checks py::detail.
static bool is_out_of_sight(const Excerpter *excerpter, const Viewpoint *view, const char *scope, const Token *start) {
    if (view->is_preprocessed) return false;
    if (starts_with(scope, "pybind11::"))
        return !strings_contain(view->open, "pybind11") && !strings_contain(view->open, "py");
    return !excerpter->enters_torch && starts_with_any(scope, "torch:: at:: c10::") && !is_any(start, ROOTS) &&
           is_among(scope, excerpter->own_namespaces);
}

static void take_named(Excerpter *excerpter, const Viewpoint *view, const Token *name, const Token *first) {
    bool is_pybinds = name - first >= 2 && is(name - 1, "::") && is_any(name - 2, "py pybind11"); // lean.c checks those
    if ((excerpter->index->header->is_thin && is_any(name, THIN_NAMES)) || (is_pybinds && !view->is_preprocessed))
        return;
    if (is_any(name + 1, "( <") && !(is(name, "index") && is(name + 2, ")"))) // that one is a device's
        take_all(excerpter, KEY_MEMBER, name->text, name->length, name);
    Matches matches = index_find(excerpter->index, KEY_NAME, name->text, name->length);
    Strings spaces = {0};
    bool has_searched = false;
    EACH(match, matches) {
        const Declaration *declaration = &excerpter->index->declarations[match->place];
        if (declaration->flags == (IS_MACRO | IS_PRECOMPILED) && !view->is_preprocessed &&
            !excerpter->named[match->place]) {
            excerpter->named[match->place] = true; // its body may name what the core lacks
            PUSH(excerpter->arena, &excerpter->unread, match->place);
        }
        if ((declaration->flags & IS_PRECOMPILED) || excerpter->taken[match->place] ||
            !(view->groups & 1U << declaration->group))
            continue;
        if (declaration->flags & IS_MACRO) {
            if (!view->is_preprocessed) take(excerpter, match->place, name);
            continue;
        }
        // A function may be defined after its use.
        bool may_follow = (declaration->flags & IS_FUNCTION) && !(declaration->flags & (IS_FOREIGN | NEEDS_FULL));
        if ((match->place >= view->before && !may_follow) ||
            ((declaration->flags & IS_FUNCTION) && !may_name_function(name, first) &&
             !may_pass_function(excerpter, declaration, name, first)))
            continue;
        if (!has_searched) spaces = searched_spaces(excerpter, view, name, first);
        has_searched = true;
        const char *scope = string_of(excerpter, declaration->scope);
        if (is_among(scope, spaces) && !is_out_of_sight(excerpter, view, scope, start_of_qualifiers(name, first)))
            take(excerpter, match->place, name);
    }
}

static void note_own_namespaces(Excerpter *excerpter, const Token *begin, const Token *end) {
    excerpter->enters_torch |= find_word(begin, end, ROOTS) != NULL;
    for (const Token *name = begin; name < end && is(end, "{"); name++) {
        const char *text = token_string(excerpter->arena, name);
        if (name->kind == TOKEN_NAME && !strings_contain(excerpter->own_namespaces, text))
            ADD(excerpter->arena, &excerpter->own_namespaces, text);
    }
}

// Namespaces that the tokens open or use count for all of them.
static void note_namespaces(Excerpter *excerpter, Viewpoint *view, Tokens tokens) {
    EACH(token, tokens) {
        if (!is(token, "namespace")) continue;
        const Token *end = token + 1;
        while (end->kind == TOKEN_NAME || is_any(end, ":: =")) end++;
        if (!view->is_preprocessed) note_own_namespaces(excerpter, token + 1, end);
        if (end > token + 3 && is(token + 2, "=")) {
            table_put(excerpter->arena, &excerpter->aliases, token[1].text, token[1].length,
                      token_string(excerpter->arena, end - 1));
            continue;
        }
        for (const Token *name = is(end, ";") ? end - 1 : token + 1; name < end; name++)
            if (name->kind == TOKEN_NAME) add_seen(excerpter, &view->open, token_string(excerpter->arena, name));
        take_all(excerpter, KEY_MEMBER, end[-1].text, end[-1].length, end - 1);
    }
}

static void read_declaration(Excerpter *excerpter, size_t place) {
    Arena *arena = excerpter->arena;
    const Declaration *declaration = &excerpter->index->declarations[place];
    Bytes text = string_bytes(string_of(excerpter, declaration->text));
    if ((excerpter->bytes += text.size) > MAX_EXCERPT_BYTES)
        object(excerpter, "it needs too much of PyTorch's headers");
    Tokens tokens = tokenize(arena, text, "");
    Viewpoint view = excerpter->source;
    if (!(declaration->flags & IS_MACRO)) {
        view = (Viewpoint){.before = place, .groups = ~0U, .is_preprocessed = true};
        Strings enclosing = strings_split(arena, string_of(excerpter, declaration->scope), ':');
        ADD(arena, &view.open, "");
        EACH(space, enclosing) add_seen(excerpter, &view.open, *space);
        note_namespaces(excerpter, &view, tokens);
    }
    EACH(token, tokens) {
        if (token->kind == TOKEN_NAME) take_named(excerpter, &view, token, tokens.items);
    }
    Matches attached = index_find(excerpter->index, KEY_ATTACHED, &place, sizeof place);
    EACH(match, attached) {
        if (excerpter->named[match->place] || !(excerpter->index->declarations[match->place].flags & WAITS_FOR_NAME))
            take(excerpter, match->place, tokens.items);
    }
}

static void read_taken(Excerpter *excerpter) {
    while (excerpter->unread.count && !excerpter->reason.why)
        read_declaration(excerpter, excerpter->unread.items[--excerpter->unread.count]);
}

// Macros come last, as the declarations are already preprocessed.
static Excerpt write_taken(const Excerpter *excerpter) {
    Arena *arena = excerpter->arena;
    Text includes = text_new(arena), code = text_new(arena), macros = text_new(arena);
    Strings headers = {0};
    for (size_t place = 0; place < excerpter->index->header->declaration_count; place++) {
        if (!excerpter->taken[place]) continue;
        const Declaration *declaration = &excerpter->index->declarations[place];
        const char *text = string_of(excerpter, declaration->text);
        if (declaration->flags & IS_FOREIGN) {
            if (!strings_contain(headers, text)) text_format(&includes, "#include <%s>\n", text);
            ADD(arena, &headers, text);
        } else if (declaration->flags & IS_MACRO) {
            text_format(&macros, "#undef %s\n%s\n", defined_name(arena, &(Token){.text = text}), text);
        } else {
            text_format(&code, "%s\n%s\n", string_of(excerpter, declaration->opening), text);
            for (int i = 0; i < declaration->closers; i++) text_add(&code, "}");
            text_add(&code, "\n");
        }
    }
    return (Excerpt){arena_format(arena, "%s%s%s", includes.data, code.data, macros.data), excerpter->reason};
}

static Excerpter start(Arena *arena, const HeaderIndex *index, unsigned groups) {
    Excerpter excerpter = {.arena = arena,
                           .index = index,
                           .taken = NEW_ARRAY(arena, bool, index->header->declaration_count),
                           .named = NEW_ARRAY(arena, bool, index->header->declaration_count),
                           .source = {.before = SIZE_MAX, .groups = groups}};
    ADD(arena, &excerpter.source.open, "");
    return excerpter;
}

static void read_source(Excerpter *excerpter, Tokens source) {
    note_namespaces(excerpter, &excerpter->source, source);
    EACH(token, source) {
        if (token->kind != TOKEN_NAME || excerpter->reason.why) continue;
        excerpter->cause = token;
        take_named(excerpter, &excerpter->source, token, source.items);
        read_taken(excerpter);
    }
}

Excerpt take_excerpt(Arena *arena, const HeaderIndex *index, Tokens source, unsigned groups) {
    Excerpter excerpter = start(arena, index, groups);
    read_source(&excerpter, source);
    return write_taken(&excerpter);
}

// at::ScalarType::Float is not c10::aten::Float. The three outer namespaces see each other's names.
static bool fits_qualifier(Arena *arena, const char *scope, const Token *qualifier) {
    if (is_any(qualifier, "at c10 torch")) return one_of(scope, "at:: c10:: torch:: torch::headeronly::");
    return ends_with(scope, arena_format(arena, "::%s::", token_string(arena, qualifier)));
}

// at::cuda::getCurrentCUDAStream, or a macro: any other name may be a local's.
Reason find_unincluded_name(Arena *arena, const HeaderIndex *index, Tokens source, Installed *installed) {
    Table seen = {0};
    EACH(token, source) {
        if (token->kind != TOKEN_NAME || has_name(&seen, token)) continue;
        const Token *first = token;
        while (first - source.items >= 2 && is(first - 1, "::")) first -= 2;
        bool is_qualified = first != token && is_any(first, "at c10 torch") && !is(token + 1, "::");
        if (!is_qualified && !starts_with_any(token->text, "AT_ C10_ TORCH_ CUDA_KERNEL_")) continue;
        add_names(arena, &seen, token, token + 1);
        Matches matches = index_find(index, KEY_NAME, token->text, token->length);
        const char *header = NULL;
        bool is_included = false;
        EACH(match, matches) {
            const Declaration *declaration = &index->declarations[match->place];
            const char *file = index->strings + declaration->file, *scope = index->strings + declaration->scope;
            is_included |= *file && includes_reach(installed, file);
            if (*file && !header && (!is_qualified || fits_qualifier(arena, scope, token - 2))) header = file;
        }
        if (header && !is_included)
            return because_of(token, arena_format(arena, "%s is declared in <%s>, which this file does not include",
                                                  token_string(arena, token), header));
    }
    return (Reason){0};
}

Excerpt take_into_core(Arena *arena, HeaderIndex *index, Tokens source) {
    Excerpter excerpter = start(arena, index, ~0U);
    size_t count = index->header->declaration_count;
    for (size_t place = 0; place < count; place++)
        if (index->declarations[place].flags & IS_UNCONDITIONAL) take(&excerpter, place, &(Token){.text = ""});
    read_taken(&excerpter);
    read_source(&excerpter, source);
    Excerpt excerpt = write_taken(&excerpter);
    for (size_t place = 0; place < count; place++)
        if (excerpter.taken[place]) index->declarations[place].flags |= IS_PRECOMPILED;
    return excerpt;
}
