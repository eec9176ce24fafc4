// How far a diagnosis of a live job can be trusted yet, and whether that job hangs.
#pragma once

#include "diagnose/diagnose.h"

struct hg_outlook {
    uint64_t mark;         // changes when a rank moves or ends, or one more is heard of
    uint64_t completed_us; // the latest completion of a transfer
    bool whole;            // every rank has a dump from this stall
    bool from_silence;     // the verdict rests on ranks that may simply not have dumped yet
    bool alarmed;          // some live rank's latest dump tells of a stall
    bool ended;            // no rank is known to live
    bool hung;             // ranks wait, and none is seen to move
};

struct hg_outlook hg_assess(const struct hg_analysis *analysis);
