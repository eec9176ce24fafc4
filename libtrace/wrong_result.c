#include "wrong_result.h"

#include <inttypes.h>
#include <stdio.h>

struct hg_op hg_op_of_wrong_result(const struct hg_wrong_result *wrong) {
    return (struct hg_op){.id = wrong->id,
                          .seq = wrong->seq,
                          .count = wrong->count,
                          .called_us = wrong->called_us,
                          .comm = wrong->comm,
                          .peer = wrong->peer,
                          .site = wrong->site,
                          .kind = wrong->kind,
                          .type = wrong->type,
                          .reduction = wrong->reduction,
                          .state = HG_COMPLETED};
}

const char *hg_say_wrong_element(const struct hg_wrong_result *wrong,
                                 char text[HG_WRONG_ELEMENT_TEXT]) {
    char others[48] = "";
    if (wrong->elements > 1)
        snprintf(others, sizeof others, "; %" PRIu64 " elements are wrong", wrong->elements);
    snprintf(text, HG_WRONG_ELEMENT_TEXT, "element %" PRIu64 " is %s, not %s%s%s%s", wrong->element,
             wrong->found, wrong->expected, wrong->tolerance[0] ? " within " : "", wrong->tolerance,
             others);
    return text;
}
