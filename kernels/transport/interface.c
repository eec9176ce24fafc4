#include "transport/interface.h"

#include "support/error.h"

#include <errno.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>

bool interface_matches(const char *filter, const char *name) {
    bool negated = *filter == '^';
    filter += negated;
    bool exact = *filter == '=';
    filter += exact;
    while (*filter) {
        size_t length = strcspn(filter, ",:");
        if (length > 0 && strncmp(filter, name, length) == 0 && (!exact || !name[length]))
            return !negated;
        // NCCL allows a ":port" after a name, which means nothing for sockets.
        filter += strcspn(filter, ",");
        filter += *filter == ',';
    }
    return negated;
}

static bool family_allowed(int family) {
    const char *setting = getenv("NCCL_SOCKET_FAMILY");
    if (setting && strcmp(setting, "AF_INET") == 0)
        return family == AF_INET;
    if (setting && strcmp(setting, "AF_INET6") == 0)
        return family == AF_INET6;
    return family == AF_INET || family == AF_INET6;
}

static bool find(const struct ifaddrs *list, const char *filter, struct wire_address *address) {
    for (; list; list = list->ifa_next) {
        if (!list->ifa_addr || !(list->ifa_flags & IFF_RUNNING) ||
            !family_allowed(list->ifa_addr->sa_family) ||
            !interface_matches(filter, list->ifa_name))
            continue;
        if (list->ifa_addr->sa_family == AF_INET) {
            *address = (struct wire_address){.ip_version = 4};
            memcpy(address->ip, &((const struct sockaddr_in *)list->ifa_addr)->sin_addr, 4);
            return true;
        }
        const struct in6_addr *ip = &((const struct sockaddr_in6 *)list->ifa_addr)->sin6_addr;
        // A link-local address needs a scope, which means nothing on another node.
        if (!IN6_IS_ADDR_LINKLOCAL(ip)) {
            *address = (struct wire_address){.ip_version = 6};
            memcpy(address->ip, ip, sizeof *ip);
            return true;
        }
    }
    return false;
}

ncclResult_t interface_pick(struct wire_address *address) {
    static const char *const preferred[] = {"ib", "^docker,lo,virbr", "docker", "lo", "virbr"};
    struct ifaddrs *list;
    if (getifaddrs(&list) != 0)
        return FAIL(ncclSystemError, "cannot list the network interfaces: %s", strerror(errno));

    const char *filter = getenv("NCCL_SOCKET_IFNAME");
    bool chosen = filter && *filter;
    bool found = chosen && find(list, filter, address);
    for (size_t i = 0; !chosen && !found && i < sizeof preferred / sizeof *preferred; i++)
        found = find(list, preferred[i], address);
    freeifaddrs(list);

    if (found)
        return ncclSuccess;
    if (chosen)
        return FAIL(ncclInvalidUsage, "NCCL_SOCKET_IFNAME=%s matches no running interface", filter);
    return FAIL(ncclSystemError, "no network interface is running");
}
