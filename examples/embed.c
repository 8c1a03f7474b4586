/* A runtime that is no MPI and uses oxcoll for its collectives: forked processes, joined by socket pairs.
 *
 *     embed [RANKS]
 *
 * A host gives oxcoll two things: tagged messages between its ranks, and a description of its datatypes.
 */
#include <errno.h>
#include <oxcoll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST_RANKS = 16 };

static void require(int holds, const char *what) {
    if (holds) return;
    fprintf(stderr, "embed: failed: %s\n", what);
    exit(1);
}

static void *allocate(size_t bytes) {
    void *memory = calloc(1, bytes ? bytes : 1);
    require(memory != NULL, "allocating memory");
    return memory;
}

/* ---- Messages. On a socket each is a header and then its bytes. ---- */

struct header {
    int64_t tag;
    uint64_t bytes;
};

/* A send, a receive, or a message that came before its receive. */
struct message {
    TAILQ_ENTRY(message) link;
    struct header header;
    char *data;
    /* How much of the header and the data has crossed the socket. */
    size_t moved;
    enum { UNDER_WAY, DONE, FAILED } state;
};
TAILQ_HEAD(queue, message);

struct peer {
    int socket;
    struct queue sends, receives, arrived;
    struct message *arriving;
};

struct runtime {
    int rank, size;
    struct peer peers[MOST_RANKS];
};

/* Moves what the socket takes or has, and tells whether the whole message has crossed. */
static int move(int socket, struct message *m, int sending) {
    while (m->moved < sizeof m->header || m->moved - sizeof m->header < m->header.bytes) {
        int in_header = m->moved < sizeof m->header;
        if (!in_header && !m->data) m->data = allocate(m->header.bytes);
        char *next = in_header ? (char *)&m->header + m->moved : m->data + (m->moved - sizeof m->header);
        size_t left = sizeof m->header + (in_header ? 0 : m->header.bytes) - m->moved;
        ssize_t count = sending ? send(socket, next, left, MSG_NOSIGNAL) : recv(socket, next, left, 0);
        require(count >= 0 || errno == EAGAIN || errno == EINTR, "reaching another rank");
        if (count <= 0) return 0;
        m->moved += count;
    }
    return 1;
}

/* Gives each receive, oldest first, the oldest message of its tag. */
static void match(struct peer *peer) {
    for (struct message *receive = TAILQ_FIRST(&peer->receives), *next, *m; receive; receive = next) {
        next = TAILQ_NEXT(receive, link);
        TAILQ_FOREACH(m, &peer->arrived, link) if (m->header.tag == receive->header.tag) break;
        if (!m) continue;
        receive->state = m->header.bytes <= receive->header.bytes ? DONE : FAILED;
        if (receive->state == DONE && m->header.bytes) memcpy(receive->data, m->data, m->header.bytes);
        TAILQ_REMOVE(&peer->receives, receive, link);
        TAILQ_REMOVE(&peer->arrived, m, link);
        free(m->data);
        free(m);
    }
}

static void progress(void *context) {
    struct runtime *runtime = context;
    for (struct peer *peer = runtime->peers; peer < runtime->peers + runtime->size; peer++) {
        if (peer == &runtime->peers[runtime->rank]) continue;
        for (struct message *m; (m = TAILQ_FIRST(&peer->sends)) && move(peer->socket, m, 1); m->state = DONE)
            TAILQ_REMOVE(&peer->sends, m, link);
        for (; move(peer->socket, peer->arriving, 0); peer->arriving = allocate(sizeof(struct message)))
            TAILQ_INSERT_TAIL(&peer->arrived, peer->arriving, link);
        match(peer);
    }
}

static int32_t post(struct queue *queue, const void *data, size_t bytes, int32_t tag, uintptr_t *request) {
    struct message *m = allocate(sizeof *m);
    *m = (struct message){.header = {tag, bytes}, .data = (char *)data};
    TAILQ_INSERT_TAIL(queue, m, link);
    *request = (uintptr_t)m;
    return 0;
}

