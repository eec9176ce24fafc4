#include "strict/checker.h"

#include "strict/tally.h"
#include "support/error.h"
#include "support/system.h"

#include <stdlib.h>
#include <strings.h>

enum {
    REFEREE = 0,
    MOST_PATIENCE_US = 250000,
    LEAST_PATIENCE_US = 1000,
    OPEN_DISPUTE_US = 3000000,
    TELLING_US = 1000000,
};

bool checker_is_wanted(void) {
    static const char *const words[] = {"0", "1", "off", "on", "false", "true", "no", "yes"};
    const char *setting = getenv("HANGAR_STRICT");
    if (!setting || !*setting)
        return true;
    for (size_t i = 0; i < sizeof words / sizeof *words; i++)
        if (strcasecmp(setting, words[i]) == 0)
            return i % 2;
    error_log(LOG_WARN, 0, __FILE__, __LINE__, "HANGAR_STRICT is '%.80s', but must be 0 or 1",
              setting);
    return true;
}

ncclResult_t checker_start(struct checker *checker, const struct mesh *mesh) {
    for (int rank = 0; rank < mesh->size; rank++)
        if (!mesh->members[rank].strict)
            return ncclSuccess;
    checker->peers = calloc((unsigned)mesh->size, sizeof *checker->peers);
    if (!checker->peers)
        return OUT_OF_MEMORY();
    for (int rank = 0; rank < mesh->size; rank++)
        checker->peers[rank].patience_us = MOST_PATIENCE_US;
    for (int function = 0; function < FUNCTION_COUNT; function++)
        checker->patience_us[function] = MOST_PATIENCE_US;
    return ncclSuccess;
}

void checker_clear(struct checker *checker, const struct mesh *mesh) {
    for (int rank = 0; checker->peers && rank < mesh->size; rank++) {
        frame_queue_clear(&checker->peers[rank].receiving);
        frame_queue_clear(&checker->peers[rank].ballots);
    }
    free(checker->peers);
    checker->peers = NULL;
}

void checker_sign(struct checker *checker, const struct mesh *mesh,
                  const struct operation *operation, struct check *check) {
    bool alone = operation_is_p2p(operation) ? operation->peer == mesh->rank : mesh->size == 1;
    *check = (struct check){.cleared = true};
    if (!checker->peers || alone)
        return;
    struct checked_peer *peer = &checker->peers[operation->peer];
    uint64_t *count = operation->function == FUNCTION_SEND   ? &peer->sends
                      : operation->function == FUNCTION_RECV ? &peer->receives
                                                             : &checker->collectives;
    *check = (struct check){signature_of(operation, mesh->rank, ++*count)};
}

static bool has_passed(struct checker *checker, uint64_t deadline_us) {
    if (system_now_us() >= deadline_us)
        return true;
    if (!checker->wake_us || deadline_us < checker->wake_us)
        checker->wake_us = deadline_us;
    return false;
}

int checker_timeout_ms(struct checker *checker) {
    uint64_t wake_us = checker->wake_us, now_us = wake_us ? system_now_us() : 0;
    checker->wake_us = 0;
    return !wake_us ? -1 : wake_us > now_us ? (int)((wake_us - now_us + 999) / 1000) : 0;
}

// The first collective that it concerns, or 0 if it is between a send and a receive.
static uint64_t disputed_collective(const struct disagreement *dispute) {
    uint64_t usual = signature_is_p2p(&dispute->usual) ? 0 : dispute->usual.number;
    uint64_t odd = signature_is_p2p(&dispute->odd) ? 0 : dispute->odd.number;
    return usual && (!odd || usual < odd) ? usual : odd;
}

