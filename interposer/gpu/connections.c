#include "connections.h"

#include "core/recorder.h"
#include "device_memory.h"
#include "signature.h"

#include <stdlib.h>

#define SECOND_LOOK_US (20 * HG_MS)

enum {
    MAX_COMMS = 8,
    NEAR = 72, // the ranks of an NVLink domain have numbers this close
    MAX_NEIGHBOURS = 3 + HG_TREE_ARITY,
    MAX_PEERS = 2 * NEAR + MAX_NEIGHBOURS,
    MAX_CONNECTIONS = 16384, // an all-to-all among 72 on all channels has 9,088
    FLAG_PROTOCOLS = 2,
};

// Where a step's first line has its flag, which is the step's number plus 1: LL, then LL128.
static const struct {
    size_t offset;
    uint64_t mask;
    int shift;
} flags[FLAG_PROTOCOLS] = {{8, UINT32_MAX, 32}, {120, UINT64_MAX, 0}};

// The addresses that a connection holds.
struct ends {
    uint64_t counter, buffers[FLAG_PROTOCOLS];
};

static hg_comm_readings latest;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; // never held across a CUDA call

static size_t choose_peers(const struct hg_comm_view *comm, const struct hg_channel *channel,
                           int peers[MAX_PEERS]) {
    int rank = comm->rank, near = HG_LOAD(comm->device->has_p2p) ? NEAR : 0;
    size_t count = 0;
    for (int peer = HG_MAX(rank - near, 0); peer < HG_MIN(rank + near + 1, comm->size); peer++)
        if (peer != rank)
            peers[count++] = peer;
    size_t first_neighbour = count;
    const int neighbours[MAX_NEIGHBOURS] = {channel->prev,    channel->next,    channel->up,
                                            channel->down[0], channel->down[1], channel->down[2]};
    for (size_t i = 0; i < MAX_NEIGHBOURS; i++) {
        bool is_new = neighbours[i] >= 0 && abs(neighbours[i] - rank) > near;
        for (size_t j = first_neighbour; j < count; j++)
            is_new &= peers[j] != neighbours[i];
        if (is_new)
            peers[count++] = neighbours[i];
    }
    return count;
}

// Adds the channel's connections to the reading, and their addresses to `ends`.
static const char *find_connections(const struct hg_comm_view *comm,
                                    struct hg_comm_reading *reading, size_t number,
                                    struct ends *ends) {
    const struct hg_nccl_layout *layout = comm->device->layout;
    const struct hg_channel *channel = &reading->channels.at[number];
    int peers[MAX_PEERS];
    const char *read[MAX_PEERS], *failure;
    uint64_t addresses[MAX_PEERS];
    size_t count = choose_peers(comm, channel, peers);
    hg_reads_begin(comm->gpu);
    for (size_t i = 0; i < count; i++)
        read[i] = hg_read(channel->peers + peers[i] * sizeof(uint64_t), sizeof(uint64_t));
    if ((failure = hg_reads_end()))
        return failure;
    for (size_t i = 0; i < count; i++)
        addresses[i] = HG_FIELD(uint64_t, read[i], 0);
    hg_reads_begin(comm->gpu);
    for (size_t i = 0; i < count; i++)
        read[i] = addresses[i]
                      ? hg_read(addresses[i], (size_t)2 * HG_CONNECTIONS * layout->connection.bytes)
                      : NULL;
    if ((failure = hg_reads_end()))
        return failure;
    for (size_t i = 0; i < count * 2 * HG_CONNECTIONS; i++) {
        size_t peer = i / (2 * HG_CONNECTIONS), place = i % (2 * HG_CONNECTIONS);
        bool is_send = place < HG_CONNECTIONS;
        const char *bytes = read[peer] ? read[peer] + place * layout->connection.bytes : NULL;
        uint64_t counter =
            bytes ? HG_FIELD(uint64_t, bytes,
                             is_send ? layout->connection.head : layout->connection.tail)
                  : 0;
        if (!counter)
            continue;
        struct hg_connection *connection =
            reading->connections.count < MAX_CONNECTIONS ? HG_PUSH(reading->connections) : NULL;
        if (!connection)
            return "it has too many connections";
        *connection =
            (struct hg_connection){.step = HG_FIELD(uint64_t, bytes, layout->connection.step),
                                   .peer = peers[peer],
                                   .channel = number,
                                   .index = place % HG_CONNECTIONS,
                                   .is_send = is_send,
                                   .has_proxy = HG_FIELD(uint64_t, bytes, layout->connection.fifo)};
        bool has_flags =
            !is_send && !connection->has_proxy && reading->channels.has_unfinished &&
            (channel->is_behind || channel->work_counter || !reading->channels.knows_behind);
        *ends = (struct ends){counter};
        for (size_t j = 0; has_flags && j < FLAG_PROTOCOLS; j++)
            ends->buffers[j] =
                HG_FIELD(uint64_t, bytes, layout->connection.buffers + j * sizeof(uint64_t));
        ends++;
    }
    return NULL;
}

