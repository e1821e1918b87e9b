// The C++ runtime's demangler refuses a symbol of more than about 1,000 characters, which CuTe's types pass easily.
// c++filt, which comes with the linker, can be told not to.
#include "daemon/toolchain/demangler.h"

#include "daemon/build/process.h"
#include "daemon/syntax/symbols.h"

static Strings ask_cxxfilt(Task *task, Strings symbols) {
    Task quiet = *task;
    Command command = {0};
    Output output;
    const char *program = symbols.count ? find_program(task, "c++filt") : NULL;
    if (!program) return (Strings){0};
    ADD(task->arena, &command.arguments, program, "--no-recurse-limit", "--no-verbose");
    strings_extend(task->arena, &command.arguments, symbols);
    if (!run_command(&quiet, &command, &output) || !output.succeeded || !ends_with(output.text, "\n"))
        return (Strings){0};
    return strings_split(task->arena, output.text, '\n');
}

Strings demangle_all(Task *task, Strings symbols) {
    Strings names = {0}, refused = {0};
    EACH(symbol, symbols) {
        ADD(task->arena, &names, demangle(task->arena, *symbol));
        if (names.items[names.count - 1] == *symbol) ADD(task->arena, &refused, *symbol);
    }
    Strings answers = ask_cxxfilt(task, refused);
    for (size_t i = 0, next = 0; answers.count == refused.count && next < answers.count; i++)
        if (names.items[i] == symbols.items[i]) names.items[i] = tidy_demangled(task->arena, answers.items[next++]);
    return names;
}