static int32_t isend(void *context, const void *data, size_t bytes, int32_t peer, int32_t tag, uintptr_t *request) {
    return post(&((struct runtime *)context)->peers[peer].sends, data, bytes, tag, request);
}

static int32_t irecv(void *context, void *data, size_t bytes, int32_t peer, int32_t tag, uintptr_t *request) {
    return post(&((struct runtime *)context)->peers[peer].receives, data, bytes, tag, request);
}

static int32_t test(void *context, uintptr_t request, int32_t *done) {
    (void)context;
    struct message *m = (struct message *)request;
    int failed = m->state == FAILED;
    if ((*done = m->state != UNDER_WAY)) free(m);
    return failed;
}

/* ---- Datatypes. A handle is any number that the host likes. ---- */

enum { DOUBLE = 1, COLUMN };
enum { ROWS = 1000, COLUMNS = 3 };

static int32_t type_describe(void *context, uintptr_t datatype, oxcoll_type_info *info) {
    (void)context;
    /* As for MPI_Type_vector: the count, the block length and the stride. */
    static const int32_t vector[] = {ROWS, 1, COLUMNS};
    static const uintptr_t inner = DOUBLE;
    switch (datatype) {
    case DOUBLE:
        info->combiner = OXCOLL_COMBINER_NAMED;
        info->class_ = OXCOLL_CLASS_REAL;
        info->size = info->extent = info->true_extent = sizeof(double);
        return 0;
    case COLUMN:
        info->combiner = OXCOLL_COMBINER_VECTOR;
        info->size = ROWS * sizeof(double);
        info->extent = info->true_extent = ((ROWS - 1) * COLUMNS + 1) * sizeof(double);
        info->integers = vector;
        info->integer_count = 3;
        info->types = &inner;
        info->type_count = 1;
        return 0;
    default:
        return 1;
    }
}

/* ---- Collectives. With none of its own to fall back on, this host treats OXCOLL_DECLINED as a failure. ---- */

/* Every rank adds its number, counted from 1. */
static oxcoll_call sum_in_place(double *value) {
    return (oxcoll_call){.collective = OXCOLL_ALLREDUCE,
                         .flags = OXCOLL_CALL_SEND_IN_PLACE,
                         .op = OXCOLL_OP_SUM,
                         .recv = {.address = value, .count = 1, .datatype = DOUBLE}};
}

static void sum_blocking(oxcoll_team *team, int rank, int size) {
    double value = rank + 1;
    oxcoll_call call = sum_in_place(&value);
    require(oxcoll_run(team, &call) == OXCOLL_OK && value == size * (size + 1) / 2, "the allreduce");
    if (rank == 0) printf("allreduce on %d ranks: %g\n", size, value);
}

static void broadcast_column(oxcoll_team *team, int rank, int size) {
    static double matrix[ROWS][COLUMNS];
    int root = size - 1;
    for (int row = 0; row < ROWS; row++) matrix[row][1] = rank == root ? row : -1;
    oxcoll_call call = {.collective = OXCOLL_BCAST,
                        .root = root,
                        .send = {.address = &matrix[0][1], .count = 1, .datatype = COLUMN}};
    require(oxcoll_run(team, &call) == OXCOLL_OK, "the bcast");
    for (int row = 0; row < ROWS; row++)
        require(matrix[row][0] == 0 && matrix[row][1] == row && matrix[row][2] == 0, "the bcast's result");
    if (rank == 0) printf("bcast of a column: ends in %g\n", matrix[ROWS - 1][1]);
}

/* A request's cookie is, here, where its status goes. */
static void complete(void *context, void *cookie, oxcoll_status status) {
    (void)context;
    *(oxcoll_status *)cookie = status;
}

