/* A hypervisor moves virtual cores apart and together, which changes every time. This tells how far apart they are. */
#include <sched.h>
#include <stdatomic.h>
#include <stdint.h>

#include "bench.h"

enum { LINE = 128, RALLIES = 13, STROKES = 32, PATIENCE = 1 << 14 };
enum { WITH_SERVER, WITH_RETURNER, OVER };

static MPI_Win window = MPI_WIN_NULL;
static char *lines;

void distance_open(MPI_Comm node) {
    int ranks_here, unit;
    MPI_Comm_size(node, &ranks_here);
    if (world_size != 2 || ranks_here != 2) return;
    MPI_Comm_set_errhandler(node, MPI_ERRORS_RETURN);
    MPI_Aint bytes = my_rank == 0 ? (RALLIES + 1) * LINE : 0;
    if (MPI_Win_allocate_shared(bytes, 1, MPI_INFO_NULL, node, &lines, &window) != MPI_SUCCESS) {
        window = MPI_WIN_NULL;
        return;
    }
    MPI_Win_shared_query(window, 0, &bytes, &unit, &lines);
    lines += -(uintptr_t)lines % LINE;
}

static int await_change(atomic_int *ball, int from) {
    for (int polls = 0;; polls++) {
        int now = atomic_load_explicit(ball, memory_order_acquire);
        if (now != from) return now;
        if (polls > PATIENCE) sched_yield();
    }
}

/* Gives up early on a busy machine, where a stroke takes a time slice. */
static double serve(atomic_int *ball, double deadline) {
    double start = MPI_Wtime();
    int strokes = 0;
    for (; strokes < STROKES && (strokes % 8 != 0 || MPI_Wtime() < deadline); strokes++) {
        atomic_store_explicit(ball, WITH_RETURNER, memory_order_release);
        await_change(ball, WITH_RETURNER);
    }
    double each = strokes == STROKES ? (MPI_Wtime() - start) / STROKES : 0;
    atomic_store(ball, OVER);
    return each;
}

/* Lines differ in where their home is, so each rally has its own. */
static atomic_int *ball_of(int rally) { return (atomic_int *)(lines + rally * LINE); }

double distance_measure(void) {
    if (window == MPI_WIN_NULL) return 0;
    double seconds[RALLIES] = {0};
    line_up();
    for (int rally = 0; rally < RALLIES && my_rank == 0; rally++) atomic_store(ball_of(rally), WITH_SERVER);
    line_up();
    double deadline = MPI_Wtime() + 2e-3;
    for (int rally = 0; rally < RALLIES; rally++) {
        atomic_int *ball = ball_of(rally);
        if (my_rank == 0)
            seconds[rally] = serve(ball, deadline);
        else
            while (await_change(ball, WITH_SERVER) != OVER)
                atomic_store_explicit(ball, WITH_SERVER, memory_order_release);
    }
    return median_of(seconds, RALLIES) * 1e9;
}

void distance_close(void) {
    if (window != MPI_WIN_NULL) MPI_Win_free(&window);
}
