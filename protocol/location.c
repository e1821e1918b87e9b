#include "protocol/location.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "build_id.h"
#include "protocol/error.h"
#include "util/files.h"

enum { SOCKET_NAME_BYTES = 32 };

bool is_private_folder(const char *path) {
    struct stat status;
    if (lstat(path, &status) != 0 && ((mkdir(path, 0700) != 0 && errno != EEXIST) || lstat(path, &status) != 0))
        return false;
    return S_ISDIR(status.st_mode) && status.st_uid == geteuid() && !(status.st_mode & 077);
}

// /tmp comes first because it is the same in a login, a batch job and a notebook server.
static kjit_status find_runtime_folder(char *folder) {
    const char *parents[] = {"/tmp", setting("XDG_RUNTIME_DIR"), setting("TMPDIR"), "/dev/shm"};
    for (size_t i = 0; i < COUNT(parents); i++) {
        if (parents[i] && *parents[i] == '/' && format_path(folder, "%s/kjit-%u", parents[i], (unsigned)geteuid()) &&
            strlen(folder) + SOCKET_NAME_BYTES < sizeof((struct sockaddr_un){0}.sun_path) && is_private_folder(folder))
            return KJIT_OK;
    }
    return fail(KJIT_ERROR_SYSTEM,
                "no place for the daemon's socket: /tmp/kjit-%u is not a private folder of this "
                "user, and XDG_RUNTIME_DIR, TMPDIR and /dev/shm offer none",
                (unsigned)geteuid());
}

static bool find_cache_folder(const char *runtime_folder, Location *location) {
    char folder[PATH_MAX], working_folder[PATH_MAX], *resolved = location->cache;
    const char *chosen = setting("KJIT_CACHE_DIR"), *caches = setting("XDG_CACHE_HOME"), *home = setting("HOME");
    bool named = chosen   ? format_path(folder, "%s", chosen)
                 : caches ? format_path(folder, "%s/kjit", caches)
                 : home   ? format_path(folder, "%s/.cache/kjit", home)
                          : format_path(folder, "%s/cache", runtime_folder);
    location->is_makeshift = !chosen && !caches && !home;
    if (!named) return false;
    if (realpath(folder, resolved) || (make_folders(folder, 0700) && realpath(folder, resolved))) return true;
    if (*folder == '/') return format_path(resolved, "%s", folder); // the daemon will say that it can't store there
    return getcwd(working_folder, sizeof working_folder) && format_path(resolved, "%s/%s", working_folder, folder);
}

uint64_t location_settings(void) {
    const char *values[] = {setting("KJIT_CACHE_DIR"), setting("XDG_CACHE_HOME"), setting("HOME")};
    for (size_t i = 0; i < COUNT(values); i++)
        if (values[i])
            return *values[i] == '/' ? XXH3_64bits_withSeed(values[i], strlen(values[i]), i + geteuid() * COUNT(values))
                                     : 0;
    return 0;
}

kjit_status locate(Location *location) {
    char folder[PATH_MAX], host[HOST_NAME_MAX + 1] = "", path[PATH_MAX];
    TRY(find_runtime_folder(folder));
    if (!find_cache_folder(folder, location))
        return fail(KJIT_ERROR_REQUEST, "can't use the cache folder's path: %s", strerror(errno));
    gethostname(host, sizeof host - 1);
    XXH64_hash_t hash = XXH3_64bits(KJIT_BUILD_ID, sizeof KJIT_BUILD_ID);
    hash = XXH3_64bits_withSeed(host, strlen(host), hash);
    hash = XXH3_64bits_withSeed(location->cache, strlen(location->cache), hash);
    format_path(path, "%s/%016llx.sock", folder, (unsigned long long)hash);
    location->socket = (struct sockaddr_un){.sun_family = AF_UNIX};
    memcpy(location->socket.sun_path, path, strlen(path) + 1);
    return KJIT_OK;
}

bool peer_is_this_user(int fd) {
    struct ucred peer;
    socklen_t size = sizeof peer;
    return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == geteuid();
}
