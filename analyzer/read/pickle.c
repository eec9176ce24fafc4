// The data opcodes of Python's pickle protocols 2 to 5.
#include "datum.h"

#include "support/containers.h"

#include <string.h>

enum opcode {
    MARK = '(',
    EMPTY_TUPLE = ')',
    STOP = '.',
    BINBYTES = 'B',
    SHORT_BINBYTES = 'C',
    BINFLOAT = 'G',
    BININT = 'J',
    BININT1 = 'K',
    BININT2 = 'M',
    NONE = 'N',
    BINSTRING = 'T',
    SHORT_BINSTRING = 'U',
    BINUNICODE = 'X',
    EMPTY_LIST = ']',
    APPEND = 'a',
    APPENDS = 'e',
    BINGET = 'h',
    LONG_BINGET = 'j',
    BINPUT = 'q',
    LONG_BINPUT = 'r',
    SETITEM = 's',
    TUPLE = 't',
    SETITEMS = 'u',
    EMPTY_DICT = '}',
    PROTO = 0x80,
    TUPLE1 = 0x85,
    TUPLE2 = 0x86,
    TUPLE3 = 0x87,
    NEWTRUE = 0x88,
    NEWFALSE = 0x89,
    LONG1 = 0x8a,
    SHORT_BINUNICODE = 0x8c,
    BINUNICODE8 = 0x8d,
    MEMOIZE = 0x94,
    FRAME = 0x95,
};

static const char *const runs_code[256] = {
    ['c'] = "GLOBAL",   [0x93] = "STACK_GLOBAL", ['R'] = "REDUCE",  ['b'] = "BUILD",
    ['i'] = "INST",     ['o'] = "OBJ",           [0x81] = "NEWOBJ", [0x92] = "NEWOBJ_EX",
    [0x82] = "EXT1",    [0x83] = "EXT2",         [0x84] = "EXT4",   ['P'] = "PERSID",
    ['Q'] = "BINPERSID"};

// The size of the number that follows an opcode.
static const uint8_t argument_bytes[256] = {
    [BINBYTES] = 4,    [SHORT_BINBYTES] = 1, [BINFLOAT] = 8,    [BININT] = 4,
    [BININT1] = 1,     [BININT2] = 2,        [BINSTRING] = 4,   [SHORT_BINSTRING] = 1,
    [BINUNICODE] = 4,  [BINGET] = 1,         [LONG_BINGET] = 4, [BINPUT] = 1,
    [LONG_BINPUT] = 4, [PROTO] = 1,          [LONG1] = 1,       [SHORT_BINUNICODE] = 1,
    [BINUNICODE8] = 8, [FRAME] = 8};

struct machine {
    struct hg_arena *arena;
    const unsigned char *at, *end;
    HG_ARRAY(struct hg_datum *) stack;
    HG_ARRAY(size_t) marks;
    struct hg_map memo;
    bool cut_short;
};

static bool has(struct machine *m, uint64_t size) {
    m->cut_short = size > (uint64_t)(m->end - m->at);
    return !m->cut_short;
}

static uint64_t take_little_endian(struct machine *m, size_t size) {
    uint64_t value = 0;
    for (size_t i = 0; i < size; i++)
        value |= (uint64_t)*m->at++ << 8 * i;
    return value;
}

static bool push(struct machine *m, struct hg_datum *datum) {
    if (datum && m->stack.count < m->stack.capacity)
        m->stack.items[m->stack.count++] = datum;
    else if (datum)
        *ADD(m->stack) = datum;
    return datum != NULL;
}

static bool push_new(struct machine *m, struct hg_datum model) {
    return push(m, hg_datum_new(m->arena, model));
}

static bool push_number(struct machine *m, int64_t number) {
    return push_new(m, (struct hg_datum){HG_NUMBER, .number = number});
}

static bool push_long(struct machine *m, uint64_t size) {
    if (!has(m, size))
        return false;
    size_t kept = HG_MIN(size, sizeof(uint64_t));
    uint64_t value = take_little_endian(m, kept);
    if (kept && kept < sizeof value && value >> (8 * kept - 1))
        value |= UINT64_MAX << 8 * kept;
    m->at += size - kept;
    return size == kept ? push_number(m, (int64_t)value)
                        : push_new(m, (struct hg_datum){HG_NOTHING});
}

static bool push_float(struct machine *m, uint64_t swapped) {
    struct hg_datum datum = {HG_REAL};
    uint64_t bits = __builtin_bswap64(swapped);
    memcpy(&datum.real, &bits, sizeof bits);
    return push_new(m, datum);
}

