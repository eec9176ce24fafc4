// Chooses the network interface to listen on.
#pragma once

#include "transport/wire.h"

// `filter` is a comma-separated list of prefixes. A leading '^' negates it; a '=' after that asks
// for whole names.
bool interface_matches(const char *filter, const char *name);

// Follows NCCL_SOCKET_IFNAME and NCCL_SOCKET_FAMILY. The port is left at zero.
ncclResult_t interface_pick(struct wire_address *address);
