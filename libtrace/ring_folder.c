#include "ring_folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define RING_SUFFIX ".ring"

bool hg_ring_folder(const struct hg_settings *settings, char folder[PATH_MAX],
                    struct hg_error *error) {
    char base[PATH_MAX];
    struct stat status;
    hg_absolute_path(settings->ring_dir, base, sizeof base);
    snprintf(folder, PATH_MAX, "%s/hangar-%u", base, geteuid());
    if (!hg_make_folder(folder, error))
        return false;
    if (lstat(folder, &status) != 0)
        return hg_fail(error, "cannot use %s: %s", folder, strerror(errno));
    if (!S_ISDIR(status.st_mode) || status.st_uid != geteuid() ||
        (status.st_mode & (S_IWGRP | S_IWOTH)))
        return hg_fail(error,
                       "%s is not a private folder of this user. Remove it or set "
                       "HANGAR_RING_DIR",
                       folder);
    return true;
}

void hg_ring_new_path(const char *folder, char path[PATH_MAX]) {
    snprintf(path, PATH_MAX, "%s/%d-%" PRIx64 RING_SUFFIX, folder, getpid(),
             hg_clock_us(CLOCK_REALTIME));
}

// A process that is killed while it makes its ring leaves a file with no header. True for such a
// file, which is removed unless its maker is still at work.
static bool drop_if_unpublished(const char *path) {
    uint64_t magic = 0;
    int fd = hg_above_stdio(open(path, O_RDWR | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK));
    if (fd < 0)
        return errno == ENOENT;
    bool unpublished = pread(fd, &magic, sizeof magic, 0) >= 0 && !magic;
    if (unpublished && hg_ring_lock(fd, HG_LOCK_OWNER) && pread(fd, &magic, sizeof magic, 0) >= 0 &&
        !magic)
        unlink(path);
    close(fd);
    return unpublished;
}

void hg_each_ring(const char *folder, const char *own_path, bool warn,
                  void (*visit)(struct hg_ring *ring, void *context), void *context) {
    DIR *listing = opendir(folder);
    if (!listing)
        return;
    for (struct dirent *entry; (entry = readdir(listing));) {
        if (!hg_ends_with(entry->d_name, RING_SUFFIX) ||
            (own_path && strcmp(entry->d_name, hg_basename(own_path)) == 0))
            continue;
        char path[PATH_MAX];
        struct hg_ring ring;
        struct hg_error error;
        snprintf(path, sizeof path, "%s/%s", folder, entry->d_name);
        if (hg_ring_open(&ring, path, &error)) {
            visit(&ring, context);
            hg_ring_close(&ring);
        } else if (!drop_if_unpublished(path) && warn) {
            hg_warn("%s", error.text);
        }
    }
    closedir(listing);
}