static bool push_text(struct machine *m, uint64_t size) {
    if (!has(m, size))
        return false;
    m->at += size;
    return push(m, hg_datum_new_text(m->arena, (const char *)m->at - size, size));
}

// How many items lie above the latest mark, which this removes. SIZE_MAX if there is none.
static size_t since_mark(struct machine *m) {
    if (!m->marks.count || m->marks.items[m->marks.count - 1] > m->stack.count)
        return SIZE_MAX;
    return m->stack.count - m->marks.items[--m->marks.count];
}

static bool make_tuple(struct machine *m, size_t count) {
    if (count > m->stack.count)
        return false;
    struct hg_datum *tuple = hg_datum_new(m->arena, (struct hg_datum){HG_LIST});
    m->stack.count -= count;
    if (count)
        hg_datum_extend(m->arena, tuple, m->stack.items + m->stack.count, count);
    return push(m, tuple);
}

static bool fill(struct machine *m, enum hg_datum_type type, size_t count) {
    if (count >= m->stack.count || (type == HG_DICT && count % 2))
        return false;
    m->stack.count -= count;
    struct hg_datum *container = m->stack.items[m->stack.count - 1];
    if (container->type == type)
        hg_datum_extend(m->arena, container, m->stack.items + m->stack.count, count);
    return container->type == type;
}

static bool remember(struct machine *m, uint64_t key) {
    if (m->stack.count)
        hg_map_put(&m->memo, key, m->stack.items[m->stack.count - 1]);
    return m->stack.count > 0;
}

static bool execute(struct machine *m, enum opcode opcode) {
    if (!has(m, argument_bytes[opcode]))
        return false;
    uint64_t argument = take_little_endian(m, argument_bytes[opcode]);
    switch (opcode) {
    case PROTO:
    case FRAME: return true;
    case MARK: *ADD(m->marks) = m->stack.count; return true;
    case NONE: return push_new(m, (struct hg_datum){HG_NOTHING});
    case NEWTRUE:
    case NEWFALSE: return push_number(m, opcode == NEWTRUE);
    case BININT: return push_number(m, (int32_t)argument);
    case BININT1:
    case BININT2: return push_number(m, (int64_t)argument);
    case LONG1: return push_long(m, argument);
    case BINFLOAT: return push_float(m, argument);
    case BINBYTES:
    case SHORT_BINBYTES:
    case BINSTRING:
    case SHORT_BINSTRING:
    case BINUNICODE:
    case SHORT_BINUNICODE:
    case BINUNICODE8: return push_text(m, argument);
    case EMPTY_TUPLE:
    case EMPTY_LIST: return push_new(m, (struct hg_datum){HG_LIST});
    case EMPTY_DICT: return push_new(m, (struct hg_datum){HG_DICT});
    case TUPLE: return make_tuple(m, since_mark(m));
    case TUPLE1:
    case TUPLE2:
    case TUPLE3: return make_tuple(m, opcode - TUPLE1 + 1);
    case APPEND: return fill(m, HG_LIST, 1);
    case APPENDS: return fill(m, HG_LIST, since_mark(m));
    case SETITEM: return fill(m, HG_DICT, 2);
    case SETITEMS: return fill(m, HG_DICT, since_mark(m));
    case BINPUT:
    case LONG_BINPUT: return remember(m, argument);
    case MEMOIZE: return remember(m, m->memo.count);
    case BINGET:
    case LONG_BINGET: return push(m, hg_map_get(&m->memo, argument));
    default: return false;
    }
}

const struct hg_datum *hg_parse_pickle(struct hg_arena *arena, const char *bytes, size_t size,
                                       struct hg_error *error) {
    const unsigned char *start = (const unsigned char *)bytes, *last;
    struct machine m = {arena, start, start + size};
    do
        last = m.at;
    while (has(&m, 1) && execute(&m, *m.at++));
    const struct hg_datum *result = NULL;
    if (m.cut_short)
        hg_fail(error, "it is cut short");
    else if (*last == STOP && m.stack.count == 1)
        result = m.stack.items[0];
    else if (runs_code[*last])
        hg_fail(error,
                "its pickle has the opcode %s at byte %td, which would import or call code. Hangar "
                "reads only data",
                runs_code[*last], last - start);
    else
        hg_fail(error, "its pickle is damaged or is not plain data: opcode 0x%02x at byte %td",
                *last, last - start);
    free(m.stack.items);
    free(m.marks.items);
    hg_map_free(&m.memo);
    return result;
}
