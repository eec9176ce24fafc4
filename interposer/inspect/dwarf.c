#include "dwarf.h"

// The DW_EH_PE_* values.
enum {
    FORMAT_MASK = 0x0f,
    NATIVE = 0x00,
    ULEB = 0x01,
    UNSIGNED_2 = 0x02,
    UNSIGNED_4 = 0x03,
    UNSIGNED_8 = 0x04,
    SLEB = 0x09,
    SIGNED_2 = 0x0a,
    SIGNED_4 = 0x0b,
    SIGNED_8 = 0x0c,
    BASE_MASK = 0x70,
    PC_RELATIVE = 0x10,
};

uint64_t hg_dwarf_unsigned(struct hg_dwarf *reader, size_t size) {
    uint64_t value = 0;
    reader->failed = reader->failed || !hg_peek(reader->peek, reader->at, &value, size);
    reader->at += size;
    return reader->failed ? 0 : value;
}

static int64_t extend_sign(uint64_t value, unsigned bits) {
    uint64_t sign = (uint64_t)1 << (bits < 64 ? bits - 1 : 63);
    return (int64_t)((value ^ sign) - sign);
}

int64_t hg_dwarf_signed(struct hg_dwarf *reader, size_t size) {
    return extend_sign(hg_dwarf_unsigned(reader, size), 8 * size);
}

static uint64_t read_leb(struct hg_dwarf *reader, unsigned *bits) {
    uint64_t value = 0, byte;
    *bits = 0;
    do {
        byte = hg_dwarf_unsigned(reader, 1);
        value |= (byte & 0x7f) << *bits;
        *bits += 7;
    } while (byte & 0x80 && *bits < 64);
    return value;
}

uint64_t hg_dwarf_uleb(struct hg_dwarf *reader) {
    unsigned bits;
    return read_leb(reader, &bits);
}

int64_t hg_dwarf_sleb(struct hg_dwarf *reader) {
    unsigned bits;
    uint64_t value = read_leb(reader, &bits);
    return extend_sign(value, bits);
}

uintptr_t hg_dwarf_pointer(struct hg_dwarf *reader, unsigned encoding) {
    uintptr_t base = (encoding & BASE_MASK) == PC_RELATIVE ? reader->at : 0;
    switch (encoding & FORMAT_MASK) {
    case NATIVE:
    case UNSIGNED_8:
    case SIGNED_8: return base + hg_dwarf_unsigned(reader, 8);
    case ULEB: return base + hg_dwarf_uleb(reader);
    case UNSIGNED_2: return base + hg_dwarf_unsigned(reader, 2);
    case UNSIGNED_4: return base + hg_dwarf_unsigned(reader, 4);
    case SLEB: return base + hg_dwarf_sleb(reader);
    case SIGNED_2: return base + hg_dwarf_signed(reader, 2);
    case SIGNED_4: return base + hg_dwarf_signed(reader, 4);
    default: reader->failed = true; return 0;
    }
}
