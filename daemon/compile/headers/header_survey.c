// A survey is stored as a SurveyHead, the hashes, the macros, and then strings.
#include "daemon/compile/headers/header_survey.h"

#include <stdlib.h>

#include "build_id.h"
#include "cache/inputs.h"
#include "daemon/compile/spec/commands.h"
#include "daemon/compile/spec/host_flags.h"
#include "daemon/compile/spec/installed_dirs.h"
#include "daemon/support/table.h"

enum { USE_INCLUDES = 16 }; // beside the MacroUse ones
enum { MAX_NAMING_DEPTH = 16, MAX_SPELLINGS = 1000 };

typedef struct {
    uint64_t count, macro_count;
    uint64_t names, naming_words, unfollowed; // places among the strings
} SurveyHead;

typedef struct {
    const char *folder, *operand;
} ComputedInclude;

typedef struct {
    Task *task;
    const Project *project;
    const HostFlags *flags;
    const char *header;
    Product *product;
    Strings search_dirs, installed_dirs, unread;
    Table files, names;
    LIST(uint64_t) hashes;
    Text listed;
    Table definitions; // the Strings of each macro
    LIST(ComputedInclude) computed;
    Strings naming_words;
    const char *unfollowed;
} Surveyor;

static uint64_t hash_of(unsigned use, const char *name, size_t length) { return XXH3_64bits(name, length) + use; }

static void add_use(Surveyor *surveyor, unsigned use, const char *name, size_t length) {
    PUSH(surveyor->task->arena, &surveyor->hashes, hash_of(use, name, length));
}

static bool add_file(Surveyor *surveyor, const char *folder, const char *name) {
    Arena *arena = surveyor->task->arena;
    char path[PATH_MAX];
    if (!format_path(path, "%s/%s", *name == '/' ? "" : folder, name + (*name == '/')) || !is_file(path)) return false;
    const char *kept = strstr(name, "..") ? real_path(arena, path) : arena_format(arena, "%s", path);
    if (!kept || table_get(&surveyor->files, kept)) return true;
    table_add(arena, &surveyor->files, kept);
    ADD(arena, &surveyor->unread, kept);
    EACH(top, surveyor->search_dirs) {
        const char *below = path_below(kept, *top);
        if (below) add_use(surveyor, USE_INCLUDES, below, strlen(below));
    }
    return true;
}

// Every folder that has the name is read, as #include_next may reach any of them.
static void add_header(Surveyor *surveyor, const char *name) {
    if (table_get(&surveyor->names, name)) return;
    name = arena_format(surveyor->task->arena, "%s", name);
    table_add(surveyor->task->arena, &surveyor->names, name);
    bool exists = false;
    EACH(folder, surveyor->search_dirs) exists |= add_file(surveyor, *folder, name);
    if (exists && *name != '/') text_format(&surveyor->listed, "%s\n", name);
}

// The operand starts with < or ".
static void add_included(Surveyor *surveyor, Arena *arena, const char *folder, const char *operand) {
    const char *name = arena_copy(arena, operand + 1, strcspn(operand + 1, ">\"\n"));
    if (*operand == '<' || !add_file(surveyor, folder, name)) add_header(surveyor, name);
}

static Tokens rest_of_line(Lexer *lexer) {
    Tokens line = {.items = NEW(lexer->arena, Token)};
    for (Token token; !((token = lexer_next(lexer)).flags & STARTS_LINE);) PUSH(lexer->arena, &line, token);
    return line;
}

static void read_include(Surveyor *surveyor, Lexer *lexer) {
    Arena *arena = surveyor->task->arena;
    const char *operand = lexer->at + strspn(lexer->at, " \t");
    if (*operand == '<' || *operand == '"') {
        add_included(surveyor, lexer->arena, folder_of(lexer->arena, lexer->file), operand);
        return;
    }
    Tokens line = rest_of_line(lexer);
    PUSH(arena, &surveyor->computed,
         (ComputedInclude){folder_of(arena, lexer->file), spell(arena, line.items, line.items + line.count)});
}

// ", ##__VA_ARGS__" only drops a comma.
static void read_definition(Surveyor *surveyor, Lexer *lexer) {
    Arena *arena = surveyor->task->arena;
    Tokens line = rest_of_line(lexer);
    const Token *name = line.items;
    if (!line.count) return;
    add_use(surveyor, USE_DEFINES, name->text, name->length);
    bool quotes = false;
    for (const Token *token = name + 1; token->kind; token++)
        quotes |= is(token, "#") || (is(token, "##") && !is(token - 1, ","));
    if (quotes) add_use(surveyor, USE_QUOTES_ARGUMENTS, name->text, name->length);

    const char *text = spell(arena, name, name + line.count);
    Strings *known = table_find(&surveyor->definitions, name->text, name->length);
    if (!known) table_put(arena, &surveyor->definitions, text, name->length, known = NEW(arena, Strings));
    if (!strings_contain(*known, text)) ADD(arena, known, text);
}

