/* The load generator. It connects, prints "ready", and runs one round for each "MICROSECONDS RATE"
 * line of standard input, answering "MESSAGES NANOSECONDS P99_NANOSECONDS" once every reply is in.
 * Rate 0 is a closed loop. A wrong, missing or surplus byte ends it with an error.
 *
 * Between lots of connections it prints "more" and waits for a line, so that several generators can
 * take turns to connect.
 *
 * It polls without sleeping during a round, so that no server pays for waking it. */
#include <errno.h>
#include <inttypes.h>
#include <netinet/tcp.h>
#include <openssl/ssl.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "address.h"
#include "pattern.h"

enum { MAX_EVENTS = 256, READ_SIZE = 256 * 1024, SOURCE_ADDRESSES = 200, LOT = 50 };
static const uint64_t SECOND = 1000000000, STALL_LIMIT = 10 * SECOND;

static long frame_size = 64, depth = 1, busy = 1, idle, heavy_depth;
static long prefixed, mixed, datagrams, churn, broadcast, push, file, split;
static const struct {
    const char *name;
    long *value;
} OPTIONS[] = {
    {"size", &frame_size},     /* bytes per frame, with its line feed or prefix */
    {"depth", &depth},         /* frames sent at once, and awaited before the next batch */
    {"connections", &busy},    /* those that carry the load */
    {"idle", &idle},           /* further ones, silent after their first frame */
    {"heavy", &heavy_depth},   /* the depth of one further closed-loop connection, not counted */
    {"prefixed", &prefixed},   /* a four-byte length in front instead of a line feed behind */
    {"mixed", &mixed},         /* random sizes up to `size` */
    {"datagrams", &datagrams}, /* UDP */
    {"churn", &churn},         /* a new connection for each batch */
    {"broadcast", &broadcast}, /* one connection sends and all receive */
    {"push", &push},           /* each frame comes back PUSH_COPIES times */
    {"file", &file},           /* each frame is answered from the start of SENT_FILE */
    {"split", &split},         /* so many bytes of the next batch go out with each */
};

struct connection {
    int fd;
    bool wants_output, closing;
    SSL *tls;
    uint64_t requested, answered; /* frame numbers in the pattern */
    uint64_t sent, received;      /* byte offsets in the pattern */
    uint64_t reply_received;      /* bytes of the current frame's reply, if that is not the frame */
    uint64_t due;                 /* at a fixed rate, the number of the next message to come back */
};

static struct address server;
static struct pattern pattern;
static struct connection *connections, *heavy;
static const char *file_bytes;
static SSL_CTX *tls_context;
static int selector;

static struct {
    uint64_t start, end, now, rate;
    uint64_t messages, pending; /* pending counts connections that wait for the server */
    uint64_t *latencies;
} current; /* round */

static uint64_t clock_ns(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * SECOND + time.tv_nsec;
}

static void watch(int operation, struct connection *c) {
    struct epoll_event event = {.events = EPOLLIN | (c->wants_output ? EPOLLOUT : 0), .data.ptr = c};
    if (epoll_ctl(selector, operation, c->fd, &event)) err(1, "epoll_ctl");
}

static void set_option(int fd, int level, int name, const void *value, socklen_t size) {
    if (setsockopt(fd, level, name, value, size)) err(1, "setsockopt");
}

/* One loopback address has too few ports for many servers' connections and for those in TIME_WAIT. */
static void bind_next_source(int fd) {
    static unsigned opened;
    struct sockaddr_in source = {.sin_family = AF_INET};
    source.sin_addr.s_addr = htonl(INADDR_LOOPBACK + 1 + opened++ % SOURCE_ADDRESSES);
    set_option(fd, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, &(int){1}, sizeof(int));
    if (bind(fd, (struct sockaddr *)&source, sizeof source)) err(1, "bind");
}

