// How the members of a new communicator find each other. The process that makes a unique id serves
// it from a thread, until all ranks have joined and have been told each other's addresses.
#pragma once

#include "transport/wire.h"

ncclResult_t rendezvous_host(struct wire_id *id);

// Blocks until every rank has joined, and fills `members`. Gives up with ncclInternalError when
// `cancel_fd` becomes readable.
ncclResult_t rendezvous_join(const struct wire_address *rendezvous, const struct wire_hello *hello,
                             int cancel_fd, struct wire_member *members);
