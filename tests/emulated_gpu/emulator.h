// What the parts of the emulated driver share. Nothing static has a destructor, since streams may
// still run at exit.
#pragma once

#include "cuda_driver.h"

#include <functional>

#define EXPORT extern "C" __attribute__((visibility("default")))

#define DECLARE(name, parameters) EXPORT int name parameters;
DRIVER_FUNCTIONS(DECLARE)
#undef DECLARE

constexpr int INVALID_VALUE = 1;
constexpr int NO_DEVICE = 101;
constexpr int INVALID_CONTEXT = 201;
constexpr int NOT_FOUND = 500;
constexpr int NOT_PERMITTED = 800;
constexpr int CAPTURE_UNSUPPORTED = 900;
constexpr int CAPTURE_MERGE = 902;
constexpr int CAPTURE_ISOLATION = 905;

bool has_context();

// Runs `work` in the stream's order, or at each launch of the graph that the stream is captured in.
int enqueue(void *stream, std::function<void()> work);
// With EMULATED_GPU_ONE_QUEUE, also behind all earlier downloads, as where streams share a queue.
int enqueue_download(void *stream, std::function<void()> work);
void wait_for_all_streams();
