// The text is read in stretches that end between top-level declarations, so that its tokens are never all held at once.
#include "daemon/compile/headers/indexer.h"

#include <stdlib.h>

#include "cache/inputs.h"
#include "daemon/compile/headers/excerpt.h"
#include "daemon/compile/headers/index_builder.h"

static const char TORCH_FOLDERS[] = "torch/ ATen/ c10/ caffe2/ THC/ pybind11/ fmt/";
static const char GROUP_PRAGMA[] = "#pragma kjit group ";

typedef struct {
    const HeaderFile *file; // NULL in a first test that stands for those of several files
    uint32_t line;
} Place;

typedef struct {
    IndexBuilder builder;
    const char *torch_dir;
    Strings search_dirs;
    LIST(Place) open_files; // each but the last with the line of its latest #include
    uint32_t line;
    HeaderGroup group;
    Table first_tests; // a Place for each name, in the files that have been opened
    Table macros;      // a defined macro's place, plus one
    Arena scratch;
    Tokens stretch;
    int depth;
    bool is_thin, has_torch_code, has_core_code;
    Reason reason;
} Indexer;

static const HeaderFile *current_file(const Indexer *indexer) {
    return indexer->open_files.items[indexer->open_files.count - 1].file;
}

static bool is_unqualified_call(const Token *name, const Token *first) {
    if (name == first || !is_any(name + 1, "( <") || is_any(name - 1, ". -> :: ~")) return false;
    if (name[-1].kind == TOKEN_NAME && !is_any(name - 1, "return else throw do requires not and or")) return false;
    const Token *opening = is(name + 1, "<") ? closing_angle(name + 1) : name;
    if (!opening++ || !is(opening, "(") || is(opening + 1, ")")) return false;
    const Token *closing = closing_bracket(opening);
    return closing->kind && !is_any(closing + 1, "{ const noexcept"); // else it is being declared
}

// A template ends at the ";" or "}" of its own depth, unless that closes a member's initialiser.
static void add_core_words(IndexBuilder *builder, Tokens code) {
    int depth = 0, template_depth = -1;
    EACH(token, code) {
        depth += token->kind == TOKEN_PUNCTUATOR ? is_opening(token) - is_closing(token) : 0;
        if (depth == template_depth && (is(token, ";") || (is(token, "}") && !is_any(token + 1, ", { > )"))))
            template_depth = -1;
        if (token->kind != TOKEN_NAME) continue;
        if (template_depth < 0 && is(token, "template") && is(token + 1, "<")) template_depth = depth;
        add_word(builder, KEY_CORE_WORD, token);
        if (template_depth >= 0 && is_unqualified_call(token, code.items)) add_word(builder, KEY_CALLED, token);
    }
}

static void end_stretch(Indexer *indexer) {
    if (!indexer->stretch.count || indexer->depth ||
        !is_any(&indexer->stretch.items[indexer->stretch.count - 1], "; }"))
        return;
    if (indexer->has_core_code) add_core_words(&indexer->builder, indexer->stretch);
    Items items;
    Reason reason = outline(&indexer->scratch, indexer->stretch, &items);
    if (!reason.why)
        file_items(&indexer->builder, &indexer->scratch, items);
    else if (indexer->has_torch_code && !indexer->reason.why) // a foreign name that is missed only fails to compile
        indexer->reason = reason;
    arena_free(&indexer->scratch);
    indexer->scratch = (Arena){0};
    indexer->stretch = (Tokens){0};
    indexer->has_torch_code = indexer->has_core_code = false;
}

static void add_test(Indexer *indexer, const Token *name, Place place) {
    Arena *arena = indexer->builder.arena;
    add_word(&indexer->builder, KEY_CONDITION, name);
    Place *first = table_find(&indexer->first_tests, name->text, name->length);
    if (first && first->file != place.file) first->file = NULL;
    if (first) return;
    *(first = NEW(arena, Place)) = place;
    table_put(arena, &indexer->first_tests, token_string(arena, name), name->length, first);
}

