// Finds the links on which data has stopped, by comparing both ends' proxy records.
#pragma once

#include "graph.h"

struct hg_stalled_link {
    const struct hg_rank *sender, *receiver;
    struct hg_proxy_op sent;
    uint32_t steps_through;
};

struct hg_traffic {
    HG_ARRAY(struct hg_stalled_link) stalled;
    size_t transfers;  // that were looked at
    bool moving;       // some transfer made progress a moment ago
    bool plans_differ; // two ends expect different numbers of steps

    // The latest senders whose history it opened, and may need for their other channels.
    struct hg_evidence *opened[32];
    size_t openings;
};

void hg_inspect_traffic(const struct hg_case *c, const struct hg_node *meeting,
                        struct hg_traffic *traffic);
void hg_traffic_free(const struct hg_case *c, struct hg_traffic *traffic);
// With enough findings already, this only adds the links' ends to one last finding.
struct hg_finding *hg_report_links(struct hg_case *c, const struct hg_traffic *traffic,
                                   const struct hg_wait *wait);
