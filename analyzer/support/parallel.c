#include "parallel.h"

#include "system.h"

#include <pthread.h>
#include <sched.h>

enum {
    MAX_THREADS = 32,
    BLOCK = 1024,
};

struct loop {
    void (*work)(void *context, size_t index);
    void *context;
    size_t count, next;
};

static int helpers; // threads at work for any loop, apart from the first caller's

static void run(struct loop *loop) {
    for (size_t i; (i = HG_ADD(loop->next, 1) - 1) < loop->count;)
        loop->work(loop->context, i);
}

static void *help(void *loop) {
    run(loop);
    HG_ADD(helpers, -1);
    return NULL;
}

static int processors(void) {
    cpu_set_t cpus; // too small only for a machine with more than enough
    return sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? HG_MIN(CPU_COUNT(&cpus), MAX_THREADS)
                                                         : MAX_THREADS;
}

void hg_parallel(size_t count, void (*work)(void *context, size_t index), void *context) {
    struct loop loop = {work, context, count};
    pthread_t threads[MAX_THREADS];
    size_t started = 0;
    for (int most = count > 1 ? processors() : 1; started + 1 < HG_MIN(count, (size_t)most);
         started++) {
        if (HG_ADD(helpers, 1) >= most || pthread_create(&threads[started], NULL, help, &loop)) {
            HG_ADD(helpers, -1);
            break;
        }
    }
    run(&loop);
    while (started)
        pthread_join(threads[--started], NULL);
}

static void run_block(void *context, size_t block) {
    const struct loop *loop = context;
    for (size_t i = block * BLOCK; i < HG_MIN((block + 1) * BLOCK, loop->count); i++)
        loop->work(loop->context, i);
}

void hg_parallel_blocks(size_t count, void (*work)(void *context, size_t index), void *context) {
    hg_parallel((count + BLOCK - 1) / BLOCK, run_block, &(struct loop){work, context, count});
}
