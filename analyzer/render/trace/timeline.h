// The ranks and records that a trace keeps, and the span of time that they cover.
#pragma once

#include "render/sample.h"
#include "track.h"

// What is kept of one rank.
struct hg_strip {
    const struct hg_rank *rank;
    const struct hg_rank_status *status;
    hg_ops ops;
    hg_proxy_ops transfers;
    HG_ARRAY(struct hg_words) sites; // those of `ops`
};

struct hg_timeline {
    const struct hg_scene *scene;
    struct hg_trace trace;
    HG_ARRAY(struct hg_strip) strips;
    hg_ranks kept;
    struct hg_map group_names;
    uint64_t start_us, end_us; // on the job's clock
    size_t trimmed, crowded;   // records left out as too old, and for lack of a lane
};

// Adds to `notes` what is left out.
void hg_timeline_gather(struct hg_timeline *line, hg_strings *notes);
void hg_timeline_free(struct hg_timeline *line);

static inline uint64_t hg_timeline_length(const struct hg_timeline *line) {
    return line->end_us - line->start_us;
}

// NULL if that communicator belongs to another rank of the same process.
static inline const struct hg_member *hg_own_member(const struct hg_rank *rank, uint32_t comm) {
    const struct hg_member *member = hg_member_of(rank->evidence, comm);
    return member && member->rank == rank ? member : NULL;
}

// How far it lies from where the leading finding's collectives went wrong.
uint64_t hg_distance_from_origin(const struct hg_report *report, const struct hg_member *member,
                                 const struct hg_op *op);
