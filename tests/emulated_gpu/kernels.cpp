// The reference backend's kernels, with two threads to a block.
#include "emulator.h"
#include "platform.h"

#include "cuda/direct.cuh"
#include "cuda/messages.cuh"
#include "cuda/packets.cuh"
#include "cuda/staged.cuh"

#include <thread>
#include <utility>
#include <vector>

namespace {

constexpr unsigned THREADS = 2;

using Body = std::function<void()>;

struct Kernel {
    const char *name;
    Body (*bind)(void **arguments); // copies them
    bool waits;                     // so all its blocks must run at once
};

template <class... Arguments, size_t... place>
Body bind_to(void (*kernel)(Arguments...), void **arguments, std::index_sequence<place...>) {
    return std::bind(kernel, *static_cast<Arguments *>(arguments[place])...);
}

template <auto kernel, size_t count> Body bind(void **arguments) {
    return bind_to(kernel, arguments, std::make_index_sequence<count>());
}

const Kernel kernels[] = {
    {"reference_direct", bind<reference_direct, 2>, false},
    {"reference_direct_few", bind<reference_direct_few, 2>, false},
    {"reference_load_messages", bind<reference_load_messages, 1>, false},
    {"reference_messages", bind<reference_messages, 1>, true},
    {"reference_packets", bind<reference_packets, 2>, true},
    {"reference_staged", bind<reference_staged, 2>, true},
};

void run_grid(const Body &body, Extent grid, unsigned blocks_at_once) {
    std::vector<Block> blocks(blocks_at_once);
    std::vector<std::thread> threads;
    for (unsigned first = 0; first < blocks_at_once; first++) {
        pthread_barrier_init(&blocks[first].barrier, nullptr, THREADS);
        for (unsigned thread = 0; thread < THREADS; thread++)
            threads.emplace_back([&, first, thread] {
                own_block = &blocks[first];
                threadIdx = {thread, 0};
                blockDim = {THREADS, 1};
                gridDim = grid;
                for (unsigned block = first; block < grid.x * grid.y; block += blocks_at_once) {
                    blockIdx = {block % grid.x, block / grid.x};
                    body();
                    barrier();
                }
            });
    }
    for (std::thread &thread : threads)
        thread.join();
}

} // namespace

int cuModuleLoadData(void **module, const void *) {
    *module = const_cast<Kernel *>(kernels);
    return has_context() ? DRIVER_OK : INVALID_CONTEXT;
}

int cuModuleGetFunction(void **function, void *, const char *name) {
    for (const Kernel &kernel : kernels)
        if (strcmp(kernel.name, name) == 0) {
            *function = const_cast<Kernel *>(&kernel);
            return DRIVER_OK;
        }
    return NOT_FOUND;
}

int cuLaunchKernel(void *function, unsigned grid_x, unsigned grid_y, unsigned, unsigned, unsigned,
                   unsigned, unsigned, void *stream, void **arguments, void **) {
    const auto *kernel = static_cast<Kernel *>(function);
    int multiprocessors;
    cuDeviceGetAttribute(&multiprocessors, DRIVER_DEVICE_MULTIPROCESSORS, 0);
    unsigned at_once = kernel->waits ? grid_x * grid_y : 1;
    if (grid_x * grid_y == 0 || at_once > 2U * multiprocessors)
        return INVALID_VALUE;
    return enqueue(stream, [=, body = kernel->bind(arguments)] {
        run_grid(body, {grid_x, grid_y}, at_once);
    });
}
