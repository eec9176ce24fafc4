// What the rules of one diagnosis share: the facts, the graph, and what is explained already.
#pragma once

#include "diagnose/facts/exits.h"
#include "diagnose/facts/threads.h"
#include "diagnose/facts/work.h"
#include "forms.h"

struct hg_blame {
    bool out_of_step; // blamed for its sequence, which also accounts for where it is now
    // The first finding against it, and the first that is no mismatch.
    struct hg_finding *first_finding, *first_stall;
};

// What a rule has seen that is no finding, and that the reader should know.
struct hg_note {
    enum hg_note_kind {
        HG_NOTE_MAY_BE_VICTIMS,
        HG_NOTE_WAIT_OUTSIDE_NCCL,
        HG_NOTE_WAIT_IN_REPLAY,
        HG_NOTE_COUNTERS_UNREAD,
        HG_NOTE_UNSEEN_START,
        HG_NOTE_SLOW_TRANSFER,
    } kind;
    hg_ranks ranks;
    const struct hg_wait *wait;
    const char *reason;
};

typedef HG_ARRAY(struct hg_entered *) hg_entered_list;

struct hg_diagnosis {
    struct hg_job *job;
    struct hg_facts *facts;
    struct hg_graph graph;
    struct hg_report *report;
    struct hg_arena arena;
    const char *rule;      // the one that is running
    bool needs_every_pair; // a rule without SKIPS_PAIRS has found something

    struct hg_blame *blame;     // by rank
    size_t blamed, out_of_step; // ranks, by the findings so far
    struct hg_map blamed_comms; // those with such a rank, by their address
    HG_ARRAY(struct hg_note) notes;
    hg_entered_list entered, lacking_dumps; // see entered.h
    bool is_moving;                         // a long operation is still moving data
    bool has_stall_beside_server;           // which is idle, and has its finding
    hg_ranks wrong_after_mismatch;          // holders of wrong results that a mismatch may explain
};

#define RULE(name, when) void hg_rule_##name(struct hg_diagnosis *d);
#include "rules.def"
#undef RULE

void hg_run_rules(struct hg_diagnosis *d);

// `stuck` is the wait that it is about, or NULL.
struct hg_finding *hg_add_finding(struct hg_diagnosis *d, enum hg_form form, enum hg_verdict kind,
                                  enum hg_confidence confidence, const struct hg_wait *stuck);
// Gives the finding its detail, from the fields of a `struct hg_FORM_detail`.
#define HG_SET_DETAIL(d, finding, form, ...)                                                       \
    ((finding)->detail = hg_arena_copy(&(d)->arena, &(struct hg_##form##_detail){__VA_ARGS__}, 1,  \
                                       sizeof(struct hg_##form##_detail)))
// Copies for a detail.
#define HG_KEEP(d, array) HG_ARENA_COPY(&(d)->arena, array)
hg_sides hg_keep_sides(struct hg_diagnosis *d, const struct hg_vote *vote);

void hg_add_rule_note(struct hg_diagnosis *d, enum hg_note_kind kind, const hg_ranks *ranks,
                      const struct hg_wait *wait);
// From here on the sequence's collectives wait for no member that the finding blames.
void hg_add_mismatch(struct hg_diagnosis *d, uint64_t sequence_id, struct hg_mismatch mismatch);

// Names these ranks as the finding's culprits.
void hg_blame(struct hg_diagnosis *d, struct hg_finding *finding, const hg_ranks *ranks);
void hg_mark_out_of_step(struct hg_diagnosis *d, const hg_ranks *ranks);
// The finding that accounts for where that rank is, or NULL. A wrong argument does not.
struct hg_finding *hg_finding_against(const struct hg_diagnosis *d, int rank);
// An earlier finding that blames all of these ranks, or NULL.
struct hg_finding *hg_finding_against_all(const struct hg_diagnosis *d, const hg_ranks *ranks);

// The findings that several rules arrive at: ranks that stall in one way, or that are gone.
struct hg_finding *hg_report_stall(struct hg_diagnosis *d, enum hg_verdict kind,
                                   const hg_graph_nodes *nodes);
struct hg_finding *hg_report_pause(struct hg_diagnosis *d, const hg_ranks *ranks,
                                   const struct hg_wait *wait, uint32_t thread_id);
// Blames whoever the ranks that wait outside NCCL are waiting for. NULL if there is no such rank.
struct hg_finding *hg_explain_outside_waits(struct hg_diagnosis *d, bool nccl_is_stuck);
struct hg_finding *hg_report_exit(struct hg_diagnosis *d, const hg_ranks *ranks,
                                  const struct hg_wait *wait);
struct hg_finding *hg_report_missing(struct hg_diagnosis *d, const hg_ranks *ranks,
                                     const struct hg_wait *wait);

// Whether the node's rank is working, for as long as its peers have waited for it.
bool hg_is_paused(const struct hg_graph_node *node);

// Whether so many ranks left current evidence that the silence of the others means something.
bool hg_sees_most_ranks(const struct hg_diagnosis *d);