// While a kernel runs, `step` stays where it began, so any slot may hold the latest.
static void note_flags(struct hg_connection *connection, size_t protocol,
                       const uint64_t *const words[HG_STEPS]) {
    enum {
        LONGEST_OPERATION = 1 << 24 // in steps; a flag that is further ahead is an old one
    };
    for (uint64_t slot = 0; slot < HG_STEPS && words[slot]; slot++) {
        uint64_t flag = *words[slot] >> flags[protocol].shift;
        uint64_t ahead = (flag - connection->step) & flags[protocol].mask;
        if (flag && ahead && ahead < LONGEST_OPERATION && (flag - 1) % HG_STEPS == slot)
            connection->flagged = HG_MAX(connection->flagged, connection->step + ahead);
    }
}

static const char *read_counters(const struct hg_comm_view *comm, struct hg_comm_reading *reading,
                                 size_t first, const struct ends *ends) {
    static struct {
        const uint64_t *counter, *flags[FLAG_PROTOCOLS][HG_STEPS];
    } read[MAX_PEERS * 2 * HG_CONNECTIONS];
    size_t count = reading->connections.count - first;
    hg_reads_begin(comm->gpu);
    for (size_t i = 0; i < count; i++) {
        read[i].counter = hg_read(ends[i].counter, sizeof(uint64_t));
        for (size_t j = 0; j < (size_t)FLAG_PROTOCOLS * HG_STEPS; j++) {
            size_t protocol = j / HG_STEPS, slot = j % HG_STEPS;
            uint64_t buffer = ends[i].buffers[protocol];
            uint64_t step_bytes = (uint64_t)reading->channels.buffer_bytes[protocol] / HG_STEPS;
            read[i].flags[protocol][slot] =
                buffer
                    ? hg_read(buffer + slot * step_bytes + flags[protocol].offset, sizeof(uint64_t))
                    : NULL;
        }
    }
    const char *failure = hg_reads_end();
    for (size_t i = 0; !failure && i < count; i++) {
        struct hg_connection *connection = &reading->connections.items[first + i];
        connection->counter = *read[i].counter;
        for (size_t protocol = 0; protocol < FLAG_PROTOCOLS; protocol++)
            note_flags(connection, protocol, read[i].flags[protocol]);
        reading->hash =
            hg_roll(hg_roll(hg_roll(reading->hash, connection->step), connection->counter),
                    connection->flagged);
    }
    return failure;
}