// Whether the preprocessor may have come to a test of the name by now.
static bool was_tested(const Indexer *indexer, const char *name) {
    const Place *first = table_get(&indexer->first_tests, name);
    for (size_t i = 0; first && i + 1 < indexer->open_files.count; i++)
        if (indexer->open_files.items[i].file == first->file) return first->line <= indexer->open_files.items[i].line;
    return first;
}

// The conditions are gone from the preprocessed text.
static void add_conditions(Indexer *indexer, const HeaderFile *file) {
    Arena arena = {0};
    Bytes text = {0};
    const char *path = file->path;
    arena_read_file(&arena, path, MAX_INPUT_BYTES, &text);
    const char *counted = text.data;
    Place place = {file, 1};
    for (const char *at = text.data; at && (at = strchr(at, '#')); at++) {
        const char *word = at + 1 + strspn(at + 1, " \t");
        if (!starts_with(word, "if") && !starts_with(word, "elif")) continue;
        Lexer lexer = lexer_start(&arena, (Bytes){(char *)word, text.size - (size_t)(word - text.data)}, path);
        lexer_next(&lexer);
        for (; counted < at; counted++) place.line += *counted == '\n';
        for (Token token; !((token = lexer_next(&lexer)).flags & STARTS_LINE);)
            if (token.kind == TOKEN_NAME) add_test(indexer, &token, place);
    }
    arena_free(&arena);
}

static const char *include_name(const Indexer *indexer, const char *path) {
    const char *shortest = path;
    EACH(folder, indexer->search_dirs) {
        const char *name = path_below(path, *folder);
        if (name > shortest) shortest = name;
    }
    return shortest;
}

static bool is_replaced_by_thin_layer(const Indexer *indexer, const char *name) {
    if (!indexer->is_thin) return starts_with(name, "pybind11/");
    return indexer->group == GROUP_PYTHON || starts_with(name, "pybind11/") ||
           starts_with(name, "torch/custom_class") || equal(name, "torch/library.h");
}

static const HeaderFile *file_named(Indexer *indexer, const char *path) {
    IndexBuilder *builder = &indexer->builder;
    HeaderFile *file = table_get(&builder->files, path);
    if (file) return file;
    file = NEW(builder->arena, HeaderFile);
    *file = (HeaderFile){.path = arena_format(builder->arena, "%s", path), .group = (uint8_t)indexer->group};
    table_put(builder->arena, &builder->files, file->path, strlen(path), file);
    const char *tidy = absolute_path(builder->arena, "/", path), *own_name = path_below(tidy, indexer->torch_dir);
    if (own_name && !starts_with_any(own_name, TORCH_FOLDERS)) own_name = NULL; // conda has one folder for all packages
    const char *name = include_name(indexer, tidy);
    const HeaderFile *parent = indexer->open_files.count ? current_file(indexer) : NULL;
    if (own_name) {
        file->flags = is_replaced_by_thin_layer(indexer, own_name) ? NEEDS_FULL : 0;
        file->name = intern(builder, name);
        size_t place = add_declaration(builder, (Declaration){.flags = IS_PRECOMPILED, .group = file->group});
        add_key(builder, KEY_FILE, name, strlen(name), place);
    } else if (name != tidy) {
        file->flags = IS_FOREIGN;
        bool stands_alone = equal(name, "x86gprintrin.h"); // has __rdtsc, without the half second of <x86intrin.h>
        file->provider = parent && parent->provider && !stands_alone ? parent->provider : intern(builder, name);
    } else {
        file->flags = IS_FOREIGN | IS_PRECOMPILED; // built in, or ours
    }
    // These add overloads of abs and sqrt, which a source must have only if its own includes bring them.
    if (indexer->group == GROUP_CORE || one_of(name, "math.h stdlib.h")) file->flags |= IS_PRECOMPILED;
    if (name != tidy) add_conditions(indexer, file);
    return file;
}

