#include "proxy/farewell.h"

#include "support/error.h"

#include <stdlib.h>

// Exchanges use other tags.
enum {
    TAG_REPORT = 1,
    TAG_RELEASE = 2,
};

struct farewell {
    struct request request;
    int leader;
    bool reported;
    int awaited; // by the leader: the lowest rank that has neither reported nor gone
};

static bool take_mail(struct link *link, uint64_t tag) {
    struct frame *mail = frame_extract(&link->mail_in, tag);
    bool found = mail != NULL;
    free(mail);
    return found;
}

// Returns once released, or once every lower rank has gone and this one leads.
static ncclResult_t follow(struct farewell *farewell, struct proxy *proxy) {
    struct mesh *mesh = &proxy->mesh;
    for (; farewell->leader < mesh->rank; farewell->leader++, farewell->reported = false) {
        if (!farewell->reported)
            RETURN_IF_FAILED(mesh_send_mail(mesh, farewell->leader, TAG_REPORT, NULL, 0));
        farewell->reported = true;
        struct link *link = mesh->by_peer[farewell->leader];
        proxy->all_finalized = take_mail(link, TAG_RELEASE);
        if (proxy->all_finalized)
            break;
        if (!link_gone(link))
            return ncclInProgress;
    }
    return ncclSuccess;
}

static ncclResult_t lead(struct farewell *farewell, struct proxy *proxy) {
    struct mesh *mesh = &proxy->mesh;
    for (; farewell->awaited < mesh->size; farewell->awaited++) {
        struct link *link;
        RETURN_IF_FAILED(mesh_reach(mesh, farewell->awaited, &link));
        if (!take_mail(link, TAG_REPORT) && !link_gone(link))
            return ncclInProgress;
    }
    for (int peer = mesh->rank + 1; peer < mesh->size; peer++)
        RETURN_IF_FAILED(mesh_send_mail(mesh, peer, TAG_RELEASE, NULL, 0));
    proxy->all_finalized = true;
    return ncclSuccess;
}

static ncclResult_t advance(struct request *request, struct proxy *proxy) {
    struct farewell *farewell = (struct farewell *)request;
    if (proxy->active != request) // this rank's earlier work comes first
        return ncclInProgress;
    if (!proxy->all_finalized)
        RETURN_IF_FAILED(follow(farewell, proxy));
    if (!proxy->all_finalized)
        RETURN_IF_FAILED(lead(farewell, proxy));
    return mesh_mail_settled(&proxy->mesh) ? ncclSuccess : ncclInProgress;
}

ncclResult_t farewell_wait(struct proxy *proxy) {
    struct farewell farewell = {.request.advance = advance, .awaited = proxy->mesh.rank + 1};
    return proxy_run(proxy, &farewell.request);
}

ncclResult_t farewell_answer_latecomers(struct proxy *proxy) {
    if (!proxy->all_finalized)
        return ncclSuccess;
    for (struct link *link = proxy->mesh.links; link; link = link->next)
        if (take_mail(link, TAG_REPORT))
            RETURN_IF_FAILED(mesh_send_mail(&proxy->mesh, link->peer, TAG_RELEASE, NULL, 0));
    return ncclSuccess;
}