static void read_comm(const struct hg_ring *ring, const struct hg_comm_view *comm,
                      struct hg_comm_reading *reading) {
    static struct ends ends[MAX_PEERS * 2 * HG_CONNECTIONS];
    uint64_t earlier_hash = reading->hash, earlier_work = reading->channels.finished;
    reading->connections.count = 0;
    reading->read_us = hg_ring_now(ring);
    reading->failure = hg_read_channels(comm, &reading->channels);
    reading->hash = reading->channels.finished + 1;
    for (size_t i = 0; i < HG_CHANNELS && !reading->failure; i++) {
        size_t first = reading->connections.count;
        if (reading->channels.at[i].peers)
            reading->failure = find_connections(comm, reading, i, ends);
        if (!reading->failure && reading->connections.count > first)
            reading->failure = read_counters(comm, reading, first, ends);
    }
    reading->is_moving =
        reading->hash != earlier_hash && reading->channels.finished == earlier_work;
    if (reading->hash != earlier_hash)
        reading->still_since_us = reading->read_us;
}

struct choice {
    uint32_t comm;
    uint64_t weight;
};

static int compare_choices(const void *left, const void *right) {
    return HG_COMPARE(((const struct choice *)right)->weight,
                      ((const struct choice *)left)->weight);
}

// Started operations first, and then the latest, since a sender may have finished its part.
static size_t choose_comms(const struct hg_ring *ring, struct choice chosen[MAX_COMMS + 1]) {
    size_t count = 0;
    for (uint32_t slot = 0; slot < ring->shape.ops; slot++) {
        struct hg_op op;
        if (!hg_copy_published(&op, &ring->ops[slot].op.id, sizeof op) || !hg_moves_data(op.kind) ||
            op.state < HG_STARTED)
            continue;
        struct choice choice = {op.comm, op.id | (uint64_t)!op.ended_us << 63};
        size_t at = 0;
        while (at < count && chosen[at].comm != op.comm)
            at++;
        if (at < count && chosen[at].weight > choice.weight)
            continue;
        chosen[at] = choice;
        qsort(chosen, HG_MAX(count, at + 1), sizeof *chosen, compare_choices);
        count = HG_MIN(HG_MAX(count, at + 1), MAX_COMMS);
    }
    return count;
}

static bool is_unsettled(const struct hg_comm_reading *reading) {
    return !reading->failure && reading->channels.has_unfinished &&
           reading->still_since_us == reading->read_us;
}

static void start_from_latest(struct hg_comm_reading *reading) {
    HG_EACH(earlier, latest) {
        if (earlier->comm != reading->comm || earlier->failure)
            continue;
        reading->hash = earlier->hash;
        reading->still_since_us = earlier->still_since_us;
    }
}

void hg_read_connections(const struct hg_ring *ring) {
    struct choice chosen[MAX_COMMS + 1];
    struct hg_comm_view comms[MAX_COMMS];
    hg_comm_readings readings = {0};
    bool looks_again = false;
    for (size_t i = 0, count = choose_comms(ring, chosen); i < count; i++) {
        const struct hg_tracked *comm = hg_comm_numbered(chosen[i].comm);
        struct hg_comm_reading *reading = comm && HG_LOAD(comm->record->phase) < HG_DESTROYED &&
                                                  comm->gpu && comm->gpu->context &&
                                                  comm->record->size > 1
                                              ? HG_PUSH(readings)
                                              : NULL;
        if (!reading)
            continue;
        comms[readings.count - 1] = hg_view_of(comm);
        *reading = (struct hg_comm_reading){chosen[i].comm};
        start_from_latest(reading);
        read_comm(ring, &comms[readings.count - 1], reading);
        reading->is_moving = false;
        looks_again |= is_unsettled(reading);
    }
    if (looks_again)
        hg_sleep_us(SECOND_LOOK_US);
    for (size_t i = 0; i < readings.count; i++)
        if (is_unsettled(&readings.items[i]))
            read_comm(ring, &comms[i], &readings.items[i]);
    pthread_mutex_lock(&lock);
    hg_comm_readings old = latest;
    latest = readings;
    pthread_mutex_unlock(&lock);
    HG_EACH(reading, old)
        free(reading->connections.items);
    free(old.items);
}

void hg_use_readings(void (*use)(const hg_comm_readings *readings, void *context), void *context) {
    pthread_mutex_lock(&lock);
    use(&latest, context);
    pthread_mutex_unlock(&lock);
}
