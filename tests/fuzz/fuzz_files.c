// Any evidence that `hangar analyze` reads. The seeds and the dictionary aim it at one reader.
#include "bundle.h"
#include "fuzzer.h"

#include "signature.h"

size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t room, unsigned seed) {
    size = mutate_text(bytes, size, room, seed);
    mend_tar_checksums(bytes, size);
    return size;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    static char folder[PATH_MAX];
    struct part parts[MAX_PARTS];
    if (!folder[0])
        scratch_folder("files", folder);
    for (size_t i = 0, count = split_bundle(bytes, size, parts); i < count; i++)
        write_part(folder, &parts[i]);
    examine(folder, hg_hash_bytes(0, bytes, size));
    empty_folder(folder);
    return 0;
}
