#include "cache/old_versions.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cache/internal.h"
#include "util/strings.h"

static bool read_link(const char *path, char *target) {
    ssize_t length = readlink(path, target, PATH_MAX - 1);
    target[length > 0 ? length : 0] = '\0';
    return length > 0;
}

static bool plain_path_of(const char *path, char *plain) {
    const char *mark = strrchr(base_name(path), '_');
    if (!mark || strspn(mark + 1, "0123456789abcdef") != VERSION_DIGITS) return false;
    const char *suffix = mark + 1 + VERSION_DIGITS;
    return (!*suffix || equal(suffix, ".so")) && format_path(plain, "%.*s%s", (int)(mark - path), path, suffix);
}

void cache_note_old_versions(Cache *cache, const char *path) {
    char plain[PATH_MAX], folder[PATH_MAX], link[PATH_MAX];
    if (plain_path_of(path, plain) && cache_make_folder(cache, "libraries", folder) &&
        format_path(link, "%s/%u-%s", folder, (unsigned)geteuid(), key_of(plain, strlen(plain)).hex) &&
        symlink(plain, link) != 0)
        utimensat(AT_FDCWD, folder, NULL, 0); // its date says that a survey is due
}

bool is_old_version(const char *path) {
    char plain[PATH_MAX], latest[PATH_MAX];
    return plain_path_of(path, plain) && !(read_link(plain, latest) && equal(latest, base_name(path)));
}

// Returns whether it found any.
static bool visit_name(const char *plain, void (*visit)(const char *, void *), void *context) {
    char folder[PATH_MAX], path[PATH_MAX], its_plain[PATH_MAX];
    DIR *listing = format_path(folder, "%.*s", (int)(base_name(plain) - plain), plain) ? opendir(folder) : NULL;
    if (!listing) return false;
    bool has_any = false;
    for (struct dirent *file; (file = readdir(listing));) {
        if (!format_path(path, "%s%s", folder, file->d_name) || !plain_path_of(path, its_plain) ||
            !equal(its_plain, plain) || !is_old_version(path))
            continue;
        visit(path, context);
        has_any = true;
    }
    closedir(listing);
    return has_any;
}

// In a shared cache, another user's link must not lead this daemon to remove files.
void visit_old_versions(const char *cache_folder, void (*visit)(const char *path, void *context), void *context) {
    char folder[PATH_MAX], link[PATH_MAX], plain[PATH_MAX];
    DIR *listing = format_path(folder, "%s/libraries", cache_folder) ? opendir(folder) : NULL;
    if (!listing) return;
    for (struct dirent *file; (file = readdir(listing));) {
        struct stat status;
        if (format_path(link, "%s/%s", folder, file->d_name) && lstat(link, &status) == 0 &&
            status.st_uid == geteuid() && read_link(link, plain) && !visit_name(plain, visit, context))
            unlink(link);
    }
    closedir(listing);
}
