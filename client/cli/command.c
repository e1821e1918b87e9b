#include "client/cli/command.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "client/cli/output.h"

const Option COMMON_OPTIONS[] = {
    {"json", 0, NULL, "report as JSON"},
    {"help", 'h', NULL, "show this help"},
    {0},
};

static void print_options(const Option *option) {
    for (; option && option->name; option++) {
        char letter[] = {'-', option->letter, ',', '\0'}, spelling[64];
        snprintf(spelling, sizeof spelling, "%3s --%s %s", option->letter ? letter : "", option->name,
                 option->value ? option->value : "");
        printf("  %-28s%s\n", spelling, option->help);
    }
}

static int print_help(const Command *command, const char *title) {
    printf("usage: %s %s%s\n\n%s\n\n", title, command->subcommands ? "COMMAND" : "[OPTIONS] ",
           command->operands ? command->operands : "", command->summary);
    puts(command->subcommands ? "commands:" : "options:");
    for (const Command *child = command->subcommands; child && child->name; child++)
        printf("  %-12s%.*s\n", child->name, (int)strcspn(child->summary, "\n"), child->summary);
    if (command->subcommands && command->options) puts("\noptions:");
    print_options(command->options);
    if (command->subcommands)
        printf("\nSee \"%s COMMAND --help\" for more.\n", title);
    else
        print_options(COMMON_OPTIONS + command->is_verbatim);
    return EXIT_SUCCESS;
}

static int misuse(const char *title, const char *problem, const char *word) {
    complain("%s%s; see \"%s --help\"", problem, word, title);
    return EXIT_USAGE;
}

static const Option *find_option(const Option *option, const char *word) {
    for (; option && option->name; option++) {
        if (word[1] == '-' ? word_in_list(word + 2, strcspn(word + 2, "="), option->name)
                           : word[1] == option->letter && (!word[2] || option->value))
            return option;
    }
    return NULL;
}

// As in --output=FILE, -o=FILE and -DNAME=1.
static const char *attached_value(const char *word) {
    if (word[1] != '-') return word[2] ? word + 2 + (word[2] == '=') : NULL;
    return strchr(word, '=') ? strchr(word, '=') + 1 : NULL;
}

// Takes the value.
static bool set_option(json_t *options, const Option *option, json_t *value) {
    if (!option->repeats) return json_object_set_new(options, option->name, value) == 0;
    if (!json_object_get(options, option->name)) json_object_set_new(options, option->name, json_array());
    return json_array_append_new(json_object_get(options, option->name), value) == 0;
}

// Gathers the operands at the front of `words`.
static int read_words(const Command *command, const char *title, char **words, Invocation *call) {
    char **next_operand = call->operands = words;
    bool options_ended = command->is_verbatim;
    for (; *words && !call->flags; words++) {
        char *word = *words;
        if (command->is_verbatim && words == call->operands && equal(word, "--")) continue;
        if (options_ended || *word != '-' || !word[1]) {
            *next_operand++ = word;
        } else if (equal(word, "--")) {
            options_ended = true;
            if (command->takes_flags) call->flags = words + 1;
        } else {
            const char *attached = attached_value(word);
            const Option *option = find_option(command->options, word);
            if (!option) option = find_option(COMMON_OPTIONS, word);
            if (!option || (attached && !option->value)) return misuse(title, "unknown option ", word);
            if (option->value && !attached && !words[1]) return misuse(title, "a value must follow ", word);
            json_t *value = option->value ? json_string(attached ? attached : *++words) : json_true();
            if (!set_option(call->options, option, value)) return misuse(title, "UTF-8 is needed for ", word);
        }
    }
    *next_operand = NULL;
    if (!call->flags) call->flags = next_operand;
    call->json |= get_flag(call->options, "json");
    return EXIT_SUCCESS;
}

static int run_checked(const Command *command, const char *title, const Invocation *call) {
    int count = 0;
    while (call->operands[count]) count++;
    if (get_flag(call->options, "help")) return print_help(command, title);
    if (count < command->least) return misuse(title, "expected ", command->operands);
    if (command->most >= 0 && count > command->most) return misuse(title, "unexpected ", call->operands[command->most]);
    return command->run(call);
}

int run_command_line(const Command *root, int argc, char **argv) {
    const Command *command = root;
    Invocation call = {.root = root};
    char title[NAME_MAX], **words = argv + (argc > 0);
    char *title_end = stpcpy(title, root->name);
    for (; command->subcommands && *words && !one_of(*words, "-h --help help"); words++) {
        const Command *child = command->subcommands;
        while (child->name && !equal(child->name, *words)) child++;
        if (child->name) {
            command = child;
            title_end = stpcpy(stpcpy(title_end, " "), child->name);
        } else if (equal(*words, "--json")) {
            call.json = true;
        } else {
            return misuse(title, "unknown command ", *words);
        }
    }
    if (command->subcommands && !*words) return print_help(command, title) | EXIT_USAGE;
    if (command->subcommands || (*words && one_of(*words, "-h --help"))) return print_help(command, title);

    call.options = json_object();
    int status = read_words(command, title, words, &call);
    if (!status) status = run_checked(command, title, &call);
    json_decref(call.options);
    return status;
}
