// The wait graph's strongly connected components, by Kosaraju's two passes. They use no recursion,
// because a chain of waits can be as long as the job is large.
#include "graph.h"

enum {
    UNSEEN = 0,
    SEEN = -1,
};

// Adds the nodes that `start` can be reached from, each after all of its own such nodes.
static void finish_backwards(struct hg_node *start, hg_nodes *finished) {
    HG_ARRAY(struct frame {
        struct hg_node *node;
        size_t next;
    }) path = {0};
    start->component = SEEN;
    ADD(path)->node = start;
    while (path.count) {
        struct frame *top = &path.items[path.count - 1];
        if (top->next == top->node->in.count) {
            *ADD(*finished) = top->node;
            path.count--;
            continue;
        }
        struct hg_node *waiter = top->node->in.items[top->next++];
        if (waiter->component == UNSEEN) {
            waiter->component = SEEN;
            ADD(path)->node = waiter;
        }
    }
    free(path.items);
}

static void gather(struct hg_node *start, struct hg_component *component, int number) {
    start->component = number;
    component->terminal = true;
    *ADD(component->nodes) = start;
    for (size_t i = 0; i < component->nodes.count; i++) {
        HG_EACH(awaited, component->nodes.items[i]->out) {
            if ((*awaited)->component == SEEN) {
                (*awaited)->component = number;
                *ADD(component->nodes) = *awaited;
            }
            component->terminal &= (*awaited)->component == number;
        }
    }
}

static void spread_stuck(const struct hg_graph *graph) {
    hg_nodes front = {0};
    HG_EACH(node, graph->nodes) {
        if ((*node)->stuck)
            *ADD(front) = *node;
    }
    for (size_t i = 0; i < front.count; i++) {
        HG_EACH(awaited, front.items[i]->out) {
            if (!(*awaited)->stuck)
                *ADD(front) = *awaited;
            (*awaited)->stuck = true;
        }
    }
    free(front.items);
}

void hg_graph_condense(struct hg_graph *graph) {
    hg_nodes finished = {0};
    HG_EACH(node, graph->nodes) {
        if ((*node)->component == UNSEEN)
            finish_backwards(*node, &finished);
    }
    for (size_t i = finished.count; i-- > 0;) {
        if (finished.items[i]->component == SEEN) {
            struct hg_component *component = ADD(graph->components);
            gather(finished.items[i], component, (int)graph->components.count);
        }
    }
    free(finished.items);
    spread_stuck(graph);
}
