// Before a split or a shrink, the ranks that take part learn each other's colour, key and address.
// The lowest of them collects these and hands them out.
#pragma once

#include "proxy/proxy.h"

// `ranks` ascends and holds this rank. `members` has one entry for each: ours on entry, all on
// return. Exchanges that may overlap need different tags.
ncclResult_t exchange_members(struct proxy *proxy, uint64_t tag, const int *ranks, int count,
                              struct wire_member *members);
