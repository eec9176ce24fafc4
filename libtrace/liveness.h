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
