#include "fuzzer.h"

#include "signature.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

enum {
    MAX_TOKEN = 512
};

// Left out are numbers that would pass for the size of a huge job, since those only take time.
static const uint64_t edges[] = {255,        256,       1U << 21,  INT32_MAX, 1U << 31,
                                 UINT32_MAX, 1UL << 32, INT64_MAX, 1UL << 63, UINT64_MAX - 1,
                                 UINT64_MAX};

static uint64_t next(uint64_t *random) {
    return *random = hg_mix(*random, 1);
}

static uint64_t another_number(uint64_t number, uint64_t *random) {
    switch (next(random) % 4) {
    case 0: return edges[next(random) % HG_COUNT(edges)];
    case 1: return next(random) % 10;
    case 2: return number + next(random) % 5 - 2;
    default: return number ^ UINT64_C(1) << (21 + next(random) % 51) % 64;
    }
}

struct token {
    size_t at, size;
};

typedef bool belongs(uint8_t letter);

static bool in_number(uint8_t letter) {
    return isdigit(letter);
}

static bool in_word(uint8_t letter) {
    return isalpha(letter) || letter == '_';
}

static bool in_line(uint8_t letter) {
    return letter != '\n';
}

static bool in_record(uint8_t letter) {
    return letter != '{' && letter != '}';
}

static struct token pick(const uint8_t *bytes, size_t size, belongs *in_token, uint64_t *random) {
    struct token token = {next(random) % size};
    while (token.at < size && !in_token(bytes[token.at]))
        token.at++;
    for (size_t back = 0; back < MAX_TOKEN && token.at && in_token(bytes[token.at - 1]); back++)
        token.at--;
    while (token.at + token.size < size && token.size < MAX_TOKEN &&
           in_token(bytes[token.at + token.size]))
        token.size++;
    return token;
}

static size_t replace(uint8_t *bytes, size_t size, size_t room, struct token old, const char *text,
                      size_t length) {
    if (size - old.size + length > room)
        return size;
    memmove(bytes + old.at + length, bytes + old.at + old.size, size - old.at - old.size);
    memcpy(bytes + old.at, text, length);
    return size - old.size + length;
}

static size_t change_number(uint8_t *bytes, size_t size, size_t room, uint64_t *random) {
    char text[MAX_TOKEN + 1] = "";
    struct token old = pick(bytes, size, in_number, random);
    memcpy(text, bytes + old.at, old.size);
    uint64_t number = another_number(strtoull(text, NULL, 10), random);
    snprintf(text, sizeof text, "%s%" PRIu64, next(random) % 16 ? "" : "-", number);
    return replace(bytes, size, room, old, text, strlen(text));
}

// Puts another of the input's numbers, words, lines or records in the place of one, or nothing.
static size_t borrow_token(uint8_t *bytes, size_t size, size_t room, uint64_t *random) {
    static belongs *const kinds[] = {in_number, in_word, in_line, in_record};
    belongs *kind = kinds[next(random) % HG_COUNT(kinds)];
    struct token old = pick(bytes, size, kind, random), other = pick(bytes, size, kind, random);
    char text[MAX_TOKEN];
    memcpy(text, bytes + other.at, other.size);
    return replace(bytes, size, room, old, text, next(random) % 8 ? other.size : 0);
}

// A pickle's small numbers, and its references to what came before, are the byte after an opcode.
static void change_operand(uint8_t *bytes, size_t size, uint64_t *random) {
    static const char opcodes[] = "KKhhMJ";
    size_t at = next(random) % size;
    uint8_t *opcode = memchr(bytes + at, opcodes[next(random) % strlen(opcodes)], size - at - 1);
    if (opcode)
        opcode[1] = (uint8_t)another_number(opcode[1], random);
}

size_t mutate_text(uint8_t *bytes, size_t size, size_t room, unsigned seed) {
    uint64_t random = seed;
    if (!size || next(&random) % 3 == 0)
        return LLVMFuzzerMutate(bytes, size, room);
    if (memmem(bytes, size, "\x80\x02", 2) && next(&random) % 4) {
        change_operand(bytes, size, &random);
        return size;
    }
    return (next(&random) % 2 ? change_number : borrow_token)(bytes, size, room, &random);
}

void mutate_words(uint8_t *bytes, size_t size, unsigned seed) {
    uint64_t random = seed, word = 0;
    size_t words = size / sizeof word, at = 0;
    // Most of a ring is unused and zero, and a change there does nothing.
    for (int tries = 0; words && !word && tries < 8; tries++)
        memcpy(&word, bytes + (at = next(&random) % words * sizeof word), sizeof word);
    if (!words)
        return;
    size_t width = (size_t[]){1, 4, 8}[next(&random) % 3];
    at += next(&random) % (sizeof word / width) * width;
    word = 0;
    memcpy(&word, bytes + at, width);
    word = another_number(word, &random);
    memcpy(bytes + at, &word, width);
}

void mend_tar_checksums(uint8_t *bytes, size_t size) {
    enum {
        BLOCK = 512,
        SUM_AT = 148,
        SUM_SIZE = 8,
        MAGIC_AT = 257,
    };
    for (size_t at = 0; at + BLOCK <= size; at += BLOCK) {
        uint8_t *magic = memmem(bytes + at + MAGIC_AT, size - at - MAGIC_AT, "ustar", 5);
        if (!magic || (at = (size_t)(magic - bytes) - MAGIC_AT) + BLOCK > size)
            return;
        unsigned sum = 0;
        memset(bytes + at + SUM_AT, ' ', SUM_SIZE);
        for (size_t i = 0; i < BLOCK; i++)
            sum += bytes[at + i];
        snprintf((char *)bytes + at + SUM_AT, SUM_SIZE, "%06o", sum);
    }
}
