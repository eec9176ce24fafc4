#include "callsite.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "caller_state.h"
#include "frameworks.h"
#include "hot_path.h"
#include "modules.h"
#include "python_objects.h"
#include "symbols.h"
#include "system.h"
#include "utf8.h"

enum {
    MEMO_BUCKETS = 512,
    MEMO_WAYS = 4,
    KNOWN_KEYS = 512,
    MEMO_VALUE_MASK = (1 << 24) - 1,
    LINE_TABLE_SAMPLE = 128, // bytes hashed at each end of a long table
};

struct site {
    uintptr_t frame, code;
};

// Remembers each code object's origin and each instruction's line. Python reuses the address of a
// freed object at once, so the hash covers the code's serial number, or before 3.12 its contents.
// An entry is one word, the hash's top above the value, so threads need no lock.
static _Atomic uint64_t memo[MEMO_BUCKETS][MEMO_WAYS];

static inline bool recall(uint64_t hash, uint32_t *value) {
    for (int way = 0; way < MEMO_WAYS; way++) {
        uint64_t entry =
            atomic_load_explicit(&memo[hash % MEMO_BUCKETS][way], memory_order_relaxed);
        if (entry && (entry ^ hash) <= MEMO_VALUE_MASK) {
            *value = entry & MEMO_VALUE_MASK;
            return true;
        }
    }
    return false;
}

static void remember(uint64_t hash, uint32_t value) {
    if (value > MEMO_VALUE_MASK)
        return;
    _Atomic uint64_t *bucket = memo[hash % MEMO_BUCKETS];
    for (int way = MEMO_WAYS - 1; way > 0; way--)
        atomic_store_explicit(&bucket[way],
                              atomic_load_explicit(&bucket[way - 1], memory_order_relaxed),
                              memory_order_relaxed);
    atomic_store_explicit(bucket, (hash & ~(uint64_t)MEMO_VALUE_MASK) | value,
                          memory_order_relaxed);
}

