#include "daemon/build/timeline/stopwatch.h"

#include <dirent.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "util/clock.h"

static const double GLANCE_SECONDS = 0.09;
static const char TOOLS[] = "cicc ptxas cudafe++ fatbinary nvlink", SHELLS[] = "sh dash bash";

static bool has_any(Strings arguments, const char *words) {
    EACH(argument, arguments) {
        if (one_of(*argument, words)) return true;
    }
    return false;
}

static const char *stage_of(Strings arguments) {
    const char *program = base_name(arguments.items[0]);
    if (one_of(program, TOOLS)) return program;
    if (has_any(arguments, "--dryrun -### --version")) return "queries";
    if (has_any(arguments, "-E")) return "preprocess";
    for (size_t i = 0; i < 2 && i < arguments.count; i++) // the first may be a launcher, such as ccache
        if (one_of(base_name(arguments.items[i]), "nvcc hipcc")) return base_name(arguments.items[i]);
    if (has_any(arguments, "-c c++-header")) return "host";
    return has_any(arguments, "-o") ? "link" : "queries";
}

// The files of /proc have no size to read them by.
static Strings words_of(Arena *arena, const char *path, char separator) {
    Strings words = {0};
    FILE *file = fopen(path, "re");
    if (!file) return words;
    char *word = NULL;
    size_t capacity = 0;
    for (ssize_t length; (length = getdelim(&word, &capacity, separator, file)) > 0;)
        ADD(arena, &words, arena_copy(arena, word, (size_t)length - (word[length - 1] == separator)));
    free(word);
    fclose(file);
    return words;
}

// With that of the children that it has waited for: the 12th to 15th numbers after its name, which may hold spaces.
static double processor_seconds_of(Arena *arena, const char *pid) {
    enum { FIRST = 11, TIMES = 4 };
    Strings whole = words_of(arena, arena_format(arena, "/proc/%s/stat", pid), '\0');
    const char *name_end = whole.count ? strrchr(whole.items[0], ')') : NULL;
    Strings fields = strings_split(arena, name_end ? name_end + 1 : NULL, ' ');
    double ticks = 0;
    for (size_t i = FIRST; i < FIRST + TIMES && i < fields.count; i++) ticks += strtod(fields.items[i], NULL);
    return ticks / (double)sysconf(_SC_CLK_TCK);
}

static Strings children_of(Arena *arena, const char *pid) {
    Strings children = {0};
    DIR *threads = opendir(arena_format(arena, "/proc/%s/task", pid));
    if (!threads) return children;
    for (const struct dirent *thread; (thread = readdir(threads));)
        if (*thread->d_name != '.')
            strings_extend(arena, &children,
                           words_of(arena, arena_format(arena, "/proc/%s/task/%s/children", pid, thread->d_name), ' '));
    closedir(threads);
    return children;
}

// Returns the processor time of the process and its descendants, and sets `stage` to the first that runs among them.
static double survey(Arena *arena, const char *pid, const char **stage) {
    Strings arguments = *stage ? (Strings){0} : words_of(arena, arena_format(arena, "/proc/%s/cmdline", pid), '\0');
    if (arguments.count && !one_of(base_name(arguments.items[0]), SHELLS) &&
        !one_of(stage_of(arguments), "nvcc queries"))
        *stage = stage_of(arguments);
    double seconds = processor_seconds_of(arena, pid);
    Strings children = children_of(arena, pid);
    EACH(child, children) seconds += survey(arena, *child, stage);
    return seconds;
}

Stopwatch start_stopwatch(Task *task, Strings arguments, pid_t pid) {
    Span *span = begin_stage(task, stage_of(arguments));
    return (Stopwatch){.task = task, .span = span, .pid = pid, .is_nvcc = span && equal(span->stage, "nvcc")};
}

// The time between two looks goes to the stage that the later one sees.
void glance(Stopwatch *stopwatch) {
    if (!stopwatch->is_nvcc || monotonic_seconds() < stopwatch->last_look + GLANCE_SECONDS) return;
    stopwatch->last_look = monotonic_seconds();
    Arena arena = {0};
    const char *stage = NULL;
    double seconds = survey(&arena, arena_format(&arena, "%d", (int)stopwatch->pid), &stage);
    if (stage && !equal(stage, stopwatch->span->stage)) {
        stop_stopwatch(stopwatch, stopwatch->seen_seconds);
        stopwatch->span = begin_stage(stopwatch->task, stage);
    }
    stopwatch->seen_seconds = fmax(stopwatch->seen_seconds, seconds); // a child that has just ended may be missed
    arena_free(&arena);
}

void stop_stopwatch(Stopwatch *stopwatch, double processor_seconds) {
    end_span(stopwatch->task, stopwatch->span, fmax(0, processor_seconds - stopwatch->given_seconds));
    stopwatch->given_seconds = processor_seconds;
}
