#include "daemon/toolchain/host_account.h"

#include "daemon/build/memo.h"
#include "daemon/build/process.h"
#include "daemon/toolchain/shell_words.h"

static const char PATH_OPTIONS[] = "-I -iquote -isystem -idirafter -include -imacros -iprefix -isysroot";

static void add_words(Task *task, Strings words, HostAccount *out) {
    Arena *arena = task->arena;
    for (const char **word = words.items; word && *word; word++) {
        if (one_of(*word, "-D -U") && word[1]) {
            ADD(arena, &out->macros, arena_format(arena, "%s%s", word[0], word[1]));
            word++;
        } else if (starts_with_any(*word, "-D -U")) {
            ADD(arena, &out->macros, *word);
        } else if (**word == '@') { // given a response file, GCC passes on its -I options in another
            ADD(arena, &out->others, "@");
        } else if (!path_below(*word, work_folder(task)) && !strstr(*word, "-compilation-dir=")) {
            ADD(arena, &out->others, *word);
        }
    }
}

static HostAccount read_account(Task *task, const char *printed) {
    HostAccount account = {0};
    Strings lines = strings_split(task->arena, printed, '\n'), words;
    EACH(line, lines) {
        if (**line != ' ' || equal(*line, " (in-process)")) continue;
        if (!shell_words(task, *line, (Strings){0}, &words)) return (HostAccount){0};
        add_words(task, words, &account);
    }
    return account;
}

static bool names_a_file_of_flags(Strings flags) {
    EACH(flag, flags) {
        if (starts_with_any(*flag, "@ -specs --specs --config -B")) return true;
    }
    return false;
}

bool ask_for_account(Task *task, const HostCompiler *compiler, Strings flags, HostAccount *out) {
    Arena *arena = task->arena;
    Command command = {0};
    strings_extend(arena, &command.arguments, compiler->command);
    strings_extend(arena, &command.arguments, flags);
    KeyBuilder key;
    key_start(&key, "what these flags mean");
    key_add(&key, compiler->identity);
    key_add_strings(&key, command.arguments);
    key_add_processor(task, &key, command.arguments);
    Key question = key_finish(&key);
    const json_t *answer = peek_at_memo(task, &question);
    if (answer) {
        *out = (HostAccount){.macros = strings_from_json(arena, json_object_get(answer, "macros")),
                             .others = strings_from_json(arena, json_object_get(answer, "others"))};
        return true;
    }
    ADD(arena, &command.arguments, "-###", "-x", "c++", "/dev/null", "-o", "/dev/null", "-c");
    Output output;
    if (!run_command(task, &command, &output)) return false;
    bool is_refused = !output.succeeded || strstr(output.text, ": error: "); // clang's status is 0 all the same
    *out = is_refused ? (HostAccount){0} : read_account(task, output.text);
    if (!is_refused && compiler->is_itself && !names_a_file_of_flags(flags))
        remember_memo(
            task, &question,
            json_pack("{s:o,s:o}", "macros", strings_to_json(out->macros), "others", strings_to_json(out->others)),
            (Strings){0});
    return true;
}

bool differs_only_in_macros(Arena *arena, const HostAccount *account, const HostAccount *plain, Strings *added) {
    if (!account->others.count || account->others.count != plain->others.count) return false;
    for (size_t i = 0; i < plain->others.count; i++)
        if (!equal(account->others.items[i], plain->others.items[i])) return false;
    size_t matched = 0;
    EACH(macro, account->macros) {
        if (matched < plain->macros.count && equal(*macro, plain->macros.items[matched]))
            matched++;
        else
            ADD(arena, added, *macro);
    }
    return matched == plain->macros.count;
}

bool depends_on_folder(const HostAccount *account) {
    for (const char **word = account->others.items; word && *word; word++) {
        const char *path = one_of(*word, PATH_OPTIONS) ? word[1] : starts_with(*word, "-I") ? *word + 2 : NULL;
        if (equal(*word, "@") || (path && *path != '/')) return true;
    }
    return !account->others.count;
}

void key_add_account(KeyBuilder *key, const HostAccount *account) {
    key_add_strings(key, account->macros);
    EACH(word, account->others) {
        if (!strchr(*word, '/')) key_add(key, *word);
    }
}
