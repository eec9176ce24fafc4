#include "input.h"

#include "support/containers.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

enum {
    STEP_BYTES = 32 << 10
};

static bool fail(struct hg_input *input, const char *why) {
    input->failed = input->at_end = true;
    return hg_fail(&input->error, "%s", why);
}

static bool refill(struct hg_input *input) {
    ssize_t size;
    do
        size = read(input->fd, input->packed, sizeof input->packed);
    while (size < 0 && errno == EINTR);
    if (size < 0)
        return fail(input, strerror(errno));
    input->unread = (ZSTD_inBuffer){input->packed, (size_t)size, 0};
    return true;
}

static bool unpack(struct hg_input *input, ZSTD_outBuffer *output) {
    ZSTD_inBuffer *unread = &input->unread;
    if (!input->zstd) {
        output->pos = unread->size - unread->pos;
        memcpy(output->dst, input->packed + unread->pos, output->pos);
        unread->pos = unread->size;
        return true;
    }
    if (!unread->size && !input->in_frame)
        return true;
    size_t wanted = ZSTD_decompressStream(input->zstd, output, unread);
    if (ZSTD_isError(wanted))
        return fail(input, "its zstd data is damaged");
    input->in_frame = wanted != 0;
    return true;
}

bool hg_input_more(struct hg_input *input) {
    if (input->at_end)
        return false;
    if (input->size >= HG_MAX_INPUT_BYTES)
        return fail(input, "it holds more than the limit of 1 GiB");
    if (input->capacity <= input->size + STEP_BYTES) {
        input->capacity = HG_MIN(2 * input->size, HG_MAX_INPUT_BYTES) + STEP_BYTES + 1;
        input->text = hg_must(realloc(input->text, input->capacity));
    }
    ZSTD_outBuffer output = {input->text + input->size, STEP_BYTES, 0};
    while (!output.pos && !input->at_end) {
        if ((input->unread.pos == input->unread.size && !refill(input)) || !unpack(input, &output))
            break;
        input->at_end = !output.pos && !input->unread.size;
        if (input->at_end && input->in_frame)
            fail(input, "it is cut short");
    }
    input->size += output.pos;
    input->text[input->size] = '\0';
    return output.pos > 0;
}

bool hg_input_open(struct hg_input *input, const char *path) {
    *input = (struct hg_input){.path = path, .text = NEW(char, 1)};
    input->fd = open(path, O_RDONLY | O_CLOEXEC);
    if (input->fd < 0)
        return fail(input, strerror(errno));
    if (!refill(input))
        return false;
    if (input->unread.size >= 4 && memcmp(input->packed, "\x28\xb5\x2f\xfd", 4) == 0)
        input->zstd = hg_must(ZSTD_createDCtx());
    return hg_input_more(input) || !input->failed;
}

bool hg_input_all(struct hg_input *input) {
    while (hg_input_more(input)) {
    }
    return !input->failed;
}

void hg_input_close(struct hg_input *input) {
    if (input->fd >= 0)
        close(input->fd);
    ZSTD_freeDCtx(input->zstd);
    free(input->text);
}
