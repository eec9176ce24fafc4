// What libFuzzer calls and offers, and what every target does with the files that it has written.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

// NOLINTBEGIN(readability-identifier-naming)
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t room, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *bytes, size_t size, size_t room);
// NOLINTEND(readability-identifier-naming)

// Reads, diagnoses and renders a folder, as `hangar analyze` and `hangar show` do. Gives the number
// of files that could not be used for any reason but a limit.
size_t examine(char *folder, uint64_t input_hash);

// Changes to one value, which keep a file well formed and so get past its parser.
size_t mutate_text(uint8_t *bytes, size_t size, size_t room, unsigned seed);
void mutate_words(uint8_t *bytes, size_t size, unsigned seed);
void mend_tar_checksums(uint8_t *bytes, size_t size);

static inline void require(bool holds, const char *claim) {
    if (holds)
        return;
    fprintf(stderr, "It is not true that %s.\n", claim);
    abort();
}
