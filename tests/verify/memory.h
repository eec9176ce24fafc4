// Buffers on the host, or on the GPU once the process has a CUDA context. A failure ends it.
#pragma once

#include <stdbool.h>
#include <stddef.h>

// Calls a function of the CUDA driver. All its arguments must be integers or pointers.
#define CUDA(name, ...) check_cuda(#name, CALL_CUDA(name, __VA_ARGS__))
#define CALL_CUDA(name, ...) ((cuda_function *)find_cuda(#name))(WORDS(__VA_ARGS__, 0, 0, 0, 0))
#define WORDS(a, b, c, d, e, ...) (size_t)(a), (size_t)(b), (size_t)(c), (size_t)(d), (size_t)(e)

// On the machines that have CUDA, unused arguments in registers do no harm.
typedef int cuda_function(size_t, size_t, size_t, size_t, size_t);

void *find_cuda(const char *name);
void check_cuda(const char *name, int status);

bool has_gpu(void);

// All three follow the stream's order. Only the read waits for it.
void write_buffer(void *buffer, const void *from, size_t size, void *stream);
void read_buffer(void *to, const void *buffer, size_t size, void *stream);
void fill_buffer(void *buffer, unsigned char value, size_t size, void *stream);
