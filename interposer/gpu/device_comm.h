// NCCL's kernels count the pieces of work that they finish on each channel. Counting the same in
// their launches tells, from one read of GPU memory, which kernel a communicator has come to.
//
// The count is made by a block's first thread, which does not wait for the others. Where they are
// split into groups with different jobs, it can come while the kernel still waits for a peer.
#pragma once

#include "contexts.h"
#include "core/comms.h"
#include "nccl_layout.h"

// Work on one communicator. A channel's count wraps, and is only compared for equality.
struct hg_work {
    uint64_t total;
    uint8_t channels[HG_CHANNELS];
};

enum {
    HG_KEPT_KERNELS = 512
};

struct hg_device_comm {
    uint64_t address; // of its ncclKernelComm
    uint64_t kernels;
    uint64_t least_finished; // work of kernels that are known to have ended
    uint32_t number;         // of its communicator, or 0 until we know which that is
    bool has_p2p;
    bool is_wanted; // these three pass between the poller and the reader, in replay_progress.c
    uint64_t answer, answered_us;
    const struct hg_nccl_layout *layout;
    struct hg_work launched;
    struct hg_work through[HG_KEPT_KERNELS]; // `launched` after each of the latest kernels
};

// Reads the `extra` argument of a launch of NCCL's. `caller` is the communicator whose call made
// it, if that is known. NULL if its layout is not.
struct hg_device_comm *hg_parse_nccl_launch(void *const *extra, struct hg_tracked *caller,
                                            struct hg_work *work);
void hg_add_launched_work(struct hg_device_comm *comm, const struct hg_work *work);

// Notes work that is known to be over, by the lower half of its total.
void hg_note_finished_work(struct hg_device_comm *comm, uint32_t total);

// Only a ring keeps a block's threads together.
static inline bool hg_splits_threads(uint8_t algorithm) {
    return algorithm && algorithm != HG_ALGO_RING;
}

// A communicator's channels, as they were read.
struct hg_channels {
    uint64_t finished;   // the sum of their work counters
    int buffer_bytes[2]; // of a connection, under LL and LL128
    bool knows_behind;
    bool has_unfinished; // some kernel is not known to have ended
    bool is_begun;       // some of the oldest unfinished kernel's work is done
    struct hg_channel {
        uint64_t peers; // an array of pointers in GPU memory, or 0 if the channel is not in use
        uint64_t work_counter;
        int prev, next, up, down[HG_TREE_ARITY];
        bool is_behind;
    } at[HG_CHANNELS];
};

// What a reading needs of a communicator, whose slot may be reused while CUDA holds the reader up.
struct hg_comm_view {
    const struct hg_gpu *gpu;
    const struct hg_device_comm *device;
    int rank, size;
};

struct hg_comm_view hg_view_of(const struct hg_tracked *comm);

// For the reader. NULL if they were read and can be believed, or else why not.
const char *hg_read_channels(const struct hg_comm_view *comm, struct hg_channels *channels);

// A field of something that was read.
#define HG_FIELD(type, bytes, offset) (*(const type *)((const char *)(bytes) + (offset)))
