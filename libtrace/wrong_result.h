// What the job's warning, the report and `hangar show` all need of a wrong result.
#pragma once

#include "records.h"

enum {
    HG_WRONG_ELEMENT_TEXT = 224
};

struct hg_op hg_op_of_wrong_result(const struct hg_wrong_result *wrong);

// "element 7 is 2e+38 (0x7f167699), not 0.5 within 1e-07; 3 elements are wrong". Returns `text`.
const char *hg_say_wrong_element(const struct hg_wrong_result *wrong,
                                 char text[HG_WRONG_ELEMENT_TEXT]);
