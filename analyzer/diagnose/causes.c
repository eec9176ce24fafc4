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

// Whether some member is kept from a meeting, as opposed to all being in theirs.
static bool has_absentee(const struct hg_component *component) {
    HG_EACH(node, component->nodes) {
        if ((*node)->type == HG_MEETING && !(*node)->full)
            return true;
    }
    return false;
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
                     has_absentee(component);
        if (cycle && (is_left_only_by_a_few(component) || is_closed_cycle(component)))
            hg_explain_cycle(c, component);
    }
    hg_explain_sinks(c, &sinks);
    hg_explain_absences(c, &graph);
    HG_EACH(component, graph.components) {
        if (component->nodes.count > 1 && !(component->terminal && has_absentee(component)))
            hg_explain_full_meetings(c, component);
    }
    HG_EACH(node, graph.nodes) {
        if ((*node)->type == HG_MEETING && !(*node)->full && (*node)->stuck)
            hg_explain_by_library(c, *node);
    }
    hg_add_victims(c, &graph);
    free(sinks.items);
    hg_graph_free(&graph);
}
