#include "host/move.h"

#include "host/reduce.h"
#include "support/system.h"

#include <string.h>

static struct span copy(const struct move *move, const struct span *inputs) {
    struct span data = {move->source, move->bytes};
    if (move->from.count > 0)
        data = (struct span){inputs[0].bytes, smaller(inputs[0].length, move->bytes)};
    if (move->target && move->target != data.bytes)
        memmove(move->target, data.bytes, data.length);
    return data;
}

struct span move_run(const struct move *move, const struct operation *operation,
                     const struct span *inputs, void *scratch) {
    if (!move->reduces)
        return copy(move, inputs);

    size_t count = move->bytes / operation_type_size(operation->type);
    size_t partial_size = reduce_partial_size(operation->type);
    reduce_begin(operation, scratch, move->source, count);
    for (int i = 0; i < move->from.count; i++)
        reduce_combine(operation, scratch, inputs[i].bytes,
                       smaller(count, inputs[i].length / partial_size));
    if (!move->target)
        return (struct span){scratch, count * partial_size};
    reduce_finish(operation, move->target, scratch, count);
    return (struct span){move->target, move->bytes};
}
