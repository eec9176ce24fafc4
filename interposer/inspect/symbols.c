#include "symbols.h"

#include <elf.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "demangle.h"

enum {
    BATCH = 2048, // symbols per read
    MAX_SECTIONS = 512,
    MAX_NAME = 1024,
    BLOCK = 4096,
    FILTER_SIZE = 4096,
    IDENTIFYING_PREFIX = 1024, // the headers, and usually the build id
};

// Tables are streamed past the few addresses that we want, so a huge library costs no memory. They
// are read and not mapped, because a mapping turns a truncated file into SIGBUS.
struct search {
    int fd;
    uintptr_t bias;
    struct hg_symbol *wanted;
    size_t count;
    bool block_is_wanted[FILTER_SIZE]; // spares nearly every symbol the binary search
    char name[MAX_NAME];
    unsigned char in_file[IDENTIFYING_PREFIX], in_memory[IDENTIFYING_PREFIX];
    Elf64_Shdr sections[MAX_SECTIONS];
    Elf64_Sym batch[BATCH];
};

static bool read_at(const struct search *search, uint64_t offset, void *into, size_t size) {
    return pread(search->fd, into, size, (off_t)offset) == (ssize_t)size;
}

static size_t first_at_or_after(const struct search *search, uintptr_t address) {
    size_t low = 0;
    for (size_t high = search->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (search->wanted[middle].address < address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

// Of aliases, the shortest is the public one: MPI_Bcast and not PMPI_Bcast, poll and not __poll.
static void offer(struct hg_symbol *symbol, const char *name, uint64_t size) {
    if (symbol->name &&
        (size > symbol->size || (size == symbol->size && strlen(name) >= strlen(symbol->name))))
        return;
    char *copy = strdup(name);
    if (!copy)
        return;
    free(symbol->name);
    symbol->name = copy;
    symbol->size = size;
}

static void match(struct search *search, const Elf64_Sym *function, const Elf64_Shdr *strings) {
    uintptr_t start = search->bias + function->st_value;
    bool may_cover = search->block_is_wanted[start / BLOCK % FILTER_SIZE] ||
                     search->block_is_wanted[(start + function->st_size) / BLOCK % FILTER_SIZE] ||
                     function->st_size > BLOCK;
    if (!may_cover || ELF64_ST_TYPE(function->st_info) != STT_FUNC ||
        function->st_shndx == SHN_UNDEF)
        return;
    size_t first = first_at_or_after(search, start), end = first;
    while (end < search->count && search->wanted[end].address - start < function->st_size)
        end++;
    if (end == first || function->st_name >= strings->sh_size)
        return;
    ssize_t length = pread(search->fd, search->name, MAX_NAME - 1,
                           (off_t)(strings->sh_offset + function->st_name));
    if (length <= 0 || !search->name[0])
        return;
    search->name[length] = '\0';
    for (size_t i = first; i < end; i++)
        offer(&search->wanted[i], search->name, function->st_size);
}

static void scan_table(struct search *search, const Elf64_Shdr *table, const Elf64_Shdr *strings) {
    uint64_t total = table->sh_size / sizeof(Elf64_Sym);
    for (uint64_t done = 0; done < total; done += BATCH) {
        size_t count = total - done < BATCH ? total - done : BATCH;
        if (!read_at(search, table->sh_offset + done * sizeof(Elf64_Sym), search->batch,
                     count * sizeof(Elf64_Sym)))
            return;
        for (size_t i = 0; i < count; i++)
            match(search, &search->batch[i], strings);
    }
}

static void scan_tables(struct search *search, size_t section_count, uint32_t type) {
    for (size_t i = 0; i < section_count; i++) {
        const Elf64_Shdr *table = &search->sections[i];
        if (table->sh_type == type && table->sh_link < section_count)
            scan_table(search, table, &search->sections[table->sh_link]);
    }
}

static bool all_named(const struct search *search) {
    for (size_t i = 0; i < search->count; i++)
        if (!search->wanted[i].name)
            return false;
    return true;
}

static bool search_file(struct search *search, const struct hg_module *module,
                        struct hg_peek *peek) {
    if (!read_at(search, 0, search->in_file, IDENTIFYING_PREFIX) ||
        !hg_peek(peek, module->image, search->in_memory, IDENTIFYING_PREFIX) ||
        memcmp(search->in_file, search->in_memory, IDENTIFYING_PREFIX) != 0)
        return false;
    Elf64_Ehdr file;
    memcpy(&file, search->in_file, sizeof file);
    size_t section_count = file.e_shnum < MAX_SECTIONS ? file.e_shnum : MAX_SECTIONS;
    if (!read_at(search, file.e_shoff, search->sections, section_count * sizeof(Elf64_Shdr)))
        return false;
    scan_tables(search, section_count, SHT_DYNSYM);
    if (!all_named(search))
        scan_tables(search, section_count, SHT_SYMTAB);
    return true;
}

bool hg_symbols_find(const struct hg_module *module, struct hg_peek *peek,
                     struct hg_symbol *symbols, size_t count) {
    if (!module->image || module->path[0] != '/')
        return true; // generated code and the vDSO have no file
    struct search *search = calloc(1, sizeof *search);
    if (!search)
        return false;
    search->fd = open(module->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    search->bias = module->bias;
    search->wanted = symbols;
    search->count = count;
    for (size_t i = 0; i < count; i++)
        search->block_is_wanted[symbols[i].address / BLOCK % FILTER_SIZE] = true;
    bool searched = search->fd >= 0 && search_file(search, module, peek);
    if (search->fd >= 0)
        close(search->fd);
    free(search);
    for (size_t i = 0; i < count; i++)
        if (symbols[i].name)
            symbols[i].name = hg_demangle(symbols[i].name);
    return searched;
}