static inline uint64_t mix(uint64_t left, uint64_t right) {
    __uint128_t product = (__uint128_t)(left ^ 0x9e3779b97f4a7c15U) * (right ^ 0xd6e8feb86659fd93U);
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static inline uint64_t hash_bytes(uint64_t hash, uintptr_t start, size_t size) {
    hash ^= size * 0xc2b2ae3d27d4eb4fU;
    if (size < 8) {
        uint64_t word = 0;
        for (size_t at = 0; at < size; at++)
            word = word << 8 | *(const uint8_t *)(start + at);
        return mix(word, hash);
    }
    if (size < 16)
        return mix(hg_py_word(NULL, start), hg_py_word(NULL, start + size - 8) ^ hash);
    uintptr_t last = start + size - 16;
    for (uintptr_t at = start; at < last; at += 16)
        hash = mix(hg_py_word(NULL, at), hg_py_word(NULL, at + 8) ^ hash);
    return mix(hg_py_word(NULL, last), hg_py_word(NULL, last + 8) ^ hash);
}

static inline uint64_t hash_string(uint64_t hash, struct hg_py_string string) {
    return hash_bytes(hash, string.data, string.length * string.width);
}

static inline struct hg_py_string file_of(const struct hg_python *python, uintptr_t code) {
    return hg_py_string(python, NULL, code + python->layout.code_file);
}

// 0 if the code has none.
static inline uint32_t serial_of(const struct hg_python *python, uintptr_t code) {
    uint32_t serial = 0;
    if (python->layout.code_serial)
        hg_py_read(NULL, code + python->layout.code_serial, &serial, sizeof serial);
    return serial;
}

HG_APART static uint32_t classify(const struct hg_python *python, uintptr_t code, uint64_t hash) {
    char path[HG_PY_MAX_PATH];
    hg_py_spell(NULL, file_of(python, code), path, sizeof path);
    enum hg_origin origin = hg_origin_of(path);
    remember(hash, origin);
    return origin;
}

// Finalisation frees the states of daemon threads under them, though not their frames. So a pointer
// taken from the state counts only if finalisation had still not begun afterwards.
// The race is deliberate, so it is hidden from the sanitizers.
__attribute__((no_sanitize("address", "thread"))) static inline uintptr_t
read_thread_state(const struct hg_python *python, uintptr_t field) {
    uintptr_t pointer = *(const volatile uintptr_t *)field;
#if defined(__x86_64__)
    atomic_signal_fence(memory_order_acquire); // loads stay in order here
#else
    atomic_thread_fence(memory_order_acquire);
#endif
    return python->is_finalizing() ? 0 : pointer;
}

static inline uintptr_t own_frame(const struct hg_python *python) {
    uintptr_t thread = python->is_finalizing() ? 0 : (uintptr_t)python->own_thread_state();
    if (!thread)
        return 0;
    uintptr_t frame = read_thread_state(python, thread + python->layout.thread_frame);
    if (frame && python->layout.has_cframe)
        frame = read_thread_state(python, frame + python->layout.cframe_frame);
    return frame;
}

// With no frame of the user's, the outermost framework frame is the closest thing to the program.
// The standard library's outer frames only start threads, so of those the innermost says most.
HG_INLINE bool find_site(const struct hg_python *python, struct site *site) {
    const struct hg_python_layout *at = &python->layout;
    bool found = false;
    uintptr_t known_file = 0;
    uint32_t origin = HG_ORIGIN_TRAMPOLINE;
    uintptr_t frame = own_frame(python);
    for (int depth = 0; frame && depth < HG_PY_MAX_DEPTH;
         depth++, frame = hg_py_word(NULL, frame + at->frame_previous)) {
        if (hg_py_is_entry_frame(python, NULL, frame))
            continue;
        uintptr_t code = hg_py_frame_code(python, NULL, frame);
        if (!code)
            continue;
        uintptr_t file = hg_py_word(NULL, code + at->code_file);
        if (file != known_file) {
            known_file = file;
            uint32_t serial = serial_of(python, code);
            uint64_t hash = serial ? mix(code, serial) : hash_string(0, file_of(python, code));
            if (!recall(hash, &origin))
                origin = classify(python, code, hash);
        }
        if (origin == HG_ORIGIN_TRAMPOLINE || (origin == HG_ORIGIN_STANDARD_LIBRARY && found))
            continue;
        *site = (struct site){frame, code};
        found = true;
        if (origin == HG_ORIGIN_USER)
            break;
    }
    return found;
}

static uint64_t hash_line_table(const struct hg_python *python, uint64_t hash, uintptr_t code) {
    uintptr_t table = hg_py_word(NULL, code + python->layout.code_line_table);
    uintptr_t data = table + HG_PY_BYTES_DATA;
    size_t size = hg_py_word(NULL, table + HG_PY_OBJECT_LENGTH);
    if (size <= 2 * LINE_TABLE_SAMPLE)
        return hash_bytes(hash, data, size);
    hash = hash_bytes(mix(hash, size), data, LINE_TABLE_SAMPLE);
    return hash_bytes(hash, data + size - LINE_TABLE_SAMPLE, LINE_TABLE_SAMPLE);
}

// By line and not by instruction: specialising a call can move it to another instruction.
HG_APART static uint64_t work_out_key(const struct hg_python *python, const struct site *site) {
    const struct hg_python_layout *at = &python->layout;
    uint64_t function = hash_string(hash_string(0, file_of(python, site->code)),
                                    hg_py_string(python, NULL, site->code + at->code_name));
    int64_t instruction = hg_py_frame_instruction(python, NULL, site->frame, site->code);
    uint32_t first_line = (uint32_t)hg_py_word(NULL, site->code + at->code_first_line);
    uint32_t serial = serial_of(python, site->code);
    uint64_t code =
        serial ? mix(site->code, serial) : hash_line_table(python, function, site->code);
    uint64_t position = mix(code, (uint64_t)instruction << 32 | first_line);
    uint32_t line;
    if (!recall(position, &line)) {
        line = hg_py_line(python, NULL, site->code, instruction);
        remember(position, line);
    }
    return mix(function, line);
}

// With a serial number, an instruction's key can be found again without reading any name. An entry
// that two threads have each half written fails its check.
static uint64_t key_of(const struct hg_python *python, const struct site *site) {
    static struct { uint64_t key, check; } known[KNOWN_KEYS];
    uint32_t serial = serial_of(python, site->code);
    if (!serial)
        return work_out_key(python, site);
    int64_t instruction = hg_py_frame_instruction(python, NULL, site->frame, site->code);
    uint64_t position = mix(site->code, (uint64_t)instruction << 32 | serial);
    __typeof__(*known) *entry = &known[position % KNOWN_KEYS];
    uint64_t key = HG_LOAD(entry->key);
    if ((HG_LOAD(entry->check) ^ key) != position) {
        key = work_out_key(python, site);
        HG_STORE(entry->key, key);
        HG_STORE(entry->check, key ^ position);
    }
    return key;
}

HG_HOT uint64_t hg_callsite_key(const void *return_address) {
    // No user-space address has the top bit.
    const uint64_t python_bit = (uint64_t)1 << 63;
    const struct hg_python *python = hg_python();
    struct site site;
    if (python && find_site(python, &site))
        return key_of(python, &site) | python_bit;
    return return_address ? (uintptr_t)return_address : 1;
}

static void describe_python(const struct hg_python *python, const struct site *site,
                            struct hg_place *place) {
    const struct hg_python_layout *at = &python->layout;
    hg_py_spell(NULL, file_of(python, site->code), place->file, sizeof place->file);
    hg_py_spell(NULL, hg_py_string(python, NULL, site->code + at->code_name), place->function,
                sizeof place->function);
    place->line = hg_py_line(python, NULL, site->code,
                             hg_py_frame_instruction(python, NULL, site->frame, site->code));
}

// Not by dladdr: a thread that waits for this one's collective may hold the loader's lock.
static void describe_native(uintptr_t call, struct hg_place *place) {
    struct hg_peek *peek = hg_peek_open();
    struct hg_modules *modules = peek ? hg_modules_read(peek) : NULL;
    const struct hg_module *module = modules ? hg_module_at(modules, call) : NULL;
    if (module) {
        struct hg_symbol symbol = {.address = call};
        hg_symbols_find(module, peek, &symbol, 1);
        hg_text_tail(place->file, sizeof place->file, hg_basename(module->path));
        if (symbol.name)
            hg_text_head(place->function, sizeof place->function, symbol.name);
        place->offset = call - module->bias;
        free(symbol.name);
    }
    hg_modules_free(modules);
    hg_peek_close(peek);
}

void hg_callsite_describe(const void *return_address, struct hg_place *place) {
    memset(place, 0, sizeof *place);
    const struct hg_python *python = hg_python();
    struct site site;
    if (python && find_site(python, &site)) {
        describe_python(python, &site, place);
        return;
    }
    struct hg_caller_state caller = hg_caller_save();
    describe_native((uintptr_t)return_address - 1, place);
    hg_caller_restore(caller);
}
