// kjit cache ...
#include <stdio.h>
#include <stdlib.h>

#include "client/cli/commands.h"
#include "client/cli/output.h"

// An operation's members are named as the command's options are. `operand` names the member for the operand, if any.
static json_t *ask(const Invocation *call, const char *operation, const char *operand) {
    json_t *request = json_pack("{s:s}", "op", operation);
    json_object_update(request, call->options);
    const char *limit = get_string(request, "limit");
    if (limit && !limit[strspn(limit, "0123456789")])
        json_object_set_new(request, "limit", json_integer(strtoll(limit, NULL, 10)));
    if (operand && json_object_set_new(request, operand, json_string(call->operands[0])) != 0) {
        json_decref(request);
        request = NULL;
    }
    return ask_daemon(call, request);
}

static void print_entries(const json_t *listing) {
    static const Field columns[] = {
        {"key", "KEY", AS_SHORT_KEY},
        {"kind", "KIND"},
        {"target", "TARGET"},
        {"bytes", "SIZE", AS_BYTES},
        {"seconds", "BUILD", AS_SECONDS},
        {"hits", "HITS"},
        {"used", "USED", AS_AGE},
        {"name", "NAME"},
        {0},
    };
    print_table(json_object_get(listing, "entries"), columns);
    if (get_flag(listing, "more")) puts("and more");
}

static void print_kernel(const json_t *kernel) {
    const json_t *parameters = json_object_get(kernel, "parameters");
    const char *name = get_string_or(kernel, "name", "");
    fputs("  ", stdout);
    print_text(name, false);
    for (size_t i = 0; !strchr(name, '(') && i < json_array_size(parameters); i++) {
        fputs(i ? ", " : "(", stdout);
        print_text(get_string_or(json_array_get(parameters, i), "type", ""), false);
        if (i + 1 == json_array_size(parameters)) putchar(')');
    }
    json_int_t registers = get_integer(json_object_get(kernel, "resources"), "registers");
    if (registers) printf(": %lld registers", registers);
    putchar('\n');
}

static void print_passage(const json_t *entry, const char *member) {
    const char *text = get_string_or(entry, member, "");
    if (!*text) return;
    printf("\n%s:\n", member);
    print_text(text, true);
    if (!ends_with(text, "\n")) putchar('\n');
}

static void print_indented(const json_t *lines) {
    for (size_t i = 0; string_at(lines, i); i++) {
        fputs("  ", stdout);
        print_text(string_at(lines, i), false);
        putchar('\n');
    }
}

static void print_entry(const json_t *entry) {
    static const Field fields[] = {
        {"key", "key"},
        {"name", "name"},
        {"kind", "kind"},
        {"target", "target"},
        {"flags", "flags"},
        {"bytes", "size", AS_BYTES},
        {"seconds", "build time", AS_SECONDS},
        {"created", "made", AS_AGE},
        {"used", "used", AS_AGE},
        {"hits", "hits"},
        {0},
    };
    print_fields(entry, fields);
    const json_t *kernels = json_object_get(entry, "kernels"), *headers = json_object_get(entry, "headers");
    if (json_array_size(kernels)) puts("\nkernels:");
    for (size_t i = 0; i < json_array_size(kernels); i++) print_kernel(json_array_get(kernels, i));
    if (json_array_size(headers)) puts("\nheaders:");
    print_indented(headers);
    print_passage(entry, "log");
    print_passage(entry, "source");
}

static void print_misses(const json_t *result) {
    static const Field columns[] = {
        {"created", "WHEN", AS_AGE},
        {"key", "KEY", AS_SHORT_KEY},
        {"kind", "KIND"},
        {"target", "TARGET"},
        {"name", "NAME"},
        {"reasons", "WHY"},
        {0},
    };
    print_table(json_object_get(result, "misses"), columns);
}

static void print_statistics(const json_t *statistics) {
    static const Field fields[] = {
        {"cache_dir", "folder"},
        {"entries", "entries"},
        {"bytes", "size", AS_BYTES},
        {"max_bytes", "limit", AS_BYTES},
        {"hits", "hits"},
        {"misses", "misses"},
        {"hit_rate", "hit rate", AS_PERCENT},
        {"compiles", "compiles"},
        {"evictions", "evictions"},
        {"seconds_saved", "time saved", AS_SECONDS},
        {0},
    };
    static const Field store_fields[] = {
        {"remote_hits", "store hits"},
        {"remote_misses", "store misses"},
        {"remote_rejections", "store rejections"},
        {"remote_errors", "store errors"},
        {"remote_uploads", "store uploads"},
        {0},
    };
    print_fields(statistics, fields);
    bool has_store = setting("KJIT_REMOTE");
    for (const Field *field = store_fields; field->member; field++)
        has_store |= get_integer(statistics, field->member) > 0;
    if (!has_store) return;
    putchar('\n');
    print_fields(statistics, store_fields);
}