static void open_connection(struct connection *c) {
    c->fd = socket(server.any.sa_family, datagrams ? SOCK_DGRAM : SOCK_STREAM, 0);
    if (c->fd < 0) err(1, "socket");
    if (server.any.sa_family == AF_INET && !datagrams) {
        bind_next_source(c->fd);
        set_option(c->fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
        /* A reset at exit leaves nothing in TIME_WAIT to weigh on the next workload. */
        if (!churn) set_option(c->fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
    }
    if (connect(c->fd, &server.any, server.size)) err(1, "connect");
    if (tls_context) {
        c->tls = allocated(SSL_new(tls_context));
        if (SSL_set_fd(c->tls, c->fd) != 1 || SSL_connect(c->tls) != 1) errx(1, "the TLS handshake failed");
    }
    if (fcntl(c->fd, F_SETFL, O_NONBLOCK)) err(1, "fcntl");
    watch(EPOLL_CTL_ADD, c);
}

/* Both return the bytes moved, or -1 if the socket would block. */
static ssize_t plain_result(ssize_t result) {
    if (result < 0 && errno != EAGAIN) err(1, "the connection broke");
    return result;
}

static ssize_t tls_result(struct connection *c, int result) {
    if (result > 0) return result;
    int reason = SSL_get_error(c->tls, result);
    if (reason != SSL_ERROR_WANT_READ && reason != SSL_ERROR_WANT_WRITE) errx(1, "TLS error %d", reason);
    return -1;
}

static void send_requested(struct connection *c) {
    uint64_t end = pattern_offset(&pattern, c->requested) + split;
    while (c->sent < end) {
        const char *data = pattern_at(&pattern, c->sent);
        size_t size = end - c->sent < pattern.period ? end - c->sent : pattern.period;
        ssize_t sent =
            c->tls ? tls_result(c, SSL_write(c->tls, data, size)) : plain_result(send(c->fd, data, size, 0));
        if (sent < 0) break;
        c->sent += sent;
    }
    if (c->wants_output != (c->sent < end)) {
        c->wants_output = !c->wants_output;
        watch(EPOLL_CTL_MOD, c);
    }
}

static void expect(struct connection *c, uint64_t frames) {
    current.pending += c->answered == c->requested;
    c->requested += frames;
}

static void request(struct connection *c, uint64_t frames) {
    expect(c, frames);
    send_requested(c);
}

/* The last connection sends: by the time the server reads from it, it has accepted the others. */
static void request_broadcast(void) {
    for (long i = 0; i < busy - 1; i++) expect(&connections[i], depth);
    request(&connections[busy - 1], depth);
}

static void request_next(struct connection *c) {
    if (current.now >= current.end) return;
    if (c == heavy) {
        request(c, heavy_depth);
    } else if (broadcast) {
        if (!current.pending) request_broadcast();
    } else if (!current.rate) {
        request(c, depth);
    }
}

static void check_bytes(struct connection *c, const char *data, size_t size) {
    uint64_t end = pattern_offset(&pattern, c->requested);
    while (size) {
        size_t reply_size = frame_size * (file ? FILE_BYTES_PER_BYTE : PUSH_COPIES);
        size_t within = c->reply_received % frame_size;
        size_t run = file ? reply_size - c->reply_received : push ? frame_size - within : pattern.period;
        if (run > size) run = size;
        if (c->received + (file ? 1 : within + run) > end)
            errx(1, "the server sent more than it was asked for");
        const char *expected =
            file ? file_bytes + c->reply_received : pattern_at(&pattern, c->received + within);
        if (memcmp(data, expected, run)) errx(1, "the server sent a wrong byte");
        data += run;
        size -= run;
        if (!push && !file) {
            c->received += run;
        } else if ((c->reply_received += run) == reply_size) {
            c->reply_received = 0;
            c->received += frame_size;
        }
    }
}

static uint64_t scheduled_time(uint64_t message) { return current.start + message * SECOND / current.rate; }

/* Latency runs from when a message was due to leave, so a stall counts against all that it delays. */
static void record_latencies(struct connection *c) {
    uint64_t now = clock_ns();
    for (; pattern_offset(&pattern, c->answered + 1) <= c->received; c->answered++, c->due += busy) {
        current.latencies[current.messages++] = now - scheduled_time(c->due);
    }
}

static void on_bytes(struct connection *c, const char *data, size_t size) {
    check_bytes(c, data, size);
    if (current.rate && c != heavy) record_latencies(c);
    if (c->received < pattern_offset(&pattern, c->requested)) return;
    if (c != heavy) current.messages += (c->requested - c->answered) * (push ? PUSH_COPIES : 1);
    c->answered = c->requested;
    if (churn) {
        c->closing = true;
        if (shutdown(c->fd, SHUT_WR)) err(1, "shutdown");
        return;
    }
    current.pending--;
    request_next(c);
}

static void on_end_of_input(struct connection *c) {
    if (!c->closing) errx(1, "the server closed a connection");
    c->closing = false;
    close(c->fd);
    open_connection(c);
    current.pending--;
    request_next(c);
}

static void receive(struct connection *c) {
    static char input[READ_SIZE];
    ssize_t size;
    do {
        size = c->tls ? tls_result(c, SSL_read(c->tls, input, sizeof input))
                      : plain_result(recv(c->fd, input, sizeof input, 0));
        if (size > 0) on_bytes(c, input, size);
        if (size == 0) on_end_of_input(c);
    } while (c->tls && size > 0 && SSL_has_pending(c->tls));
}

static void poll_once(void) {
    static uint64_t last_progress;
    struct epoll_event events[MAX_EVENTS];
    int ready = epoll_wait(selector, events, MAX_EVENTS, 0);
    current.now = clock_ns();
    if (ready > 0 || last_progress < current.start) last_progress = current.now;
    if (current.now - last_progress > STALL_LIMIT) errx(1, "the server stopped answering");
    for (int i = 0; i < ready; i++) {
        if (events[i].events & EPOLLOUT) send_requested(events[i].data.ptr);
        if (events[i].events & ~EPOLLOUT) receive(events[i].data.ptr);
    }
}

static int compare(const void *left, const void *right) {
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

static void run_round(uint64_t microseconds, uint64_t rate) {
    uint64_t paced = microseconds * rate / 1000000, next = 0;
    size_t latencies_size = (paced + 1) * sizeof *current.latencies;
    current.latencies = memset(allocated(realloc(current.latencies, latencies_size)), 0, latencies_size);
    current.rate = rate;
    current.messages = 0;
    current.start = current.now = clock_ns();
    current.end = current.start + microseconds * 1000;
    for (long i = 0; i < busy; i++) {
        connections[i].due = i;
        request_next(&connections[i]);
    }
    if (heavy) request_next(heavy);
    while (current.pending || next < paced) {
        for (; next < paced && scheduled_time(next) <= current.now; next++)
            request(&connections[next % busy], 1);
        poll_once();
    }
    uint64_t elapsed = clock_ns() - current.start;
    /* The first quarter only brings the server, idle since its last round, back into the caches. */
    uint64_t *kept = current.latencies + paced / 4, count = paced - paced / 4;
    qsort(kept, count, sizeof *kept, compare);
    printf("%" PRIu64 " %" PRIu64 " %" PRIu64 "\n", current.messages, elapsed, kept[count * 99 / 100]);
}

/* Each connection starts at its own frame, so that a reply on the wrong one shows. Its first
 * exchange proves that the server has accepted it, and keeps the accept queue short. */
static void open_connections(void) {
    long total = busy + idle + (heavy_depth > 0);
    connections = allocated(calloc(total, sizeof *connections));
    if (heavy_depth) heavy = &connections[total - 1];
    for (long i = 0; i < total; i++) {
        struct connection *c = &connections[i];
        if (i && i % LOT == 0) {
            puts("more");
            if (getchar() != '\n') errx(2, "an empty line was expected");
        }
        open_connection(c);
        if (broadcast) continue;
        c->requested = c->answered = i;
        c->sent = c->received = pattern_offset(&pattern, i);
        current.start = clock_ns();
        request(c, 1);
        while (current.pending > (i + 1 < total ? 64 : 0)) poll_once();
    }
}

/* Every server gets the same cipher, whatever it would prefer. */
static void use_tls(const char *certificate) {
    tls_context = allocated(SSL_CTX_new(TLS_client_method()));
    if (SSL_CTX_load_verify_locations(tls_context, certificate, NULL) != 1)
        errx(2, "cannot load %s", certificate);
    SSL_CTX_set_verify(tls_context, SSL_VERIFY_PEER, NULL);
    SSL_CTX_set_min_proto_version(tls_context, TLS1_3_VERSION);
    SSL_CTX_set_ciphersuites(tls_context, "TLS_AES_128_GCM_SHA256");
    SSL_CTX_set_mode(tls_context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
    SSL_CTX_set_read_ahead(tls_context, 1);
    SSL_CTX_set_default_read_buffer_len(tls_context, READ_SIZE);
}

static void map_file(void) {
    int fd = open_sent_file();
    off_t size = frame_size * FILE_BYTES_PER_BYTE;
    if (lseek(fd, 0, SEEK_END) < size) errx(2, "%s is too short for frames of this size", SENT_FILE);
    file_bytes = mmap(NULL, size, PROT_READ, MAP_SHARED, fd, 0);
    if (file_bytes == MAP_FAILED) err(1, "mmap");
}

static void parse_option(char *value) {
    const char *name = strsep(&value, "=");
    if (value && strcmp(name, "certificate") == 0) {
        use_tls(value);
        return;
    }
    for (size_t i = 0; value && i < sizeof OPTIONS / sizeof *OPTIONS; i++) {
        if (strcmp(name, OPTIONS[i].name) == 0 && sscanf(value, "%ld", OPTIONS[i].value) == 1) return;
    }
    errx(2, "option \"%s\" is unknown or has no number", name);
}

int main(int argc, char **argv) {
    uint64_t microseconds, rate;
    if (argc < 2) errx(2, "usage: %s ADDRESS [NAME=VALUE]...", argv[0]);
    server = parse_address(argv[1]);
    for (int i = 2; i < argc; i++) parse_option(argv[i]);
    if (split >= frame_size) errx(2, "split must be less than size");
    if (file) map_file();
    signal(SIGPIPE, SIG_IGN);
    setvbuf(stdout, NULL, _IOLBF, 0);
    pattern = pattern_new(frame_size, depth > heavy_depth ? depth : heavy_depth, prefixed, mixed);
    selector = epoll_create1(0);
    open_connections();
    puts("ready");
    while (scanf("%" SCNu64 " %" SCNu64, &microseconds, &rate) == 2) run_round(microseconds, rate);
}