static void read_directive(Surveyor *surveyor, Lexer *lexer) {
    Token word = lexer_next(lexer);
    if (is_any(&word, "include include_next")) read_include(surveyor, lexer);
    if (is(&word, "define")) read_definition(surveyor, lexer);
    unsigned use = is(&word, "undef") ? USE_UNDEFINES : is_any(&word, "if ifdef ifndef elif") ? USE_TESTS : 0;
    for (Token token; use && !((token = lexer_next(lexer)).flags & STARTS_LINE);)
        if (token.kind == TOKEN_NAME) add_use(surveyor, use, token.text, token.length);
}

static void read_header(Surveyor *surveyor, const char *path) {
    Arena arena = {0};
    Bytes text = {0};
    bool is_read = arena_read_file(&arena, path, MAX_INPUT_BYTES, &text);
    if (!counts_through_identity(path, surveyor->installed_dirs))
        surveyor->product->is_transient |= !is_read || !inputs_add_file(surveyor->product->inputs, path, text);
    for (const char *at = text.data; at && (at = strchr(at, '#')); at++) {
        const char *before = at;
        while (before > text.data && (before[-1] == ' ' || before[-1] == '\t')) before--;
        if (before > text.data && before[-1] != '\n') continue;
        Lexer lexer = lexer_start(&arena, (Bytes){(char *)at + 1, text.size - (size_t)(at + 1 - text.data)}, path);
        read_directive(surveyor, &lexer);
    }
    arena_free(&arena);
}

// The body of a macro with one parameter, for that argument. `rest` follows its name. NULL for any other macro.
static const char *substituted(Arena *arena, const char *rest, const char *argument) {
    Tokens tokens = tokenize(arena, string_bytes(rest), "");
    const Token *parameter = tokens.items + 1;
    if (*rest != '(' || tokens.count < 3 || parameter->kind != TOKEN_NAME || !is(parameter + 1, ")")) return NULL;
    Text body = text_new(arena);
    for (const Token *token = parameter + 2; token->kind; token++) {
        if (is(token, "#")) return NULL;
        text_format(&body, " %s", same_text(token, parameter) ? argument : token_string(arena, token));
    }
    return body.data;
}

// Adds what the text may expand to, with each macro defined in any of the ways that the survey has seen, or not at all.
// False if that takes pasting, quoting or several arguments, or has no end.
static bool add_spellings(Surveyor *surveyor, const char *text, int depth, Strings *out) {
    Arena *arena = surveyor->task->arena;
    Tokens tokens = tokenize(arena, string_bytes(text), "");
    Strings starts = {0};
    ADD(arena, &starts, "");
    EACH(token, tokens) {
        const char *word = token_string(arena, token);
        Strings values = {0}, longer = {0};
        ADD(arena, &values, word);
        if (is(token, "##") || depth > MAX_NAMING_DEPTH) return false;
        if (token->kind == TOKEN_NAME && !strings_contain(surveyor->naming_words, word))
            ADD(arena, &surveyor->naming_words, word);
        const Strings *known = table_get(&surveyor->definitions, word);
        const Token *closing = known && is(token + 1, "(") ? closing_bracket(token + 1) : NULL;
        if (closing && !closing->kind) return false;
        for (size_t i = 0; known && i < known->count; i++) {
            const char *body = known->items[i] + token->length;
            if (closing) body = substituted(arena, body, spell(arena, token + 2, closing));
            if (!body || (!closing && *body == '(') || !add_spellings(surveyor, body, depth + 1, &values)) return false;
        }
        if (closing) token += closing - token;
        if (starts.count * values.count > MAX_SPELLINGS) return false;
        EACH(start, starts)
            EACH(value, values) ADD(arena, &longer, arena_format(arena, "%s%s", *start, *value));
        starts = longer;
    }
    strings_extend(arena, out, starts);
    return true;
}

// Thrust has "#define HEADER <SYSTEM_ROOT/detail/sort.h>" and then "#include HEADER", or, in later
// versions, "#include HEADER(sort.h)".
static void follow_computed_includes(Surveyor *surveyor) {
    Arena *arena = surveyor->task->arena;
    EACH(include, surveyor->computed) {
        Strings spellings = {0};
        if (!add_spellings(surveyor, include->operand, 0, &spellings)) surveyor->unfollowed = include->operand;
        EACH(spelling, spellings) {
            if (**spelling == '<' || **spelling == '"') add_included(surveyor, arena, include->folder, *spelling);
        }
    }
}

