// Looks at a ring from outside: is its process running, frozen or gone?
#pragma once

#include "ring.h"

#define HG_HEARTBEAT_PERIOD_US (100 * HG_MS)

// Also notes in the ring what only an outsider can see, such as a freeze or a zombie's signal, so
// that the last dump of that process still tells it. A read-only ring gets no notes.
enum hg_fate hg_observe(struct hg_ring *ring);

// A process that has begun to exit can still hang, and is not gone until it has ended.
bool hg_is_gone(const struct hg_ring *ring);

// Notes how the ring's process ended, from waitpid's status.
void hg_note_wait_status(struct hg_ring *ring, int status);

// Dumps the frozen and dead processes that share `own`'s dump folder, and leaves their rings.
// This saves a killed rank's evidence when nothing but the job is running on the node.
void hg_salvage_neighbours(const struct hg_ring *own);

// Dumps the dead processes that share `own`'s dump folder, and removes their rings. A job that
// restarts would otherwise fill the tmpfs, which NCCL needs too. True if it saw work for
// hg_clear_stale_rings.
bool hg_clear_earlier_attempts(const struct hg_ring *own);

// The same for other jobs' processes that have been dead for an hour, each into its own folder.
void hg_clear_stale_rings(const struct hg_ring *own);

// The other running processes that share `own`'s dump folder.
uint32_t hg_count_neighbours(const struct hg_ring *own);

// Detaches the ring at `address`, if it is one that the functions above are reading.
bool hg_neighbour_detach(const void *address);
