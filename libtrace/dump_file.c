#include "dump_file.h"

#include "system.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

bool hg_dump_file_open(struct hg_dump_file *file, const char *path, struct hg_error *error) {
    *file = (struct hg_dump_file){0};
    const char *name = hg_basename(path);
    snprintf(file->temporary, sizeof file->temporary, "%.*s.%s.XXXXXX", (int)(name - path), path,
             name);
    file->fd = hg_above_stdio(mkostemp(file->temporary, O_CLOEXEC));
    if (file->fd < 0)
        return hg_fail(error, "cannot write %s: %s", path, strerror(errno));
    file->compressor = ZSTD_createCCtx();
    if (file->compressor)
        ZSTD_CCtx_setParameter(file->compressor, ZSTD_c_checksumFlag, 1);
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
    if (!file->failure)
        return true;
    unlink(file->temporary);
    return hg_fail(error, "cannot write %s: %s", path, strerror(file->failure));
}
