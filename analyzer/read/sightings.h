// ProxyTrace lines and commDump maps both describe one rank in one communicator, and seldom say
// which process that is.
#pragma once

#include "datum.h"
#include "foreign.h"
#include "reader.h"

// What is known of the process that wrote something.
struct hg_origin {
    uint64_t key; // equal for what seems to be one process
    int rank;     // global, or -1
    int pid;
    char host[64];
};

struct hg_transfer {
    struct hg_proxy_op proxy;
    uint64_t op_count; // the communicator's launches before it
    uint64_t seen_us;
    enum hg_kind kind;
};

typedef HG_ARRAY(struct hg_transfer) hg_transfers;

struct hg_sighting {
    char *path;
    struct hg_origin origin;
    uint64_t hash;
    int rank;
    int size; // 0 if it is not stated
    char name[50];
    bool from_map;
    bool traced;             // `ops` lists its latest operations
    const char *damaged_key; // of its map, which then cannot be used
    uint64_t latest_us;      // set when all are assembled
    hg_ops ops;
    hg_transfers transfers;
};

struct hg_sighting *hg_add_sighting(hg_sightings *sightings, const char *path, uint64_t hash,
                                    int rank);
// Frees them, and leaves the list empty.
void hg_sightings_free(hg_sightings *sightings);
// Whether one file has given no more than it may.
bool hg_sightings_fit(const struct hg_input *input, const hg_sightings *sightings, size_t records,
                      struct hg_error *error);

// Finds the maps in a value, however they are nested. False, and keeps none, past a limit.
bool hg_read_comm_dumps(const struct hg_datum *datum, const struct hg_input *input,
                        hg_sightings *sightings, struct hg_error *error);
// Adds the transfers of the ProxyTrace lines in a text to one sighting.
void hg_read_proxy_text(const char *text, struct hg_sighting *sighting);

// Frees the sightings.
void hg_assemble_sightings(hg_sightings *sightings, struct hg_dossier *dossier);
