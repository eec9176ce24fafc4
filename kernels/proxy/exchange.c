#include "proxy/exchange.h"

#include "support/error.h"

#include <stdlib.h>

struct exchange {
    struct request request;
    uint64_t tag;
    const int *ranks;
    int count;
    struct wire_member *members;
    bool *heard;
    bool sent;
};

static ncclResult_t receive(struct exchange *exchange, struct mesh *mesh, int peer,
                            struct wire_member *members, int count) {
    struct link *link;
    RETURN_IF_FAILED(mesh_reach(mesh, peer, &link));
    struct frame *mail = frame_extract(&link->mail_in, exchange->tag);
    if (!mail && link_gone(link))
        return FAIL(ncclRemoteError, "rank %d needs rank %d to split or shrink, but %s", mesh->rank,
                    peer, link->loss);
    if (!mail)
        return ncclInProgress;
    bool valid = wire_decode_members(frame_payload(mail), mail->header.length, members, count);
    free(mail);
    return valid ? ncclSuccess
                 : FAIL(ncclRemoteError, "rank %d sent a malformed list of members", peer);
}

static ncclResult_t follow(struct request *request, struct proxy *proxy) {
    struct exchange *exchange = (struct exchange *)request;
    struct mesh *mesh = &proxy->mesh;
    int leader = exchange->ranks[0];
    for (int i = 0; i < exchange->count && !exchange->sent; i++)
        if (exchange->ranks[i] == mesh->rank) {
            RETURN_IF_FAILED(mesh_send_mail(mesh, leader, exchange->tag, &exchange->members[i], 1));
            exchange->sent = true;
        }
    return receive(exchange, mesh, leader, exchange->members, exchange->count);
}

static ncclResult_t lead(struct request *request, struct proxy *proxy) {
    struct exchange *exchange = (struct exchange *)request;
    struct mesh *mesh = &proxy->mesh;
    bool heard_all = true;
    for (int i = 1; i < exchange->count; i++) {
        if (exchange->heard[i])
            continue;
        ncclResult_t result = receive(exchange, mesh, exchange->ranks[i], &exchange->members[i], 1);
        if (result != ncclSuccess && result != ncclInProgress)
            return result;
        exchange->heard[i] = result == ncclSuccess;
        heard_all &= exchange->heard[i];
    }
    if (!heard_all)
        return ncclInProgress;

    for (int i = 1; i < exchange->count && !exchange->sent; i++)
        RETURN_IF_FAILED(mesh_send_mail(mesh, exchange->ranks[i], exchange->tag, exchange->members,
                                        exchange->count));
    exchange->sent = true;
    // The caller may exit as soon as this returns.
    return mesh_mail_settled(mesh) ? ncclSuccess : ncclInProgress;
}

ncclResult_t exchange_members(struct proxy *proxy, uint64_t tag, const int *ranks, int count,
                              struct wire_member *members) {
    struct exchange exchange = {
        .request.advance = ranks[0] == proxy->mesh.rank ? lead : follow,
        .tag = tag,
        .ranks = ranks,
        .count = count,
        .members = members,
        .heard = calloc(count, sizeof(bool)),
    };
    ncclResult_t result = exchange.heard ? proxy_run(proxy, &exchange.request) : OUT_OF_MEMORY();
    free(exchange.heard);
    return result;
}
