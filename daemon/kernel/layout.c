// Tokens only suggest names: all that might be a member of any class that the type leads to. The compiler says which
// of them are members, so inheritance, templates and anonymous unions need no reading here.
#include "daemon/kernel/layout.h"

#include <stdlib.h>

#include "daemon/device/classes.h"
#include "daemon/kernel/description.h"
#include "daemon/kernel/probing.h"
#include "daemon/support/table.h"
#include "daemon/toolchain/target.h"

enum { MOST_NAMES = 1024 };
static const char PROBE[] = "kjit_member<";
static const char KEYWORDS[] =
    "public private protected virtual const constexpr volatile override final noexcept default delete true false "
    "nullptr "
    "this operator struct class union enum typename void bool char short int long signed unsigned float double auto "
    "try "
    "wchar_t char8_t char16_t char32_t __int128 mutable static inline extern __restrict__ __restrict requires";

typedef struct {
    Arena *arena;
    Table mentioned, tried;
    Strings names;
} Search;

static void suggest(Search *search, const char *name) {
    if (table_get(&search->tried, name) || search->names.count == MOST_NAMES) return;
    table_add(search->arena, &search->tried, name);
    ADD(search->arena, &search->names, name);
}

static void mention(Search *search, const Token *name) {
    if (name->kind == TOKEN_NAME) table_put(search->arena, &search->mentioned, name->text, name->length, name);
}

// Functions' bodies are passed over, and nested classes have a turn of their own.
static void read_members(Search *search, const ClassBody *body) {
    for (const Token *at = body->keyword; at < body->opening; at++) mention(search, at);
    for (const Token *at = body->opening + 1; at < body->closing;
         at = is_opening(at) ? closing_bracket(at) + 1 : at + 1) {
        mention(search, at);
        if (at->kind == TOKEN_NAME && is_any(skip_attribute(at + 1), "; , [ = { :") && !is_any(at, KEYWORDS))
            suggest(search, token_string(search->arena, at));
    }
}

static bool is_mentioned(const Search *search, const Item *item) {
    TokenRefs names = item->marks & (MARK_CLASS | MARK_ALIAS) ? declared_names(search->arena, item) : (TokenRefs){0};
    EACH(name, names) {
        if (table_find(&search->mentioned, (*name)->text, (*name)->length)) return true;
    }
    return false;
}

// A type is declared before what uses it, so one pass from the end reaches bases and aliases.
static Strings possible_members(Arena *arena, Items outline, const char *type) {
    Search search = {arena};
    Tokens words = tokenize(arena, string_bytes(type), "");
    EACH(word, words) mention(&search, word);
    for (size_t i = outline.count; i--;) {
        const Item *item = &outline.items[i];
        if (item->kind != ITEM_OTHER || !is_mentioned(&search, item)) continue;
        ClassBodies bodies = class_bodies(arena, item->begin, item->end);
        EACH(body, bodies) read_members(&search, body);
        for (const Token *at = item->begin; !bodies.count && at < item->end; at++) mention(&search, at);
    }
    Strings of_libraries = strings_split(arena, "x y z w first second", ' '); // dim3, vectors as bases, pairs
    EACH(name, of_libraries) suggest(&search, *name);
    return search.names;
}

Strings add_member_probes(Task *task, KernelSource *source, const char *type) {
    Arena *arena = task->arena;
    long architecture = starts_with(source->target, "sm_") ? number_of_target(source->target) : 75;
    Preview preview = preview_source(
        task, source, arena_format(arena, "#define __CUDACC__ 1\n#define __CUDA_ARCH__ %ld0\n", architecture));
    Strings names = possible_members(arena, preview.items, type);
    Text text = text_new(arena);
    text_format(&text,
                "%s\n\n#include <kjit/members.h>\nusing kjit_laid_out = %s;\n"
                "template <int kjit_number, class kjit_found> __global__ void kjit_member() {}\n",
                source->text.data, type);
    source->kernels = (Strings){0};
    for (size_t i = 0; i < names.count; i++) {
        text_format(&text, "#ifndef %s\nKJIT_MEMBER(%zu, %s)\n#endif\n", names.items[i], i, names.items[i]);
        ADD(arena, &source->kernels,
            arena_format(arena, "%s%zu, decltype(kjit::find((kjit_laid_out *)0, kjit::Index<%zu>(), kjit::Rank<3>()))>",
                         PROBE, i, i));
    }
    source->text = text_bytes(&text);
    return names;
}

// From "kjit::Member<OFFSET, COUNT, kjit::Signature<kjit::Parameter<...>>>".
static json_t *describe_member(Arena *arena, const char *name, const char *found) {
    Strings facts = template_arguments(arena, found);
    Strings element = facts.count == 3 ? template_arguments(arena, facts.items[2]) : (Strings){0};
    if (!element.count) return json_pack("{s:s,s:b}", "name", name, "unaddressable", true);
    json_t *member = describe_type(arena, element.items[0], name);
    json_object_set_new(member, "offset", json_integer(strtol(facts.items[0], NULL, 10)));
    json_object_set_new(member, "count", json_integer(strtol(facts.items[1], NULL, 10)));
    return member;
}

void describe_members(Arena *arena, const char *type, Strings names, json_t *meta) {
    const json_t *kernels = json_object_get(meta, "kernels");
    const char **found = NEW_ARRAY(arena, const char *, names.count);
    for (size_t i = 0; i < json_array_size(kernels); i++) {
        const char *name = get_string_or(json_array_get(kernels, i), "name", "");
        Strings parts = starts_with(name, PROBE) ? template_arguments(arena, name) : (Strings){0};
        size_t index = parts.count == 2 ? strtoul(parts.items[0], NULL, 10) : names.count;
        if (index < names.count && !equal(parts.items[1], "kjit::Absent")) found[index] = parts.items[1];
    }
    json_t *members = json_array();
    for (size_t i = 0; i < names.count; i++)
        if (found[i]) json_array_append_new(members, describe_member(arena, names.items[i], found[i]));
    json_t *layouts = json_pack("{s:O}", type, members);
    add_vector_layouts(members, layouts);
    json_object_set_new(meta, "layouts", layouts);
    json_decref(members);
}