static void learn(struct checker *checker, const struct disagreement *dispute, bool decided) {
    uint64_t number = disputed_collective(dispute), known = disputed_collective(&checker->dispute);
    bool is_news = checker->state == DISPUTE_NONE || number < known ||
                   (number == known && decided && checker->state == DISPUTE_OPEN);
    if (!is_news || checker->state >= DISPUTE_TOLD)
        return;
    checker->dispute = *dispute;
    checker->state = decided || !number ? DISPUTE_DECIDED : DISPUTE_OPEN;
    checker->deadline_us = system_now_us() + OPEN_DISPUTE_US;
}

bool checker_holds(const struct checker *checker) {
    return checker->state != DISPUTE_NONE &&
           checker->latest.number >= disputed_collective(&checker->dispute);
}

bool checker_accepts(struct checker *checker, const struct check *check,
                     const struct signature *sent) {
    const struct signature *own = &check->signature;
    if (!own->number || !signature_compare(own, sent))
        return true;
    // Of a pair, the message names the sender first.
    learn(checker,
          own->function == FUNCTION_SEND ? &(struct disagreement){*sent, *own, 1}
                                         : &(struct disagreement){*own, *sent, 1},
          false);
    return false;
}

static void report(struct checker *checker, struct mesh *mesh, const struct signature *call) {
    struct frame *frame = frame_create((struct wire_header){.kind = WIRE_REPORT, .call = *call});
    if (call->function == FUNCTION_RECV)
        mesh_send_notice(mesh, call->peer, frame);
    else if (mesh->rank != REFEREE)
        mesh_send_notice(mesh, REFEREE, frame);
    else
        frame_push_latest(&checker->peers[REFEREE].ballots, frame);
}

static bool is_gone(const struct mesh *mesh, int rank) {
    return mesh->by_peer[rank] && link_gone(mesh->by_peer[rank]);
}

static bool has_answer(struct checker *checker, const struct mesh *mesh,
                       const struct check *check) {
    const struct signature *own = &check->signature;
    if (own->function != FUNCTION_SEND)
        return checker->agreed >= own->number || is_gone(mesh, REFEREE);
    struct frame_queue *reports = &checker->peers[own->peer].receiving;
    while (reports->head && reports->head->header.call.number < own->number)
        free(frame_pop(reports));
    if (reports->head && reports->head->header.call.number == own->number)
        checker_accepts(checker, check, &reports->head->header.call);
    return reports->head || is_gone(mesh, own->peer);
}

bool checker_clears(struct checker *checker, struct mesh *mesh, struct check *check) {
    const struct signature *own = &check->signature;
    if (check->cleared)
        return true;
    uint64_t *patience_us = own->function == FUNCTION_SEND ? &checker->peers[own->peer].patience_us
                                                           : &checker->patience_us[own->function];
    if (!check->asked) {
        *check = (struct check){*own, true, own->function == FUNCTION_RECV, system_now_us(),
                                *patience_us};
        if (!signature_is_p2p(own))
            checker->latest = *own;
        if (own->function != FUNCTION_SEND)
            report(checker, mesh, own);
        if (check->cleared)
            return true;
    }
    // A program that counts on finishing early would otherwise pay the whole wait at every call.
    if (has_answer(checker, mesh, check))
        *patience_us = smaller(MOST_PATIENCE_US, *patience_us + *patience_us / 8);
    else if (has_passed(checker, check->asked_us + check->patience_us))
        *patience_us = LEAST_PATIENCE_US + (check->patience_us - LEAST_PATIENCE_US) / 2;
    else
        return false;
    check->cleared = true;
    return true;
}

// Takes over the frame.
static void take_notice(struct checker *checker, const struct mesh *mesh, int sender,
                        struct frame *frame) {
    const struct wire_header *header = &frame->header;
    struct checked_peer *peer = &checker->peers[sender];
    struct disagreement dispute;
    if (header->kind == WIRE_REPORT && header->call.function == FUNCTION_RECV) {
        frame_push_latest(&peer->receiving, frame);
        return;
    }
    if (header->kind == WIRE_REPORT && mesh->rank == REFEREE) {
        frame_push_latest(&peer->ballots, frame);
        return;
    }
    if (header->kind == WIRE_AGREED && sender == REFEREE)
        checker->agreed = header->value;
    else if (header->kind == WIRE_DISPUTE &&
             wire_decode_disagreement(frame_payload(frame), header->length, &dispute))
        learn(checker, &dispute, header->value);
    free(frame);
}

