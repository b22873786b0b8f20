#include "peers.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include "kernel.h"

enum { PIECE = 16 * KIB };

int port_of(const char *address) { return atoi(strrchr(address, ':') + 1); }

int find_listener(void) {
    for (int fd = 0, listening = 0; fd < 256; fd++) {
        (void)getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listening, &(socklen_t){sizeof listening});
        if (listening) return fd;
    }
    return -1;
}

bool is_listening(void) { return find_listener() >= 0; }

int bind_loopback(int type, char address[NETREEL_ADDRESS_CAPACITY]) {
    struct sockaddr_in local = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    kernel_bypassed = true;
    int fd = socket(AF_INET, type, 0);
    CHECK(fd >= 0 && bind(fd, (struct sockaddr *)&local, sizeof local) == 0);
    CHECK(getsockname(fd, (struct sockaddr *)&local, &(socklen_t){sizeof local}) == 0);
    kernel_bypassed = false;
    snprintf(address, NETREEL_ADDRESS_CAPACITY, "127.0.0.1:%d", ntohs(local.sin_port));
    return fd;
}

int dial(int port) {
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons((uint16_t)port), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    struct timeval patience = {.tv_sec = PATIENCE / NETREEL_SECONDS(1)};
    kernel_bypassed = true;
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(fd >= 0);
    CHECK(setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience) == 0);
    CHECK(setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience) == 0);
    CHECK(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) == 0);
    /* A server that resets a new connection may do so before this has returned. */
    CHECK(connect(fd, (struct sockaddr *)&address, sizeof address) == 0 || errno == ECONNRESET);
    kernel_bypassed = false;
    return fd;
}

void reset(int fd) {
    kernel_bypassed = true;
    CHECK(setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger)) == 0);
    kernel_bypassed = false;
    close(fd);
}

bool is_readable(int fd, int timeout_ms) {
    return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, timeout_ms) == 1;
}

void fill_pattern(uint8_t *into, size_t offset, size_t len) {
    for (size_t index = 0; index < len; index++) {
        into[index] = (uint8_t)((offset + index) * UINT64_C(0x9e3779b97f4a7c15) >> 56);
    }
}

static ssize_t send_piece(int fd, size_t offset, size_t len, int flags) {
    uint8_t piece[PIECE];
    len = len < PIECE ? len : PIECE;
    fill_pattern(piece, offset, len);
    return sendto(fd, piece, len, MSG_NOSIGNAL | flags, NULL, 0);
}

void send_pattern(int fd, size_t offset, size_t len) {
    for (size_t done = 0; done < len;) {
        ssize_t sent = send_piece(fd, offset + done, len - done, 0);
        CHECK(sent > 0);
        done += (size_t)sent;
    }
}

size_t send_until_stalled(int fd, size_t most) {
    size_t done = 0;
    while (done < most && poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, 200) == 1) {
        ssize_t sent = send_piece(fd, done, most - done, MSG_DONTWAIT);
        CHECK(sent > 0);
        done += (size_t)sent;
    }
    return done;
}

void expect_pattern(int fd, size_t offset, size_t len) {
    uint8_t piece[PIECE], expected[PIECE];
    for (size_t done = 0; done < len;) {
        ssize_t got = read(fd, piece, len - done < PIECE ? len - done : PIECE);
        if (got <= 0) {
            FAIL("after %zu of %zu bytes: %s", done, len, got == 0 ? "EOF" : strerror(errno));
        }
        fill_pattern(expected, offset + done, (size_t)got);
        CHECK(memcmp(piece, expected, (size_t)got) == 0);
        done += (size_t)got;
    }
}

void round_trip(int fd) {
    send_pattern(fd, 0, 64);
    expect_pattern(fd, 0, 64);
}

void expect_end(int fd, int error) {
    char byte;
    ssize_t got = read(fd, &byte, 1);
    CHECK_RANGE(got, -1, 0);
    CHECK_EQUAL(got < 0 ? errno : 0, error);
}

static void *exchange(void *argument) {
    struct traffic *traffic = argument;
    unsigned seed = 7;
    for (size_t offset = 0; !traffic->stopping; traffic->rounds++) {
        size_t len = 1 + (size_t)rand_r(&seed) % (20 * KIB);
        for (int index = 0; index < traffic->connections; index++) {
            send_pattern(traffic->fds[index], offset + (size_t)index, len);
        }
        for (int index = 0; index < traffic->connections; index++) {
            expect_pattern(traffic->fds[index], offset + (size_t)index, len);
        }
        offset += len;
    }
    return NULL;
}

void start_traffic(struct traffic *traffic, int port, int connections) {
    *traffic = (struct traffic){.connections = connections};
    CHECK_RANGE(connections, 1, COUNT(traffic->fds));
    for (int index = 0; index < connections; index++) {
        traffic->fds[index] = dial(port);
    }
    traffic->thread = start_thread(exchange, traffic);
    await_traffic(traffic);
}

void await_traffic(struct traffic *traffic) {
    int goal = traffic->rounds + 2;
    EVENTUALLY(traffic->rounds >= goal);
}

void stop_traffic(struct traffic *traffic) {
    await_traffic(traffic);
    traffic->stopping = true;
    pthread_join(traffic->thread, NULL);
    for (int index = 0; index < traffic->connections; index++) {
        shutdown(traffic->fds[index], SHUT_WR);
        expect_end(traffic->fds[index], 0);
        close(traffic->fds[index]);
    }
}

pthread_t start_thread(void *(*body)(void *), void *argument) {
    pthread_t thread;
    kernel_bypassed = true;
    CHECK_EQUAL(pthread_create(&thread, NULL, body, argument), 0);
    kernel_bypassed = false;
    return thread;
}
