#include "watchdog.h"

#include "dumper.h"
#include "recorder.h"
#include "salvage.h"

#define LONGEST_GAP_US (3600 * HG_SECOND)

struct alarm {
    uint64_t stalled_since_us; // 0 while nothing is stalled
    uint64_t next_dump_us;
    uint64_t next_scan_us;
    uint64_t waiting_since_us;
    bool sampled;
    bool raised;
};

// The guilty rank often has nothing pending, so silence counts as much as a stuck operation.
static uint64_t stalled_since(const struct hg_ring *ring, struct alarm *alarm, uint64_t now_us) {
    uint64_t timeout_us = ring->header->process.timeout_us;
    if (now_us >= alarm->next_scan_us || now_us >= alarm->next_dump_us) {
        alarm->waiting_since_us = hg_ring_waiting_since(ring);
        alarm->next_scan_us = now_us + HG_MIN(timeout_us / 4, HG_SECOND);
    }
    uint64_t progress_us = HG_LOAD(ring->header->process.progress_us);
    bool stuck_beside_progress =
        alarm->waiting_since_us && alarm->waiting_since_us + timeout_us <= progress_us;
    return stuck_beside_progress ? alarm->waiting_since_us : progress_us;
}

static void watch(const struct hg_ring *ring, struct alarm *alarm, uint64_t now_us) {
    uint64_t timeout_us = ring->header->process.timeout_us;
    uint64_t since_us = stalled_since(ring, alarm, now_us);
    if (since_us != alarm->stalled_since_us) {
        if (alarm->raised)
            hg_dump_soon(HG_ON_RECOVERY);
        alarm->stalled_since_us = since_us;
        alarm->next_dump_us = since_us + timeout_us;
        alarm->raised = alarm->sampled = false;
    }
    if (!alarm->sampled && now_us + HG_MIN(timeout_us / 2, HG_SECOND) >= alarm->next_dump_us) {
        hg_sample_soon();
        alarm->sampled = true;
    }
    if (now_us >= alarm->next_dump_us) {
        hg_dump_soon(HG_ON_WATCHDOG);
        // Each further dump waits three times as long as the stall has lasted.
        alarm->next_dump_us = now_us + HG_MIN(3 * (now_us - since_us), LONGEST_GAP_US);
        alarm->raised = true;
        alarm->sampled = false;
    }
}

static void *run(void *argument) {
    struct hg_ring *ring = argument;
    struct hg_ring_header *header = ring->header;
    struct alarm alarm = {0};
    uint64_t inspections_seen = 0;
    for (;;) {
        uint64_t now_us = hg_ring_now(ring);
        HG_STORE(header->process.heartbeat_us, now_us);
        watch(ring, &alarm, now_us);
        uint64_t inspections = HG_LOAD(header->inspections_asked);
        if (inspections != inspections_seen)
            hg_inspect_soon();
        inspections_seen = inspections;
        hg_sleep_us(HG_HEARTBEAT_PERIOD_US);
    }
    return NULL;
}

bool hg_watchdog_start(void) {
    return hg_start_thread("hangar-watch", run);
}
