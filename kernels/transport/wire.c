#include "transport/wire.h"

#include <string.h>

enum {
    PROTOCOL_MAGIC = 0x3148 // "H1"
};

static const char id_magic[8] = "HANGAR1";

_Static_assert(WIRE_MAX_PAYLOAD / WIRE_MEMBER_BYTES >= WIRE_MAX_RANKS,
               "the members must fit in one frame");

static void put(uint8_t **cursor, uint64_t value, int width) {
    for (int i = 0; i < width; i++)
        *(*cursor)++ = (uint8_t)(value >> 8 * i);
}

static uint64_t take(const uint8_t **cursor, int width) {
    uint64_t value = 0;
    for (int i = 0; i < width; i++)
        value |= (uint64_t)(*cursor)[i] << 8 * i;
    *cursor += width;
    return value;
}

static void put_bytes(uint8_t **cursor, const void *bytes, size_t length) {
    memcpy(*cursor, bytes, length);
    *cursor += length;
}

static void take_bytes(const uint8_t **cursor, void *bytes, size_t length) {
    memcpy(bytes, *cursor, length);
    *cursor += length;
}

static void put_address(uint8_t **cursor, const struct wire_address *address) {
    put(cursor, address->ip_version, 2);
    put(cursor, address->port, 2);
    put_bytes(cursor, address->ip, sizeof address->ip);
}

static bool take_address(const uint8_t **cursor, struct wire_address *address) {
    address->ip_version = (uint16_t)take(cursor, 2);
    address->port = (uint16_t)take(cursor, 2);
    take_bytes(cursor, address->ip, sizeof address->ip);
    return address->ip_version == 4 || address->ip_version == 6;
}

static void put_ticket(uint8_t **cursor, const struct wire_ticket *ticket) {
    put_bytes(cursor, ticket->secret, sizeof ticket->secret);
    put(cursor, ticket->hash, 8);
}

static void take_ticket(const uint8_t **cursor, struct wire_ticket *ticket) {
    take_bytes(cursor, ticket->secret, sizeof ticket->secret);
    ticket->hash = take(cursor, 8);
}

void wire_encode_header(uint8_t bytes[WIRE_HEADER_BYTES], const struct wire_header *header) {
    put(&bytes, PROTOCOL_MAGIC, 2);
    put(&bytes, header->kind, 1);
    put(&bytes, header->lane, 1);
    put(&bytes, header->length, 4);
    put(&bytes, header->value, 8);
}

bool wire_decode_header(const uint8_t bytes[WIRE_HEADER_BYTES], struct wire_header *header) {
    uint64_t magic = take(&bytes, 2);
    header->kind = (enum wire_kind)take(&bytes, 1);
    header->lane = (enum wire_lane)take(&bytes, 1);
    header->length = (uint32_t)take(&bytes, 4);
    header->value = take(&bytes, 8);
    if (magic != PROTOCOL_MAGIC || header->lane >= LANE_COUNT || header->length > WIRE_MAX_PAYLOAD)
        return false;
    switch (header->kind) {
    case WIRE_HELLO: return header->length == WIRE_HELLO_BYTES;
    case WIRE_STEP: return header->value <= WIRE_MAX_STEP;
    case WIRE_CREDIT: return header->length == 0;
    case WIRE_WELCOME:
    case WIRE_REFUSAL:
    case WIRE_MAIL: return true;
    }
    return false;
}

void wire_encode_members(uint8_t *bytes, const struct wire_member *members, int count) {
    for (int i = 0; i < count; i++) {
        put_address(&bytes, &members[i].address);
        put(&bytes, members[i].pid, 4);
        put(&bytes, members[i].host, 8);
        put(&bytes, (uint32_t)members[i].color, 4);
        put(&bytes, (uint32_t)members[i].key, 4);
    }
}

bool wire_decode_members(const uint8_t *bytes, size_t length, struct wire_member *members,
                         int count) {
    if (length != (size_t)count * WIRE_MEMBER_BYTES)
        return false;
    for (int i = 0; i < count; i++) {
        if (!take_address(&bytes, &members[i].address))
            return false;
        members[i].pid = (uint32_t)take(&bytes, 4);
        members[i].host = take(&bytes, 8);
        members[i].color = (int32_t)take(&bytes, 4);
        members[i].key = (int32_t)take(&bytes, 4);
    }
    return true;
}

void wire_encode_hello(uint8_t bytes[WIRE_HELLO_BYTES], const struct wire_hello *hello) {
    put_ticket(&bytes, &hello->ticket);
    put(&bytes, (uint32_t)hello->rank, 4);
    put(&bytes, (uint32_t)hello->size, 4);
    wire_encode_members(bytes, &hello->member, 1);
}

bool wire_decode_hello(const uint8_t *bytes, size_t length, struct wire_hello *hello) {
    if (length != WIRE_HELLO_BYTES)
        return false;
    take_ticket(&bytes, &hello->ticket);
    uint64_t rank = take(&bytes, 4);
    uint64_t size = take(&bytes, 4);
    if (size > WIRE_MAX_RANKS || rank >= size)
        return false;
    hello->rank = (int)rank;
    hello->size = (int)size;
    return wire_decode_members(bytes, WIRE_MEMBER_BYTES, &hello->member, 1);
}

void wire_encode_id(ncclUniqueId *bytes, const struct wire_id *id) {
    memset(bytes, 0, sizeof *bytes);
    uint8_t *cursor = (uint8_t *)bytes->internal;
    put_bytes(&cursor, id_magic, sizeof id_magic);
    put_ticket(&cursor, &id->ticket);
    put_address(&cursor, &id->rendezvous);
}

bool wire_decode_id(const ncclUniqueId *bytes, struct wire_id *id) {
    if (memcmp(bytes->internal, id_magic, sizeof id_magic) != 0)
        return false;
    const uint8_t *cursor = (const uint8_t *)bytes->internal + sizeof id_magic;
    take_ticket(&cursor, &id->ticket);
    return take_address(&cursor, &id->rendezvous);
}

bool wire_tickets_match(const struct wire_ticket *a, const struct wire_ticket *b) {
    volatile uint64_t difference = a->hash ^ b->hash;
    for (int i = 0; i < WIRE_SECRET_BYTES; i++)
        difference |= a->secret[i] ^ b->secret[i];
    return difference == 0;
}
