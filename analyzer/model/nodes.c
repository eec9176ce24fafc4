#include "nodes.h"

#include <string.h>

static bool read_count(const struct hg_evidence *evidence, const char *variable, long *count) {
    return hg_parse_int(hg_variable(evidence, variable).text, 1, INT_MAX, count);
}

// The innermost launcher first, as for a process's rank.
enum hg_spread hg_spread_of(const struct hg_job *job) {
    static const char *const local_sizes[] = {"LOCAL_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE",
                                              "MPI_LOCALNRANKS"};
    const struct hg_evidence *evidence = job->processes.count ? job->processes.items[0] : NULL;
    long count;
    for (size_t i = 0; evidence && i < HG_COUNT(local_sizes); i++)
        if (read_count(evidence, local_sizes[i], &count))
            return count < evidence->snapshot.process.world_size ? HG_SEVERAL_NODES : HG_ONE_NODE;
    if (evidence && read_count(evidence, "SLURM_STEP_NUM_NODES", &count) && count > 1)
        return HG_SEVERAL_NODES;
    return HG_SPREAD_UNKNOWN; // each node may have a step of its own
}

bool hg_may_be_one_nodes_part(const struct hg_job *job) {
    HG_EACH(evidence, job->processes) {
        const char *host = (*evidence)->snapshot.process.host;
        if (!host[0] || strcmp(host, job->processes.items[0]->snapshot.process.host) != 0)
            return false;
    }
    enum hg_spread spread = hg_spread_of(job);
    if (spread != HG_SPREAD_UNKNOWN)
        return spread == HG_SEVERAL_NODES;
    // Two ranks are far more often two GPUs of one node than two nodes of one GPU.
    return job->rank_count > 2 && 2 * job->ranks_with_evidence <= job->rank_count;
}
