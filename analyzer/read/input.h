// A file's content, unpacked as it is needed. Text comes without a byte order mark, and UTF-16 as
// its ASCII.
#pragma once

#include "support/bounds.h"

#include <stdint.h>
#include <zstd.h>

struct hg_input {
    const char *path;
    char *text; // what has been read so far, with a NUL after it
    size_t size;
    bool at_end;
    bool failed; // `error` says why; `text` holds what came before
    struct hg_error error;

    int fd;
    size_t capacity;
    ZSTD_DCtx *zstd; // at most one of these two is set
    struct z_stream_s *gzip;
    enum {
        HG_BYTES,
        HG_UTF16_LE,
        HG_UTF16_BE
    } encoding;
    uint64_t unpacked; // bytes so far
    bool in_frame;
    char packed[16 << 10];
    ZSTD_inBuffer unread;
};

// Also reads the first part, by which a reader knows its format.
bool hg_input_open(struct hg_input *input, const char *path);
// Reads more. False at the end, and on a failure.
bool hg_input_more(struct hg_input *input);
// Reads to the end. False on a failure.
bool hg_input_all(struct hg_input *input);
// Forgets the start of the text, so that a log of any length can be read.
void hg_input_drop(struct hg_input *input, size_t size);
// Whether the text so far has this in it.
bool hg_input_has(const struct hg_input *input, const char *mark);
void hg_input_close(struct hg_input *input);
