#include "client/c/progress.h"

#include <fcntl.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include "protocol/error.h"

enum { BAR_WIDTH = 16, HEAD_BYTES = 160, LINE_BYTES = 512, USUAL_COLUMNS = 80, MOST_SECONDS_BETWEEN_LINES = 30 };
#define ERASE_REST "\033[K"

void print_progress_line(const char *line) {
    const char *log_name = setting("KJIT_LOG");
    FILE *log = log_name && strchr(log_name, '/') ? fopen(log_name, "ae") : NULL;
    if (log) {
        fputs(line, log);
        fclose(log);
    } else {
        host_print(line, true);
    }
}

// A job in the background must leave the prompt alone. ninja gives each command a process group of its own, so the job
// is that of `kjit run`, whose terminal is named /proc/PID/fd/2. Such a command is stopped if it writes under TOSTOP.
static bool is_in_foreground(int terminal, const char *outer) {
    pid_t foreground = tcgetpgrp(terminal);
    if (foreground <= 0 || foreground == getpgrp()) return true;
    struct termios modes;
    return outer && starts_with(outer, "/proc/") &&
           foreground == getpgid((pid_t)strtol(outer + strlen("/proc/"), NULL, 10)) &&
           tcgetattr(terminal, &modes) == 0 && !(modes.c_lflag & TOSTOP);
}

// A new descriptor, or -1. pip hides its children's output, so `kjit run` names its own terminal to them.
static int open_terminal(void) {
    const char *outer = setting("KJIT_RUN_TERMINAL"), *kind = setting("TERM");
    if (kind && equal(kind, "dumb")) return -1;
    int fd = isatty(STDERR_FILENO) ? fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0)
             : outer               ? open(outer, O_WRONLY | O_NOCTTY | O_NONBLOCK | O_CLOEXEC)
                                   : -1;
    if (fd < 0 || (isatty(fd) && is_in_foreground(fd, outer))) return fd;
    close(fd);
    return -1;
}

// A bar that wraps can't be drawn over. Any character beyond ASCII may be two columns wide.
static int bytes_that_fit(const char *line, int columns) {
    int length = 0;
    for (; line[length]; length++) {
        unsigned char byte = (unsigned char)line[length];
        if ((columns -= byte < 0x80 ? 1 : byte >= 0xC0 ? 2 : 0) <= 0) break;
    }
    return length;
}

static void draw(int terminal, const char *line) {
    struct winsize size = {0};
    ioctl(terminal, TIOCGWINSZ, &size);
    dprintf(terminal, "\r%.*s" ERASE_REST, bytes_that_fit(line, size.ws_col ? size.ws_col : USUAL_COLUMNS), line);
}

// kjit: building ops [####------------] 1/4 files, 12 s: cicc on k.cu
// Only the build tool knows how many files a `kjit run` has, so that has a count and no bar.
static void describe(const json_t *status, bool has_bar, char *line) {
    int done = (int)get_integer(status, "done"), files = (int)get_integer(status, "files");
    char bar[BAR_WIDTH + sizeof " []"] = ":", head[HEAD_BYTES];
    if (has_bar) {
        char cells[BAR_WIDTH];
        for (int i = 0; i < BAR_WIDTH; i++) cells[i] = files && i < BAR_WIDTH * done / files ? '#' : '-';
        snprintf(bar, sizeof bar, " [%.*s]", BAR_WIDTH, cells);
    }
    const char *kind = get_string_or(status, "kind", ""), *doing = get_string_or(status, "doing", "");
    if (equal(kind, "run"))
        snprintf(head, sizeof head, "building: %d file%s done", done, done == 1 ? "" : "s");
    else if (equal(kind, "warm"))
        snprintf(head, sizeof head, "warming up%s %d/%d parts", bar, done, files);
    else
        snprintf(head, sizeof head, "building %.80s%s %d/%d files", get_string_or(status, "name", ""), bar, done,
                 files);
    snprintf(line, LINE_BYTES, "kjit: %s, %.0f s%s%.300s", head, floor(get_number(status, "seconds")),
             *doing ? ": " : "", doing);
    for (char *at = line; *at; at++) // a file's name must not steer the terminal
        if ((unsigned char)*at < ' ') *at = ' ';
}

void show_status(Progress *progress, const json_t *status) {
    const char *wanted = setting("KJIT_PROGRESS");
    if (wanted && equal(wanted, "0")) return;
    // A compiler's standard error is its own: build tools parse it, and make prints its commands on the same terminal.
    bool is_compiler =
        equal(get_string_or(status, "kind", ""), "command") || equal(get_string_or(status, "kind", ""), "run");
    if (is_compiler && isatty(STDERR_FILENO) && setting("MAKELEVEL")) return;
    char line[LINE_BYTES + 1];
    describe(status, true, line);
    if ((progress->is_hosted = host_show_progress(line))) return;
    if (progress->is_drawn) close(progress->terminal);
    progress->terminal = open_terminal();
    if ((progress->is_drawn = progress->terminal >= 0)) {
        draw(progress->terminal, line);
        return;
    }
    double seconds = get_number(status, "seconds");
    if (is_compiler || seconds < progress->next_line_seconds) return;
    progress->next_line_seconds = seconds + fmin(3 * seconds, MOST_SECONDS_BETWEEN_LINES);
    describe(status, false, line);
    memcpy(line + strlen(line), "\n", sizeof "\n");
    print_progress_line(line);
}

void clear_status(Progress *progress) {
    if (progress->is_hosted) host_show_progress(NULL);
    if (progress->is_drawn) {
        draw(progress->terminal, "");
        close(progress->terminal);
    }
    progress->is_hosted = progress->is_drawn = false;
}
