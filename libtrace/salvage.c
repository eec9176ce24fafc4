#include "salvage.h"

#include "dump.h"
#include "ring_folder.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

// A loaded node can starve a thread for a while, so silence alone takes longer to mean a freeze.
#define STOPPED_AFTER_US (3 * HG_HEARTBEAT_PERIOD_US)
#define SILENT_AFTER_US (30 * HG_HEARTBEAT_PERIOD_US)

void hg_note_wait_status(struct hg_ring *ring, int status) {
    struct hg_process *process = &ring->header->process;
    if (WIFSIGNALED(status)) {
        HG_STORE(process->signal, WTERMSIG(status));
    } else if (WIFEXITED(status)) {
        HG_STORE(process->exit_status, WEXITSTATUS(status));
        HG_STORE(process->fate, HG_EXITED);
    }
}

enum hg_fate hg_observe(struct hg_ring *ring) {
    struct hg_ring_header *header = ring->header;
    struct flock lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET};
    bool locked = fcntl(ring->fd, F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
    uint64_t heartbeat_us = HG_LOAD(header->process.heartbeat_us);
    uint64_t silence_us = hg_elapsed(heartbeat_us, hg_ring_now(ring));

    // The lock gives the owner's pid as our own namespace sees it.
    struct hg_process_status status;
    pid_t pid = locked && lock.l_pid > 0 ? lock.l_pid : header->process.pid;
    bool visible =
        hg_read_process_status(pid, &status) && status.start_ticks == header->start_ticks;
    // A job that closes every descriptor loses the lock and lives on.
    bool gone = visible ? !locked && (status.exiting || silence_us > SILENT_AFTER_US) : !locked;
    if (visible && status.exiting && silence_us > STOPPED_AFTER_US)
        gone = true; // a GPU process can take seconds to let go of its files
    if (gone) {
        if (visible && status.state == 'Z')
            hg_note_wait_status(ring, status.wait_status);
        return HG_LOAD(header->process.fate) == HG_EXITED ? HG_EXITED : HG_DEAD;
    }
    bool stopped = visible && (status.state == 'T' || status.state == 't');
    if (!stopped && silence_us < SILENT_AFTER_US)
        return HG_LOAD(header->process.fate);
    HG_STORE(header->frozen_heartbeat_us, heartbeat_us);
    return HG_FROZEN;
}

static void salvage(struct hg_ring *ring, void *context) {
    const struct hg_ring_header *own = context;
    struct hg_ring_header *header = ring->header;
    if (strncmp(header->dump_dir, own->dump_dir, sizeof own->dump_dir) != 0)
        return;
    struct hg_dump_request request = {.trigger = HG_ON_OUTSIDE, .fate = hg_observe(ring)};
    uint64_t seen = HG_LOAD(header->salvaged);
    uint64_t now = HG_LOAD(header->process.heartbeat_us) << 2 | request.fate;
    struct hg_error error;
    if (request.fate != HG_RUNNING && seen != now && HG_CLAIM(header->salvaged, seen, now))
        hg_dump_ring(ring, &request, &error);
}

void hg_salvage_neighbours(const struct hg_ring *own) {
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%.*s", (int)(hg_basename(own->path) - own->path), own->path);
    hg_each_ring(folder, own->path, false, salvage, own->header);
}
