#include "bundle.h"

#include "fuzzer.h"
#include "system.h"

#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define OPENING "\n==> "
#define CLOSING " <==\n"

static void set_name(struct part *part, const uint8_t *name, size_t size) {
    for (size_t i = 0; i < size; i++)
        part->name[i] = isalnum(name[i]) || (i && name[i] == '.') ? (char)name[i] : '_';
    part->name[size] = '\0';
}

size_t split_bundle(const uint8_t *bytes, size_t size, struct part parts[MAX_PARTS]) {
    const uint8_t *end = bytes + size, *at = bytes;
    struct part *part = parts;
    *part = (struct part){"first", bytes, size};
    while (part + 1 < parts + MAX_PARTS &&
           (at = memmem(at, (size_t)(end - at), OPENING, strlen(OPENING)))) {
        const uint8_t *heading = at, *name = at += strlen(OPENING);
        const uint8_t *closing =
            memmem(name, HG_MIN((size_t)(end - name), sizeof part->name), CLOSING, strlen(CLOSING));
        if (!closing || closing == name)
            continue;
        part->size = (size_t)(heading - part->bytes);
        part += part > parts || part->size;
        set_name(part, name, (size_t)(closing - name));
        part->bytes = at = closing + strlen(CLOSING);
        part->size = (size_t)(end - at);
    }
    return (size_t)(part - parts) + 1;
}

static char root[PATH_MAX];

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place) {
    (void)status, (void)type, (void)place;
    return remove(path);
}

static void remove_root(void) {
    nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

void scratch_folder(const char *name, char folder[PATH_MAX]) {
    if (!root[0]) {
        const char *base = getenv("TMPDIR");
        snprintf(root, sizeof root, "%s/hangar-fuzz-XXXXXX", base ? base : "/tmp");
        require(mkdtemp(root), "a scratch folder can be made");
        atexit(remove_root);
    }
    snprintf(folder, PATH_MAX, "%s/%s", root, name);
    require(hg_make_folder(folder, &(struct hg_error){0}), "a scratch folder can be made");
}

void write_part(const char *folder, const struct part *part) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, part->name);
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    require(fd >= 0 && write(fd, part->bytes, part->size) == (ssize_t)part->size,
            "the scratch folder can be written");
    close(fd);
}

void empty_folder(const char *folder) {
    DIR *listing = opendir(folder);
    require(listing, "the scratch folder can be listed");
    for (struct dirent *entry; (entry = readdir(listing));)
        unlinkat(dirfd(listing), entry->d_name, 0);
    closedir(listing);
}