static void print_amount(const json_t *result) {
    static const Field fields[] = {
        {"removed", "entries removed"},
        {"exported", "entries exported"},
        {"imported", "entries imported"},
        {"uploaded", "entries uploaded"},
        {"already_held", "held already"},
        {"bytes", "size", AS_BYTES},
        {0},
    };
    print_fields(result, fields);
}

static void print_verdict(const json_t *result) {
    const json_t *damaged = json_object_get(result, "damaged");
    printf("checked %lld, damaged %zu\n", get_integer(result, "checked"), json_array_size(damaged));
    print_indented(damaged);
}

static void print_public_key(const json_t *result) { puts(get_string_or(result, "public_key", "")); }

static int list(const Invocation *call) { return report(call, ask(call, "cache_list", NULL), print_entries); }
static int show(const Invocation *call) { return report(call, ask(call, "cache_show", "key"), print_entry); }
static int statistics(const Invocation *call) { return report(call, ask(call, "cache_stats", NULL), print_statistics); }
static int why(const Invocation *call) { return report(call, ask(call, "cache_why", NULL), print_misses); }
static int remove_one(const Invocation *call) { return report(call, ask(call, "cache_remove", "key"), print_amount); }
static int collect(const Invocation *call) { return report(call, ask(call, "cache_gc", NULL), print_amount); }
static int clear(const Invocation *call) { return report(call, ask(call, "cache_clear", NULL), print_amount); }
static int export(const Invocation *call) { return report(call, ask(call, "cache_export", "path"), print_amount); }
static int import(const Invocation *call) { return report(call, ask(call, "cache_import", "path"), print_amount); }
static int push(const Invocation *call) { return report(call, ask(call, "cache_push", NULL), print_amount); }
static int keygen(const Invocation *call) { return report(call, ask(call, "cache_keygen", "path"), print_public_key); }

static int verify(const Invocation *call) {
    json_t *result = ask(call, "cache_verify", NULL);
    bool found_damage = json_array_size(json_object_get(result, "damaged"));
    return report(call, result, print_verdict) | found_damage;
}

static const Option LIST_OPTIONS[] = {
    {"name", 0, "TEXT", "only entries whose name holds TEXT"},
    {"target", 't', "TARGET", "only entries for TARGET"},
    {"kind", 0, "KIND", "only entries of KIND, such as kernel"},
    {"sort", 's', "ORDER", "used (the default), created, size, seconds, hits or name"},
    {"limit", 'n', "COUNT", "at most COUNT entries"},
    {0},
};
static const Option WHY_OPTIONS[] = {{"limit", 'n', "COUNT", "explain COUNT misses; default: 10"}, {0}};
static const Option GC_OPTIONS[] = {{"max", 0, "SIZE", "such as 500M; default: KJIT_CACHE_MAX"}, {0}};
static const Option PUSH_OPTIONS[] = {{"all", 0, NULL, "upload every project in the cache"}, {0}};

const Command CACHE_COMMANDS[] = {
    {"ls", NULL, "List the entries, most recently used first.", list, .options = LIST_OPTIONS},
    {"show", "KEY", "Show an entry's flags, kernels, headers, log and source.\nThe key's first digits are enough.",
     show, 1, 1},
    {"stats", NULL, "Show the cache's size, hit rate and the time that it has saved.", statistics},
    {"why", NULL, "Say how each of the latest misses differed from the nearest entry.", why, .options = WHY_OPTIONS},
    {"rm", "KEY", "Remove an entry.\nThe key's first digits are enough.", remove_one, 1, 1},
    {"gc", NULL, "Evict the least recently used, down to the size limit.", collect, .options = GC_OPTIONS},
    {"clear", NULL, "Remove everything, and zero the statistics.", clear},
    {"verify", NULL, "Check every entry, and remove the damaged.\nThe exit status is 1 if there were any.", verify},
    {"export", "FILE", "Write all entries to one file, to warm another cache.", export, 1, 1},
    {"import", "FILE", "Check an exported file, and add its entries.\nThey are code that will run: trust its maker.",
     import, 1, 1},
    {"keygen", "FILE", "Write a new signing key for a fleet's store, and print its public key.", keygen, 1, 1},
    {"push", NULL,
     "Wait for uploads to the store in KJIT_REMOTE.\nThen upload what it still lacks of all that was built or used "
     "with that store set.",
     push, .options = PUSH_OPTIONS},
    {0},
};
