#include "daemon/toolchain/glob.h"

#include <glob.h>

Strings glob_below(Arena *arena, const char *folder, const char *pattern) {
    Text escaped = text_new(arena);
    for (const char *c = folder; *c; c++) text_format(&escaped, strchr("*?[]{}\\", *c) ? "\\%c" : "%c", *c);
    Strings paths = {0};
    glob_t found;
    if (glob(arena_format(arena, "%s/%s", escaped.data, pattern), GLOB_BRACE, NULL, &found) != 0) return paths;
    for (size_t i = 0; i < found.gl_pathc; i++) ADD(arena, &paths, arena_format(arena, "%s", found.gl_pathv[i]));
    globfree(&found);
    return paths;
}
