#include "sample.h"

#include "signature.h"

struct sample {
    const struct hg_job *job;
    hg_ranks ranks;
    bool *taken;
    size_t room; // for the present step
};

static void take(struct sample *sample, int rank) {
    if (sample->ranks.count >= sample->room || sample->taken[rank] ||
        !sample->job->ranks[rank].evidence)
        return;
    sample->taken[rank] = true;
    *ADD(sample->ranks) = rank;
}

// By turns, so that one finding with many culprits does not crowd out the others.
static void take_culprits(struct sample *sample, const struct hg_report *report) {
    for (size_t turn = 0; turn < sample->room; turn++) {
        HG_EACH(finding, report->findings) {
            if (turn < (*finding)->culprits.count)
                take(sample, (*finding)->culprits.items[turn]);
        }
    }
}

static void take_neighbours(struct sample *sample, const struct hg_finding *finding) {
    HG_EACH(link, finding->links) {
        take(sample, link->sender);
        take(sample, link->receiver);
    }
    HG_EACH(wait, finding->waits) {
        if (wait->waiters.count)
            take(sample, wait->waiters.items[0]);
    }
    if (finding->victims.count)
        take(sample, finding->victims.items[0]);
}

static void take_one_of_each_state(struct sample *sample, const struct hg_report *report) {
    struct hg_map seen = {0};
    HG_EACH_RANK(rank, sample->job) {
        const struct hg_rank_status *status = &report->statuses[rank->number];
        uint64_t key = hg_mix(status->state, status->op.kind);
        if (!status->cause && !hg_map_get(&seen, key)) {
            hg_map_put(&seen, key, rank);
            take(sample, rank->number);
        }
    }
    hg_map_free(&seen);
}

// Not at an even stride, which would land on the same GPU of every host.
static void take_spread(struct sample *sample) {
    size_t count = (size_t)sample->job->rank_count, parts = sample->room - sample->ranks.count;
    for (size_t part = 0; parts < count && part < parts; part++)
        take(sample, (int)(part * count / parts + hg_mix(0, part) % (count / parts)));
    HG_EACH_RANK(rank, sample->job)
        take(sample, rank->number);
}

hg_ranks hg_sample_ranks(const struct hg_scene *scene, size_t most) {
    struct sample sample = {scene->job, .taken = NEW(bool, (size_t)scene->job->rank_count + 1)};
    if (scene->chosen) {
        sample.room = scene->chosen->count;
        HG_EACH(rank, *scene->chosen)
            take(&sample, *rank);
    } else {
        sample.room = most / 2;
        take_culprits(&sample, scene->report);
        sample.room = most - most / 4;
        HG_EACH(finding, scene->report->findings)
            take_neighbours(&sample, *finding);
        sample.room = most;
        take_one_of_each_state(&sample, scene->report);
        take_spread(&sample);
    }
    free(sample.taken);
    return sample.ranks;
}
