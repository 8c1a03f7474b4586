/* Runs collectives until the rank `victim` dies: by SIGKILL at the step `at` of oxcoll's set-up or `after_us`
 * microseconds after MPI_Init, or with `abort=1` by MPI_Abort while the others wait for it.
 *
 * No clock runs before MPI_Init: Open MPI 4.1's launcher may hang if a rank dies while others connect to it. */
#define _GNU_SOURCE
#include "check.h"

#include <dlfcn.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>

/* Each step is known by a system call, and its third argument under a mask, that the hosts do not make before it. */
static const struct {
    const char *name;
    uint32_t call, mask, third;
} STEPS[] = {
    {"created", SYS_fchmod, 0, 0},
    {"received", SYS_fallocate, 0, 0},
    {"mapped", SYS_madvise, UINT32_MAX, MADV_DONTFORK},
};

static void die_in_call(int signal, siginfo_t *info, void *context) {
    (void)signal, (void)context;
    Dl_info caller;
    const char *name = dladdr(info->si_call_addr, &caller) ? strrchr(caller.dli_fname, '/') : NULL;
    FILE *note = fopen("died-in", "w");
    if (note) fputs(name ? name + 1 : "nothing", note), fclose(note);
    raise(SIGKILL);
}

static void die_at(const char *name) {
    int step = 0;
    while (strcmp(STEPS[step].name, name) != 0) CHECK(++step < LENGTH(STEPS), "no step is named %s", name);
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, STEPS[step].call, 0, 4),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[2])),
        BPF_STMT(BPF_ALU | BPF_AND | BPF_K, STEPS[step].mask),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, STEPS[step].third, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {LENGTH(rules), rules};
    struct sigaction action = {.sa_sigaction = die_in_call, .sa_flags = SA_SIGINFO};
    CHECK(sigaction(SIGSYS, &action, NULL) == 0 && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
              prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0,
          "no seccomp filter");
}

static void die_after(long microseconds) {
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
    struct itimerspec when = {.it_value = {microseconds / 1000000, microseconds % 1000000 * 1000 + 1}};
    CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0 && timer_settime(timer, 0, &when, NULL) == 0, "no timer");
}

int main(int argc, char **argv) {
    test_take_arguments(argc, argv);
    bool victim = listed(option_text("victim", ""), launcher_rank());
    if (victim && option_text("at", NULL)) die_at(option_text("at", NULL));
    test_begin(argc, argv);
    if (victim && option("after_us", -1) >= 0) die_after(option("after_us", 0));
    enum { COUNT = 1 << 18 };
    static int values[COUNT];
    for (int call = 0;; call++) {
        if (victim && call == 4 && option("abort", 0)) MPI_Abort(WORLD, 7);
        MPI_Allreduce(MPI_IN_PLACE, values, call % 2 ? COUNT : 1, MPI_INT, MPI_SUM, WORLD);
    }
}
