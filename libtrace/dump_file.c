#include "dump_file.h"

#include "signature.h"
#include "system.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

uint64_t hg_drafter(void) {
    static _Thread_local uint64_t drafter;
    static _Thread_local pid_t pid;
    if (pid != getpid()) {
        pid = getpid();
        drafter = hg_mix(hg_mix(hg_clock_us(CLOCK_REALTIME), (uint64_t)pid), (uintptr_t)&pid) | 1;
    }
    return drafter;
}

void hg_draft_path(const char *dump_path, uint64_t drafter, char path[PATH_MAX]) {
    const char *name = hg_basename(dump_path);
    snprintf(path, PATH_MAX, "%.*s.%.*s.%016" PRIx64, (int)(name - dump_path), dump_path,
             (int)strcspn(name, "."), name, drafter);
}

// A history repeats itself with every training step. Only the long-distance matcher finds that
// among so many short matches. The tables are small, since they are part of the job's memory.
static void tune(ZSTD_CCtx *compressor) {
    static const struct {
        ZSTD_cParameter name;
        int value;
    } parameters[] = {
        {ZSTD_c_checksumFlag, 1},
        {ZSTD_c_compressionLevel, 6},
        {ZSTD_c_windowLog, 19},
        {ZSTD_c_hashLog, 15},
        {ZSTD_c_chainLog, 15},
        {ZSTD_c_minMatch, 6},
        {ZSTD_c_enableLongDistanceMatching, 1},
        {ZSTD_c_ldmMinMatch, 256},
    };
    for (size_t i = 0; i < HG_COUNT(parameters); i++)
        ZSTD_CCtx_setParameter(compressor, parameters[i].name, parameters[i].value);
}

bool hg_dump_file_open(struct hg_dump_file *file, const char *path, struct hg_error *error) {
    *file = (struct hg_dump_file){0};
    hg_draft_path(path, hg_drafter(), file->temporary);
    file->fd = hg_above_stdio(open(file->temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
    if (file->fd < 0)
        return hg_fail(error, "cannot write %s: %s", path, strerror(errno));
    fchmod(file->fd, 0600); // whatever the umask
    file->compressor = ZSTD_createCCtx();
    if (file->compressor)
        tune(file->compressor);
    else
        file->failure = ENOMEM;
    return true;
}

static void write_all(struct hg_dump_file *file, const char *bytes, size_t size) {
    while (size && !file->failure) {
        ssize_t written = write(file->fd, bytes, size);
        if (written >= 0) {
            bytes += written;
            size -= (size_t)written;
        } else if (errno != EINTR) {
            file->failure = errno;
        }
    }
}

static void compress(struct hg_dump_file *file, const char *text, ZSTD_EndDirective mode) {
    char buffer[16 << 10];
    ZSTD_inBuffer input = {text, strlen(text), 0};
    while (!file->failure) {
        ZSTD_outBuffer output = {buffer, sizeof buffer, 0};
        size_t unflushed = ZSTD_compressStream2(file->compressor, &output, &input, mode);
        if (ZSTD_isError(unflushed))
            file->failure = ENOMEM;
        write_all(file, buffer, output.pos);
        if (mode == ZSTD_e_end ? unflushed == 0 : input.pos == input.size)
            return;
    }
}

void hg_dump_file_put(struct hg_dump_file *file, const char *text) {
    if (text)
        compress(file, text, ZSTD_e_continue);
    else if (!file->failure)
        file->failure = ENOMEM;
}

void hg_dump_file_end_frame(struct hg_dump_file *file) {
    compress(file, "", ZSTD_e_end);
}

bool hg_dump_file_close(struct hg_dump_file *file, const char *path, struct hg_error *error) {
    hg_dump_file_end_frame(file);
    ZSTD_freeCCtx(file->compressor);
    if (close(file->fd) != 0 && !file->failure)
        file->failure = errno;
    if (!file->failure && rename(file->temporary, path) != 0)
        file->failure = errno;
    // Whoever wrote the process's last dump meanwhile has removed our draft.
    if (file->failure == ENOENT && access(path, F_OK) == 0)
        return true;
    if (!file->failure)
        return true;
    unlink(file->temporary);
    return hg_fail(error, "cannot write %s: %s", path, strerror(file->failure));
}
