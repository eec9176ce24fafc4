// Memory that GPUs of several hosts can map, as on a multi-node NVLink system.
#pragma once

#include "gpu/driver.h"

// False unless the device can export such memory and is in a clique. These need a current context.
bool fabric_find_domain(int device, const char *bus_id, uint64_t *domain);

// Rounds `*bytes` up.
ncclResult_t fabric_allocate(int device, size_t *bytes, void **address,
                             struct driver_handle *handle);
ncclResult_t fabric_import(int device, size_t bytes, struct driver_handle *handle, void **address);
void fabric_unmap(void *address, size_t bytes);
