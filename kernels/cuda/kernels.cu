// The one module that the library loads: a file for each algorithm.
#include "nccl.h"

#include "cuda/platform.cuh"

#include "cuda/direct.cuh"
#include "cuda/messages.cuh"
#include "cuda/packets.cuh"
#include "cuda/staged.cuh"
