// Follows the wait graph to its sinks and cycles.
#include "graph.h"
#include "library.h"

// A cycle holds by itself, whatever else its members wait for, if no step of it is a guess.
static bool is_closed_cycle(const struct hg_component *component) {
    HG_EACH(entry, component->nodes) {
        const struct hg_node *node = *entry;
        bool guessed_queue =
            node->type == HG_LAUNCH && node->wait->stance == HG_QUEUED && node->out.count > 1;
        if (node->type == HG_LEAVER || (node->type == HG_HOST && !node->certain) || guessed_queue ||
            node->full)
            return false;
    }
    return true;
}

// True of a terminal component too. When a few ranks in a cycle also wait for many that are idle,
// those few are in the wrong place.
static bool is_left_only_by_a_few(const struct hg_component *component) {
    HG_EACH(entry, component->nodes) {
        const struct hg_node *node = *entry;
        size_t idle = 0, exits = 0;
        HG_EACH(awaited, node->out) {
            exits += (*awaited)->component != node->component;
            idle += (*awaited)->type != HG_LAUNCH && (*awaited)->type != HG_MEETING &&
                    !(*awaited)->out.count;
        }
        if (exits && (node->type != HG_MEETING || idle < exits || idle <= node->waits.count))
            return false;
    }
    return true;
}

// A full meeting's edges only say who is held up together, so a cycle that needs them is no
// deadlock. Peels off every node that, without them, waits for nothing in the component.
static bool is_deadlock(const struct hg_component *component) {
    hg_nodes peeled = {0};
    HG_EACH(entry, component->nodes) {
        struct hg_node *node = *entry;
        node->unpeeled = 0;
        for (size_t i = 0; !node->full && i < node->out.count; i++)
            node->unpeeled += node->out.items[i]->component == node->component;
        if (!node->unpeeled)
            *ADD(peeled) = node;
    }
    for (size_t i = 0; i < peeled.count; i++) {
        const struct hg_node *node = peeled.items[i];
        HG_EACH(waiter, node->in) {
            if ((*waiter)->component == node->component && (*waiter)->unpeeled &&
                !--(*waiter)->unpeeled)
                *ADD(peeled) = *waiter;
        }
    }
    free(peeled.items);
    return peeled.count < component->nodes.count;
}

void hg_find_causes(struct hg_case *c) {
    struct hg_graph graph = {0};
    hg_graph_build(c, &graph);
    hg_graph_condense(&graph);
    hg_nodes sinks = {0};
    HG_EACH(component, graph.components) {
        struct hg_node *first = component->nodes.items[0];
        if (component->nodes.count == 1 && component->terminal && first->type != HG_MEETING)
            *ADD(sinks) = first;
    }
    HG_EACH(component, graph.components) {
        bool cycle = component->nodes.count > 1 && component->nodes.items[0]->stuck &&
                     is_deadlock(component);
        if (cycle && (is_left_only_by_a_few(component) || is_closed_cycle(component)))
            hg_explain_cycle(c, component);
    }
    hg_explain_sinks(c, &sinks);
    HG_EACH(node, graph.nodes) {
        if ((*node)->type == HG_MEETING)
            hg_explain_by_dead_link(c, *node);
    }
    hg_explain_absences(c, &graph);
    HG_EACH(component, graph.components) {
        if (component->nodes.count > 1 && !(component->terminal && is_deadlock(component)))
            hg_explain_full_meetings(c, component);
    }
    HG_EACH(node, graph.nodes) {
        if ((*node)->type == HG_MEETING && !(*node)->full && (*node)->stuck)
            hg_explain_by_library(c, *node);
    }
    hg_end_bulk_blame(c);
    hg_add_victims(c, &graph);
    free(sinks.items);
    hg_graph_free(&graph);
}