// Such as: # 12 "path" 1 3
static void obey_line_marker(Indexer *indexer, const char *line) {
    char *rest;
    end_stretch(indexer);
    indexer->open_files.items[indexer->open_files.count - 1].line = indexer->line;
    indexer->line = (uint32_t)strtoul(line + 1, &rest, 10);
    const char *closing = strrchr(rest, '"');
    if (!closing || closing < rest + 2) return;
    Arena *arena = &indexer->scratch;
    const char *path = arena_copy(arena, rest + 2, (size_t)(closing - rest - 2));
    const HeaderFile *file =
        file_named(indexer, replace_all(arena, replace_all(arena, path, "\\\"", "\""), "\\\\", "\\"));
    if (starts_with(closing, "\" 2") && indexer->open_files.count > 1) indexer->open_files.count--;
    if (starts_with(closing, "\" 1"))
        PUSH(indexer->builder.arena, &indexer->open_files, (Place){.file = file});
    else
        indexer->open_files.items[indexer->open_files.count - 1].file = file;
}

static void obey_macro_directive(Indexer *indexer, const char *line) {
    IndexBuilder *builder = &indexer->builder;
    const HeaderFile *file = current_file(indexer);
    const char *name = defined_name(builder->arena, &(Token){.text = line});
    size_t earlier = (size_t)table_get(&indexer->macros, name), place = 0;
    if (earlier) builder->declarations.items[earlier - 1].flags |= IS_PRECOMPILED; // there is nothing to bring in
    if (starts_with(line, "#define")) {
        bool has_text = !(file->flags & (IS_FOREIGN | NEEDS_FULL));
        uint32_t text = has_text ? add_string(builder, line) : file->provider;
        place = 1 + add_declaration(builder, (Declaration){.text = text,
                                                           .file = file->name,
                                                           .flags = file->flags | IS_MACRO,
                                                           .group = file->group});
        add_key(builder, KEY_NAME, name, strlen(name), place - 1);
        if (has_text && !earlier && !was_tested(indexer, name) && !has_word(builder, KEY_WORD, name))
            add_key(builder, KEY_PRESET, line, strlen(line), 0);
    }
    table_put(builder->arena, &indexer->macros, name, strlen(name), (void *)place); // NOLINT(performance-no-int-to-ptr)
}

static void obey_directive(Indexer *indexer, const char *line) {
    if (line[1] == ' ') {
        obey_line_marker(indexer, line);
        return;
    }
    if (starts_with(line, "#define ") || starts_with(line, "#undef ")) {
        obey_macro_directive(indexer, line);
    } else if (starts_with(line, GROUP_PRAGMA)) {
        end_stretch(indexer);
        indexer->group++;
    } else if (starts_with(line, "#pragma omp") || starts_with(line, "#pragma GCC unroll")) {
        PUSH(&indexer->scratch, &indexer->stretch,
             (Token){.text = line,
                     .length = (uint32_t)strlen(line),
                     .file = current_file(indexer)->path,
                     .line = indexer->line,
                     .kind = TOKEN_PRAGMA});
    }
    indexer->line++;
}

static void read_code(Indexer *indexer, Bytes text) {
    const HeaderFile *file = current_file(indexer);
    Lexer lexer = lexer_start(&indexer->scratch, text, file->path);
    lexer.line = indexer->line;
    for (Token token; (token = lexer_next(&lexer)).kind;) {
        PUSH(&indexer->scratch, &indexer->stretch, token);
        if (token.kind == TOKEN_PUNCTUATOR) indexer->depth += (*token.text == '{') - (*token.text == '}');
        indexer->has_core_code |= indexer->group == GROUP_CORE;
        if (file->flags & IS_FOREIGN) continue;
        indexer->has_torch_code |= !(file->flags & NEEDS_FULL);
        if (token.kind == TOKEN_NAME) add_word(&indexer->builder, KEY_WORD, &token);
    }
    indexer->line = lexer.line;
}

static int compare_keys(const void *left, const void *right) {
    const IndexKey *a = left, *b = right;
    return a->hash != b->hash ? (a->hash > b->hash) - (a->hash < b->hash)
                              : (a->place > b->place) - (a->place < b->place);
}

