// The man page and shell completion, made from the table of commands.
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "client/cli/commands.h"
#include "client/cli/output.h"

typedef void Visitor(const Command *command, const char *title);

static void walk(const Command *command, const char *title, Visitor *visit) {
    visit(command, title);
    for (const Command *child = command->subcommands; child && child->name; child++) {
        char longer[NAME_MAX];
        snprintf(longer, sizeof longer, "%s %s", title, child->name);
        walk(child, longer, visit);
    }
}

static void print_roff(const char *text) {
    for (fputs("\\&", stdout); text && *text; text++) {
        if (*text == '-' || *text == '\\') putchar('\\');
        putchar(*text);
        if (*text == '\n') fputs("\\&", stdout);
    }
}

static void print_options_in_roff(const Option *option) {
    for (; option && option->name; option++) {
        fputs(".TP\n\\fB", stdout);
        if (option->letter) printf("\\-%c, ", option->letter);
        fputs("\\-\\-", stdout);
        print_roff(option->name);
        printf("\\fR \\fI%s\\fR\n", option->value ? option->value : "");
        print_roff(option->help);
        putchar('\n');
    }
}

static void print_command_in_roff(const Command *command, const char *title) {
    if (command->subcommands) return;
    printf(".TP\n\\fB%s\\fR \\fI", title);
    print_roff(command->operands);
    puts("\\fR");
    print_roff(command->summary);
    puts("\n.RS");
    print_options_in_roff(command->options);
    puts(".RE");
}

int print_manual(const Invocation *call) {
    static const Option settings[] = {
        {"KJIT_CACHE_DIR", .help = "The cache folder; by default ~/.cache/kjit. Each has a daemon of its own."},
        {"KJIT_CACHE_MAX", .help = "Its size limit; by default 10G."},
        {"KJIT_CACHE_SHARED", .help = "1 accepts a cache folder that others can write."},
        {"KJIT_TARGET", .help = "Such as sm_90 or cpu; by default this machine's device."},
        {"KJIT_JOBS", .help = "Compilers at once; by default the number of cores."},
        {"KJIT_TIMEOUT", .help = "Seconds for one run of a compiler; by default 1800."},
        {"KJIT_LOG", .help = "Reports each hit and build: to that file if it holds a slash, else to standard error."},
        {"KJIT_PROGRESS", .help = "0 hides the progress of long builds."},
        {"KJIT_PYTHON", .help = "The interpreter for the commands that need Python."},
    };
    printf(".TH KJIT 1 \"\" \"kjit " KJIT_VERSION "\"\n.SH NAME\nkjit \\- compile, cache and launch GPU kernels\n"
           ".SH SYNOPSIS\n\\fBkjit\\fR \\fICOMMAND\\fR [\\fIOPTIONS\\fR] [\\fIOPERANDS\\fR]\n.SH COMMANDS\n");
    walk(call->root, call->root->name, print_command_in_roff);
    puts(".SH OPTIONS");
    print_options_in_roff(COMMON_OPTIONS);
    print_options_in_roff(call->root->options);
    puts(".SH ENVIRONMENT");
    for (size_t i = 0; i < COUNT(settings); i++) printf(".TP\n.B %s\n%s\n", settings[i].name, settings[i].help);
    puts(".SH EXIT STATUS\n0 for success, 1 for a failure or a problem found, 2 for a misused command.");
    return EXIT_SUCCESS;
}

static void print_option_words(const Option *option) {
    for (; option && option->name; option++) printf(" --%s", option->name);
}

static void print_completion_case(const Command *command, const char *title) {
    printf(command->subcommands ? "    \"%s\") words=\"" : "    \"%s\" | \"%s \"*) words=\"", title, title);
    for (const Command *child = command->subcommands; child && child->name; child++) printf(" %s", child->name);
    print_option_words(command->options);
    print_option_words(COMMON_OPTIONS + (command->subcommands || command->is_verbatim));
    printf("\"%s ;;\n", command->subcommands ? "" : "; [[ $word == -* ]] || words=");
}

int print_completion(const Invocation *call) {
    const char *shell = call->operands[0];
    if (!one_of(shell, "bash zsh")) return complain("there is completion for bash and zsh, not for %s", shell);
    if (equal(shell, "zsh")) puts("autoload -U +X bashcompinit && bashcompinit");
    puts("_kjit() {\n"
         "    local word=${COMP_WORDS[COMP_CWORD]} line=kjit words= i\n"
         "    for ((i = 1; i < COMP_CWORD; i++)); do line=\"$line ${COMP_WORDS[i]}\"; done\n"
         "    case $line in");
    walk(call->root, call->root->name, print_completion_case);
    puts("    esac\n"
         "    COMPREPLY=($(compgen -W \"$words\" -- \"$word\"))\n"
         "}\n"
         "complete -o default -F _kjit kjit");
    return EXIT_SUCCESS;
}