static void sum_persistent(struct runtime *runtime, oxcoll_world *world, oxcoll_team *team) {
    double value = runtime->rank + 1;
    oxcoll_call call = sum_in_place(&value);
    oxcoll_status status;
    oxcoll_request *request;
    require(oxcoll_request_create(team, &call, 1, &status, &request) == OXCOLL_OK, "making a request");
    for (int start = 0; start < 3; start++) {
        for (status = oxcoll_request_start(request); status == OXCOLL_PENDING; oxcoll_progress(world)) progress(runtime);
        require(status == OXCOLL_OK, "the persistent allreduce");
    }
    oxcoll_request_destroy(request);
    int size = runtime->size;
    require(value == size * (size + 1) / 2 * size * size, "the persistent allreduce's result");
    if (runtime->rank == 0) printf("persistent allreduce, three times over: %g\n", value);
}

static void run_rank(int rank, int size, const int *sockets) {
    struct runtime runtime = {.rank = rank, .size = size};
    int32_t members[MOST_RANKS];
    for (int other = 0; other < size; other++) {
        struct peer *peer = &runtime.peers[other];
        *peer = (struct peer){.socket = sockets[other], .arriving = allocate(sizeof(struct message))};
        TAILQ_INIT(&peer->sends);
        TAILQ_INIT(&peer->receives);
        TAILQ_INIT(&peer->arrived);
        members[other] = other;
    }

    oxcoll_host host = {.api_version = OXCOLL_API_VERSION,
                        .context = &runtime,
                        .name = "embed.c",
                        .rank = rank,
                        .size = size,
                        .max_tag = INT32_MAX,
                        .isend = isend,
                        .irecv = irecv,
                        .test = test,
                        .progress = progress,
                        .type_describe = type_describe,
                        .complete = complete};
    oxcoll_team_info everyone = {.rank = rank, .size = size, .members = members};
    oxcoll_world *world;
    oxcoll_team *team;
    require(oxcoll_world_create(&host, &world) == OXCOLL_OK, "making the world");
    require(oxcoll_team_create(world, &everyone, &team) == OXCOLL_OK, "making the team");

    sum_blocking(team, rank, size);
    broadcast_column(team, rank, size);
    sum_persistent(&runtime, world, team);

    oxcoll_team_destroy(team);
    require(oxcoll_world_destroy(world) == OXCOLL_OK, "closing the world");
    for (int other = 0; other < size; other++) free(runtime.peers[other].arriving);
}

/* ---- The launcher. ---- */

/* One failure ends all ranks, since the others might wait for that one for ever. */
static int wait_for(pid_t *ranks, int size) {
    int status, failed = 0;
    for (pid_t ended; (ended = wait(&status)) > 0;) {
        failed |= status != 0;
        for (int rank = 0; rank < size; rank++) {
            if (ranks[rank] == ended) ranks[rank] = 0;
            if (failed && ranks[rank] > 0) kill(ranks[rank], SIGKILL);
        }
    }
    return failed;
}

int main(int argc, char **argv) {
    char *rest = "";
    long size = argc > 1 ? strtol(argv[1], &rest, 10) : 4;
    if (argc > 2 || *rest || size < 1 || size > MOST_RANKS) {
        fprintf(stderr, "usage: embed [RANKS (1 to %d)]\n", MOST_RANKS);
        return 2;
    }
    int sockets[MOST_RANKS][MOST_RANKS] = {{0}};
    for (int rank = 0; rank < size; rank++)
        for (int other = 0, pair[2]; other < rank; other++) {
            require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair) == 0, "making a socket pair");
            sockets[rank][other] = pair[0];
            sockets[other][rank] = pair[1];
        }

    pid_t ranks[MOST_RANKS];
    for (int rank = 0; rank < size; rank++) {
        if ((ranks[rank] = fork()) == 0) {
            run_rank(rank, size, sockets[rank]);
            return 0;
        }
        if (ranks[rank] < 0) {
            perror("embed: fork");
            while (rank-- > 0) kill(ranks[rank], SIGKILL);
            return 1;
        }
    }
    return wait_for(ranks, size);
}
