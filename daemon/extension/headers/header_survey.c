// A survey is stored as a SurveyHead, the hashes, and then the names.
#include "daemon/extension/headers/header_survey.h"

#include <stdlib.h>

#include "build_id.h"
#include "cache/inputs.h"
#include "daemon/extension/spec/commands.h"
#include "daemon/extension/spec/host_flags.h"
#include "daemon/extension/spec/installed_dirs.h"
#include "daemon/support/table.h"

enum { USE_INCLUDES = 16 }; // beside the MacroUse ones

typedef struct {
    uint64_t count, has_computed_include;
} SurveyHead;

typedef struct {
    Task *task;
    const Extension *extension;
    const HostFlags *flags;
    const char *header;
    Product *product;
    Strings search_dirs, installed_dirs, unread;
    Table files, names;
    LIST(uint64_t) hashes;
    Text listed;
    bool has_computed_include;
} Surveyor;

static uint64_t hash_of(unsigned use, const char *name, size_t length) {
    return XXH3_64bits_withSeed(name, length, use);
}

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

static void read_include(Surveyor *surveyor, Arena *arena, const char *path, const char *operand) {
    operand += strspn(operand, " \t");
    if (*operand != '<' && *operand != '"') {
        surveyor->has_computed_include = true;
        return;
    }
    const char *name = arena_copy(arena, operand + 1, strcspn(operand + 1, ">\"\n"));
    if (*operand == '<' || !add_file(surveyor, folder_of(arena, path), name)) add_header(surveyor, name);
}

// ", ##__VA_ARGS__" only drops a comma.
static void read_definition(Surveyor *surveyor, Lexer *lexer) {
    Token name = lexer_next(lexer), previous = name;
    add_use(surveyor, USE_DEFINES, name.text, name.length);
    bool quotes = false;
    for (Token token; !((token = lexer_next(lexer)).flags & STARTS_LINE); previous = token)
        quotes |= is(&token, "#") || (is(&token, "##") && !is(&previous, ","));
    if (quotes) add_use(surveyor, USE_QUOTES_ARGUMENTS, name.text, name.length);
}

static void read_directive(Surveyor *surveyor, Lexer *lexer) {
    Token word = lexer_next(lexer);
    if (is_any(&word, "include include_next")) read_include(surveyor, lexer->arena, lexer->file, lexer->at);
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

static int compare_hashes(const void *left, const void *right) {
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

static bool make_survey(Task *task, void *context, Product *product) {
    Surveyor *surveyor = context;
    surveyor->product = product;
    surveyor->search_dirs = installed_search_dirs(task, surveyor->extension, surveyor->flags);
    surveyor->installed_dirs = logged_source(task, surveyor->extension, NULL).installed_dirs;
    surveyor->listed = text_new(task->arena);
    add_header(surveyor, surveyor->header);
    product->is_transient = !surveyor->unread.count; // it may be installed later
    while (surveyor->unread.count) read_header(surveyor, surveyor->unread.items[--surveyor->unread.count]);

    uint64_t *hashes = surveyor->hashes.items;
    size_t count = 0;
    if (hashes) qsort(hashes, surveyor->hashes.count, sizeof *hashes, compare_hashes);
    EACH(hash, surveyor->hashes) {
        if (!count || hashes[count - 1] != *hash) hashes[count++] = *hash;
    }
    Text block = text_new(task->arena);
    text_add_bytes(&block, (const char *)&(SurveyHead){count, surveyor->has_computed_include}, sizeof(SurveyHead));
    if (count) text_add_bytes(&block, (const char *)hashes, count * sizeof *hashes);
    text_add_bytes(&block, surveyor->listed.data, surveyor->listed.size + 1);
    product->payload = text_bytes(&block);
    return true;
}

Strings installed_search_dirs(Task *task, const Extension *extension, const HostFlags *flags) {
    Strings folders = system_include_dirs(task, extension, false);
    EACH(folder, flags->compiler.search_dirs) {
        if (!strings_contain(flags->include_dirs, *folder) && !strings_contain(flags->late_dirs, *folder))
            ADD(task->arena, &folders, *folder);
    }
    return folders;
}

bool survey_header(Task *task, const Extension *extension, const HostFlags *flags, const char *header, Product *product,
                   HeaderSurvey *out) {
    Surveyor surveyor = {.task = task, .extension = extension, .flags = flags, .header = header};
    KeyBuilder key;
    key_start(&key, "header survey " KJIT_HEADERS_RECIPE_ID);
    key_add_headers(&key, extension, &flags->compiler, (Strings){0});
    key_add(&key, header);
    Step step = {.key = key_finish(&key), .kind = "macros", .name = header, .make = make_survey, .context = &surveyor};
    const CacheEntry *entry = step_run(task, &step);
    Bytes block;
    if (!entry || !map_entry(task, entry, &block)) return false;
    if (product) inherit_inputs(task->arena, product, json_object_get(entry->meta, "inputs"), (Strings){0});
    const SurveyHead *head = (const SurveyHead *)block.data;
    const uint64_t *hashes = (const uint64_t *)(head + 1);
    *out = (HeaderSurvey){hashes, head->count, (const char *)(hashes + head->count), head->has_computed_include};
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

bool survey_reaches(const HeaderSurvey *survey, const char *header) {
    return has_use(survey, USE_INCLUDES, header, strlen(header));
}