// Sorts the keys, and sets the header's counts.
static HeaderIndex index_so_far(IndexBuilder *builder, IndexHeader *header) {
    qsort(builder->keys.items, builder->keys.count, sizeof(IndexKey), compare_keys);
    header->declaration_count = builder->declarations.count;
    header->key_count = builder->keys.count;
    return (HeaderIndex){.header = header,
                         .declarations = builder->declarations.items,
                         .keys = builder->keys.items,
                         .strings = builder->strings.data};
}

// Returns the text of what it takes.
static const char *grow_core(IndexBuilder *builder, IndexHeader header, Tokens source, Reason *reason) {
    HeaderIndex index = index_so_far(builder, &header);
    Excerpt taken = take_into_core(builder->arena, &index, source);
    if (!reason->why) *reason = taken.reason;
    add_core_words(builder, tokenize(builder->arena, string_bytes(taken.text), ""));
    return taken.text;
}

static Bytes assemble(IndexBuilder *builder, IndexHeader header) {
    HeaderIndex index = index_so_far(builder, &header);
    Text block = text_new(builder->arena);
    text_add_bytes(&block, (const char *)&header, sizeof header);
    text_add_bytes(&block, (const char *)index.keys, header.key_count * sizeof(IndexKey));
    text_add_bytes(&block, (const char *)index.declarations, header.declaration_count * sizeof(Declaration));
    text_add_bytes(&block, builder->strings.data, builder->strings.size);
    return text_bytes(&block);
}

Reason index_headers(Arena *arena, Bytes text, const char *torch_dir, Strings search_dirs, bool is_thin, Bytes *block) {
    Indexer indexer = {.builder = {.arena = arena, .strings = text_new(arena), .empty_namespaces = text_new(arena)},
                       .torch_dir = torch_dir,
                       .search_dirs = search_dirs,
                       .is_thin = is_thin};
    intern(&indexer.builder, "");
    add_declaration(&indexer.builder, (Declaration){.flags = IS_PRECOMPILED}); // the place of keys that need none
    PUSH(arena, &indexer.open_files, (Place){.file = file_named(&indexer, "<built-in>")});
    const char *copy = arena_copy(arena, text.data, text.size), *end = copy + text.size;
    for (char *at = (char *)copy, *stop; at < end; at = stop + 1) {
        stop = *at == '#' ? memchr(at, '\n', (size_t)(end - at)) : memmem(at, (size_t)(end - at), "\n#", 2);
        if (!stop) stop = (char *)end;
        if (*at == '#') {
            *stop = '\0';
            obey_directive(&indexer, at);
        } else {
            read_code(&indexer, (Bytes){at, (size_t)(stop - at) + (stop < end)});
        }
    }
    end_stretch(&indexer);
    arena_free(&indexer.scratch);
    IndexBuilder *builder = &indexer.builder;
    IndexHeader header = {.is_thin = is_thin};
    const char *core = grow_core(builder, header, (Tokens){0}, &indexer.reason);
    header.core_text = add_string(builder, arena_format(arena, "%s%s", builder->empty_namespaces.data, core));
    *block = assemble(builder, header);
    return indexer.reason;
}

Reason add_layer_to_index(Arena *arena, const char *names, Bytes *block) {
    HeaderIndex base = index_view(*block);
    IndexHeader header = *base.header;
    IndexBuilder builder = {.arena = arena, .strings = text_new(arena)};
    for (size_t i = 0; i < header.key_count; i++) PUSH(arena, &builder.keys, base.keys[i]);
    for (size_t i = 0; i < header.declaration_count; i++) add_declaration(&builder, base.declarations[i]);
    text_add_bytes(&builder.strings, base.strings, (size_t)(block->data + block->size - base.strings));
    Reason reason = {0};
    const char *layer = grow_core(&builder, header, tokenize(arena, string_bytes(names), ""), &reason);
    header.layer_text = add_string(&builder, layer);
    *block = assemble(&builder, header);
    return reason;
}