static void tell(const struct checker *checker, struct mesh *mesh, int rank) {
    struct frame *frame =
        frame_create((struct wire_header){.kind = WIRE_DISPUTE,
                                          .length = WIRE_DISAGREEMENT_BYTES,
                                          .value = checker->state != DISPUTE_OPEN});
    if (frame)
        wire_encode_disagreement(frame_payload(frame), &checker->dispute);
    mesh_send_notice(mesh, rank, frame);
}

static void referee(struct checker *checker, struct mesh *mesh) {
    struct tally tally;
    while ((tally = tally_count(checker->peers, mesh, checker->agreed + 1)).outcome ==
           TALLY_AGREED) {
        checker->agreed++;
        for (int rank = REFEREE + 1; rank < mesh->size; rank++)
            mesh_send_notice(
                mesh, rank,
                frame_create((struct wire_header){.kind = WIRE_AGREED, .value = checker->agreed}));
    }
    if (tally.outcome != TALLY_DISPUTED)
        return;
    learn(checker, &tally.dispute, tally.complete);
    for (int rank = REFEREE + 1; !checker->announced && rank < mesh->size; rank++)
        tell(checker, mesh, rank);
    checker->announced = true;
}

static void tell_peers(const struct checker *checker, struct mesh *mesh) {
    const struct disagreement *dispute = &checker->dispute;
    for (struct link *link = mesh->links; link; link = link->next)
        if (disputed_collective(dispute) || link->peer == dispute->usual.rank ||
            link->peer == dispute->odd.rank)
            tell(checker, mesh, link->peer);
}

void checker_announce(struct checker *checker, struct mesh *mesh,
                      const struct disagreement *dispute) {
    if (!checker->peers || checker->state >= DISPUTE_TOLD)
        return;
    struct link *link;
    mesh_reach(mesh, dispute->odd.rank, &link);
    checker->dispute = *dispute;
    checker->state = DISPUTE_RAISED;
    tell_peers(checker, mesh);
}

// With three sides, each rank's message should have its own.
static ncclResult_t raise_dispute(struct checker *checker) {
    struct disagreement dispute = checker->dispute;
    if (checker->latest.number == dispute.usual.number && !signature_is_p2p(&dispute.usual) &&
        signature_compare(&checker->latest, &dispute.usual))
        dispute.odd = checker->latest;
    checker->state = DISPUTE_RAISED;
    return disagreement_fail(&dispute);
}

ncclResult_t checker_serve(struct checker *checker, struct mesh *mesh, bool *progressed) {
    if (!checker->peers || checker->state == DISPUTE_RAISED)
        return ncclSuccess;
    uint64_t agreed = checker->agreed;
    for (struct link *link = mesh->links; link; link = link->next)
        for (; link->notices_in.head; *progressed = true)
            take_notice(checker, mesh, link->peer, frame_pop(&link->notices_in));
    if (mesh->rank == REFEREE && checker->state < DISPUTE_TOLD)
        referee(checker, mesh);
    *progressed |= checker->agreed != agreed;

    if (checker->state == DISPUTE_OPEN && has_passed(checker, checker->deadline_us))
        checker->state = DISPUTE_DECIDED;
    if (checker->state == DISPUTE_DECIDED && checker_holds(checker)) {
        tell_peers(checker, mesh);
        checker->state = DISPUTE_TOLD;
        checker->deadline_us = system_now_us() + TELLING_US;
    }
    if (checker->state != DISPUTE_TOLD ||
        !(mesh_notices_settled(mesh) || has_passed(checker, checker->deadline_us)))
        return ncclSuccess;
    *progressed = true;
    return raise_dispute(checker);
}
