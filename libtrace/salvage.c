#include "salvage.h"

#include "dump.h"
#include "ring_folder.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

// A loaded node can starve a thread for a while, so silence alone takes longer to mean a freeze.
#define STOPPED_AFTER_US HG_HEARTBEAT_PERIOD_US
#define EXITING_AFTER_US (3 * HG_HEARTBEAT_PERIOD_US)
#define SILENT_AFTER_US (30 * HG_HEARTBEAT_PERIOD_US)

// In `salvaged`, so that only one of a new attempt's processes takes on each ring.
#define BEING_CLEARED UINT64_MAX

void hg_note_wait_status(struct hg_ring *ring, int status) {
    struct hg_process *process = &ring->header->process;
    if (WIFSIGNALED(status)) {
        HG_STORE(process->signal, WTERMSIG(status));
    } else if (WIFEXITED(status)) {
        HG_STORE(process->exit_status, WEXITSTATUS(status));
        HG_STORE(process->fate, HG_EXITED);
    }
}

struct sighting {
    bool gone;
    bool visible; // `status` is that of the ring's owner
    struct hg_process_status status;
    uint64_t heartbeat_us, silence_us;
};

static struct sighting look(const struct hg_ring *ring) {
    const struct hg_ring_header *header = ring->header;
    struct flock lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET};
    bool locked = fcntl(ring->fd, F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
    struct sighting seen = {.heartbeat_us = HG_LOAD(header->process.heartbeat_us)};
    seen.silence_us = hg_elapsed(seen.heartbeat_us, hg_ring_now(ring));
    // The lock gives the owner's pid as our own namespace sees it.
    pid_t pid = locked && lock.l_pid > 0 ? lock.l_pid : header->process.pid;
    seen.visible =
        hg_read_process_status(pid, &seen.status) && seen.status.start_ticks == header->start_ticks;
    if (!seen.visible)
        seen.gone = !locked;
    else if (seen.status.exiting) // a GPU process can take seconds to let go of its files
        seen.gone = !locked || seen.silence_us > EXITING_AFTER_US;
    else // it may have closed every descriptor and live on, or have run another program
        seen.gone = !locked && seen.silence_us > SILENT_AFTER_US && seen.status.state != 'T';
    return seen;
}

bool hg_is_gone(const struct hg_ring *ring) {
    return look(ring).gone;
}

enum hg_fate hg_observe(struct hg_ring *ring) {
    struct hg_ring_header *header = ring->header;
    struct sighting seen = look(ring);
    if (seen.gone) {
        if (seen.visible && seen.status.state == 'Z' && !ring->read_only)
            hg_note_wait_status(ring, seen.status.wait_status);
        return HG_LOAD(header->process.fate) == HG_EXITED ? HG_EXITED : HG_DEAD;
    }
    bool stopped = seen.visible && (seen.status.state == 'T' || seen.status.state == 't');
    if (seen.silence_us < (stopped ? STOPPED_AFTER_US : SILENT_AFTER_US))
        return HG_LOAD(header->process.fate);
    if (!ring->read_only)
        HG_STORE(header->frozen_heartbeat_us, seen.heartbeat_us);
    return HG_FROZEN;
}

static bool shares_dump_folder(const struct hg_ring *ring, const struct hg_ring_header *own) {
    return strncmp(ring->header->dump_dir, own->dump_dir, sizeof own->dump_dir) == 0;
}

static void salvage(struct hg_ring *ring, void *own) {
    struct hg_ring_header *header = ring->header;
    if (!shares_dump_folder(ring, own))
        return;
    struct hg_dump_request request = {.trigger = HG_ON_OUTSIDE, .fate = hg_observe(ring)};
    uint64_t seen = HG_LOAD(header->salvaged);
    uint64_t now = HG_LOAD(header->process.heartbeat_us) << 2 | request.fate;
    struct hg_error error;
    if (request.fate != HG_RUNNING && seen != now && HG_CLAIM(header->salvaged, seen, now))
        hg_dump_ring(ring, &request, &error);
}

static void clear_away(struct hg_ring *ring, void *own) {
    struct hg_ring_header *header = ring->header;
    uint64_t seen = HG_LOAD(header->salvaged);
    if (!shares_dump_folder(ring, own) || !hg_is_gone(ring) || seen == BEING_CLEARED ||
        !HG_CLAIM(header->salvaged, seen, BEING_CLEARED))
        return;
    struct hg_dump_request request = {.trigger = HG_ON_OUTSIDE, .fate = hg_observe(ring)};
    struct hg_error error;
    if (hg_dump_ring(ring, &request, &error))
        unlink(ring->path);
    else
        HG_STORE(header->salvaged, seen);
}

static void each_neighbour(const struct hg_ring *own, void (*visit)(struct hg_ring *, void *)) {
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%.*s", (int)(hg_basename(own->path) - own->path), own->path);
    hg_each_ring(folder, own->path, false, visit, own->header);
}

void hg_salvage_neighbours(const struct hg_ring *own) {
    each_neighbour(own, salvage);
}

void hg_clear_earlier_attempts(const struct hg_ring *own) {
    each_neighbour(own, clear_away);
}
