#include "util/shims.h"

#include <string.h>

static const char MARK[] = "/kjit-shims-";

bool is_in_shims(const char *path) { return strstr(path, MARK); }

void remove_shims(char *search) {
    for (char *folder = search; *folder;) {
        size_t length = strcspn(folder, ":");
        char *next = folder + length + (folder[length] == ':');
        if (!memmem(folder, length, MARK, strlen(MARK)))
            folder = next;
        else if (*next || folder == search)
            memmove(folder, next, strlen(next) + 1);
        else
            *--folder = '\0'; // a colon at the end would stand for the working folder
    }
}
