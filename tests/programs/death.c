/* Runs collectives until the rank `victim` dies: by SIGKILL `after_us` microseconds from its start, or with `abort=1`
 * by MPI_Abort while the others wait for it. */
#include "check.h"

#include <signal.h>
#include <time.h>

static void die_after(long microseconds) {
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
    struct itimerspec when = {.it_value = {microseconds / 1000000, microseconds % 1000000 * 1000 + 1}};
    CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0 && timer_settime(timer, 0, &when, NULL) == 0, "no timer");
}

int main(int argc, char **argv) {
    test_take_arguments(argc, argv);
    bool victim = listed(option_text("victim", ""), launcher_rank());
    if (victim && option("after_us", -1) >= 0) die_after(option("after_us", 0));
    test_begin(argc, argv);
    enum { COUNT = 1 << 18 };
    static int values[COUNT];
    for (int call = 0;; call++) {
        if (victim && call == 4 && option("abort", 0)) MPI_Abort(WORLD, 7);
        if (victim && call == 4 && option("after_us", -1) < 0) die_after(1000);
        MPI_Allreduce(MPI_IN_PLACE, values, call % 2 ? COUNT : 1, MPI_INT, MPI_SUM, WORLD);
    }
}
