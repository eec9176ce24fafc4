// Callers that reach NCCL or the CUDA driver by dlopen and dlsym bypass a preload, so we also
// stand in for dlsym.
#pragma once

#define HG_EXPORT __attribute__((visibility("default")))

// The C library's dlsym. RTLD_NEXT means the library after ours.
void *hg_real_dlsym(void *handle, const char *name);
