#pragma once

// The kernels, as nvcc packs them for the driver. It is empty if the build had no nvcc.
extern const char gpu_image[];
