// The wait inside ncclCommFinalize. Each rank reports to the lowest rank that has not gone, which
// releases them all once every rank above it has reported or gone. That takes one link per rank.
#pragma once

#include "proxy/proxy.h"

ncclResult_t farewell_wait(struct proxy *proxy);

// If a leader goes before it has released everyone, the rest report to a rank that may have
// returned already. The proxy thread calls this to answer for it.
ncclResult_t farewell_answer_latecomers(struct proxy *proxy);
