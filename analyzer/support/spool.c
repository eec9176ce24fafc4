#include "spool.h"

#include "containers.h"

#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

static struct {
    pthread_mutex_t lock;
    int fd;
    size_t copies;
    uint64_t size;
} spool = {PTHREAD_MUTEX_INITIALIZER, -1};

// Not O_TMPFILE, which network file systems lack.
static int open_nameless(void) {
    const char *folder = getenv("TMPDIR");
    char *path = hg_format("%s/.hangar-XXXXXX", folder && *folder ? folder : "/tmp");
    int fd = mkostemp(path, O_CLOEXEC);
    if (fd >= 0)
        unlink(path);
    free(path);
    return fd;
}

bool hg_copy_make(struct hg_copy *copy, const char *bytes, size_t size) {
    if (!size)
        return false;
    pthread_mutex_lock(&spool.lock);
    if (!spool.copies++)
        spool.fd = open_nameless();
    *copy = (struct hg_copy){spool.size, size};
    spool.size += size;
    pthread_mutex_unlock(&spool.lock);
    if (spool.fd >= 0 && pwrite(spool.fd, bytes, size, (off_t)copy->offset) == (ssize_t)size)
        return true;
    hg_copy_release(copy);
    return false;
}

size_t hg_copy_read(const struct hg_copy *copy, uint64_t from, char *to, size_t size) {
    ssize_t got =
        pread(spool.fd, to, HG_MIN(size, copy->size - from), (off_t)(copy->offset + from));
    return got < 0 ? 0 : (size_t)got;
}

void hg_copy_release(struct hg_copy *copy) {
    if (!copy->size)
        return;
    *copy = (struct hg_copy){0};
    pthread_mutex_lock(&spool.lock);
    if (!--spool.copies) {
        if (spool.fd >= 0)
            close(spool.fd);
        spool.fd = -1;
        spool.size = 0;
    }
    pthread_mutex_unlock(&spool.lock);
}