// A SurveyedMacro starts with its hash.
static int compare_hashes(const void *left, const void *right) {
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

static uint64_t add_string(Text *strings, const char *string) {
    size_t place = strings->size;
    text_add_bytes(strings, string, strlen(string) + 1);
    return place;
}

static Bytes assemble(const Surveyor *surveyor) {
    Arena *arena = surveyor->task->arena;
    uint64_t *hashes = surveyor->hashes.items;
    size_t count = 0;
    if (hashes) qsort(hashes, surveyor->hashes.count, sizeof *hashes, compare_hashes);
    EACH(hash, surveyor->hashes) {
        if (!count || hashes[count - 1] != *hash) hashes[count++] = *hash;
    }
    Text strings = text_new(arena), block = text_new(arena);
    LIST(SurveyedMacro) macros = {0};
    for (size_t i = 0; i < surveyor->definitions.capacity; i++) {
        const TableSlot *slot = &surveyor->definitions.slots[i];
        if (!slot->value) continue;
        const char *lines = strings_join(arena, *(const Strings *)slot->value, "\n");
        PUSH(arena, &macros,
             (SurveyedMacro){hash_of(USE_DEFINES, slot->key, slot->length), add_string(&strings, lines)});
    }
    if (macros.count) qsort(macros.items, macros.count, sizeof(SurveyedMacro), compare_hashes);
    SurveyHead head = {.count = count, .macro_count = macros.count};
    head.names = add_string(&strings, surveyor->listed.data);
    head.naming_words = add_string(&strings, strings_join(arena, surveyor->naming_words, "\n"));
    head.unfollowed = add_string(&strings, surveyor->unfollowed ? surveyor->unfollowed : "");
    text_add_bytes(&block, (const char *)&head, sizeof head);
    if (count) text_add_bytes(&block, (const char *)hashes, count * sizeof *hashes);
    if (macros.count) text_add_bytes(&block, (const char *)macros.items, macros.count * sizeof(SurveyedMacro));
    text_add_bytes(&block, strings.data, strings.size);
    return text_bytes(&block);
}

static bool make_survey(Task *task, void *context, Product *product) {
    Surveyor *surveyor = context;
    surveyor->product = product;
    surveyor->search_dirs = installed_search_dirs(task, surveyor->project, surveyor->flags);
    surveyor->installed_dirs = logged_source(task, surveyor->project, NULL).installed_dirs;
    surveyor->listed = text_new(task->arena);
    add_header(surveyor, surveyor->header);
    product->is_provisional = !surveyor->unread.count; // it may be installed later
    while (surveyor->unread.count) {
        read_header(surveyor, surveyor->unread.items[--surveyor->unread.count]);
        if (!surveyor->unread.count) follow_computed_includes(surveyor);
    }
    product->payload = assemble(surveyor);
    return true;
}

Strings installed_search_dirs(Task *task, const Project *project, const HostFlags *flags) {
    Strings folders = system_include_dirs(task, project, false);
    EACH(folder, flags->compiler.search_dirs) {
        if (!strings_contain(flags->include_dirs, *folder) && !strings_contain(flags->late_dirs, *folder))
            ADD(task->arena, &folders, *folder);
    }
    return folders;
}

bool survey_header(Task *task, const Project *project, const HostFlags *flags, const char *header, Product *product,
                   HeaderSurvey *out) {
    Surveyor surveyor = {.task = task, .project = project, .flags = flags, .header = header};
    KeyBuilder key;
    key_start(&key, "header survey " KJIT_HEADERS_RECIPE_ID);
    key_add_headers(&key, project, &flags->compiler, (Strings){0});
    key_add(&key, header);
    Step step = {.key = key_finish(&key), .kind = "macros", .name = header, .make = make_survey, .context = &surveyor};
    const CacheEntry *entry = step_run(task, &step);
    Bytes block;
    if (!entry || !map_entry(task, entry, &block)) return false;
    if (product) inherit_inputs(task->arena, product, json_object_get(entry->meta, "inputs"), (Strings){0});
    const SurveyHead *head = (const SurveyHead *)block.data;
    const uint64_t *hashes = (const uint64_t *)(head + 1);
    const SurveyedMacro *macros = (const SurveyedMacro *)(hashes + head->count);
    const char *strings = (const char *)(macros + head->macro_count);
    *out = (HeaderSurvey){.hashes = hashes,
                          .count = head->count,
                          .macros = macros,
                          .macro_count = head->macro_count,
                          .strings = strings,
                          .names = strings + head->names,
                          .naming_words = strings + head->naming_words,
                          .unfollowed = strings + head->unfollowed};
    return true;
}

static bool has_use(const HeaderSurvey *survey, unsigned use, const char *name, size_t length) {
    uint64_t hash = hash_of(use, name, length);
    return survey->count && bsearch(&hash, survey->hashes, survey->count, sizeof hash, compare_hashes);
}

unsigned surveyed_uses(const HeaderSurvey *survey, const char *name, size_t length) {
    unsigned uses = 0;
    for (unsigned use = USE_DEFINES; use <= USE_QUOTES_ARGUMENTS; use *= 2)
        if (has_use(survey, use, name, length)) uses |= use;
    return uses;
}

Strings surveyed_definitions(Arena *arena, const HeaderSurvey *survey, const char *name) {
    uint64_t hash = hash_of(USE_DEFINES, name, strlen(name));
    const SurveyedMacro *macro = bsearch(&hash, survey->macros, survey->macro_count, sizeof *macro, compare_hashes);
    return macro ? strings_split(arena, survey->strings + macro->text, '\n') : (Strings){0};
}

bool survey_reaches(const HeaderSurvey *survey, const char *header) {
    return has_use(survey, USE_INCLUDES, header, strlen(header));
}
