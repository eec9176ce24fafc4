#include "transport/socket.h"

#include "support/error.h"
#include "transport/interface.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

union endpoint {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

static socklen_t to_endpoint(const struct wire_address *address, union endpoint *endpoint) {
    memset(endpoint, 0, sizeof *endpoint);
    if (address->ip_version == 4) {
        endpoint->v4.sin_family = AF_INET;
        endpoint->v4.sin_port = htons(address->port);
        memcpy(&endpoint->v4.sin_addr, address->ip, sizeof endpoint->v4.sin_addr);
        return sizeof endpoint->v4;
    }
    endpoint->v6.sin6_family = AF_INET6;
    endpoint->v6.sin6_port = htons(address->port);
    memcpy(&endpoint->v6.sin6_addr, address->ip, sizeof endpoint->v6.sin6_addr);
    return sizeof endpoint->v6;
}

static ncclResult_t open_socket(int *fd, const struct wire_address *address) {
    int family = address->ip_version == 4 ? AF_INET : AF_INET6;
    *fd = socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (*fd < 0)
        return FAIL(ncclSystemError, "cannot open a socket: %s", strerror(errno));
    int on = 1;
    setsockopt(*fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    return ncclSuccess;
}

ncclResult_t socket_listen(int *fd, struct wire_address *address) {
    RETURN_IF_FAILED(interface_pick(address));
    RETURN_IF_FAILED(open_socket(fd, address));
    union endpoint endpoint;
    socklen_t length = to_endpoint(address, &endpoint);
    if (bind(*fd, &endpoint.any, length) != 0 || listen(*fd, SOMAXCONN) != 0 ||
        getsockname(*fd, &endpoint.any, &length) != 0) {
        error_record("cannot listen for peers: %s", strerror(errno));
        socket_close(fd);
        return ncclSystemError;
    }
    address->port = ntohs(address->ip_version == 4 ? endpoint.v4.sin_port : endpoint.v6.sin6_port);
    return ncclSuccess;
}

int socket_accept(int listener) {
    return accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
}

ncclResult_t socket_connect(int *fd, const struct wire_address *address) {
    RETURN_IF_FAILED(open_socket(fd, address));
    union endpoint endpoint;
    socklen_t length = to_endpoint(address, &endpoint);
    if (connect(*fd, &endpoint.any, length) == 0 || errno == EINPROGRESS || errno == EINTR ||
        errno == ECONNREFUSED || errno == ECONNRESET)
        return ncclSuccess;
    error_record("cannot connect to a peer's port %d: %s", address->port, strerror(errno));
    socket_close(fd);
    return ncclSystemError;
}

void socket_close(int *fd) {
    if (*fd < 0)
        return;
    shutdown(*fd, SHUT_RDWR);
    close(*fd);
    *fd = -1;
}
