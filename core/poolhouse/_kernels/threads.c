/* A small thread pool: it starts lazily, sleeps when idle and is reset in a forked child.
 * One job runs on it at a time; a caller that finds it busy works alone. */
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <time.h>

#include "abi.h"

/* Waking a sleeper costs tens of microseconds, so a thread first waits this long awake. */
#define AWAKE_NANOSECONDS 100000

static struct {
    pthread_mutex_t lock;
    pthread_cond_t posted, left;
    atomic_flag busy;
    atomic_int seats;  /* workers that the current job still admits */
    atomic_int inside; /* workers that have taken, or are trying to take, a seat */
    atomic_int sleepers, waiting;
    int started;
    pthread_t workers[PH_MOST_THREADS];
    void (*work)(void *, int);
    void *context;
} pool = {.lock = PTHREAD_MUTEX_INITIALIZER,
          .posted = PTHREAD_COND_INITIALIZER,
          .left = PTHREAD_COND_INITIALIZER,
          .busy = ATOMIC_FLAG_INIT};

static int64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (int64_t)time.tv_sec * 1000000000 + time.tv_nsec;
}

/* Return once (*value > 0) == wanted. `asleep` tells the other side that it must signal. */
static void await(atomic_int *value, int wanted, pthread_cond_t *signal, atomic_int *asleep) {
    if ((*value > 0) == wanted) return;
    for (int64_t until = now() + AWAKE_NANOSECONDS; now() < until;)
        if ((*value > 0) == wanted) return;
    pthread_mutex_lock(&pool.lock);
    ++*asleep;
    while ((*value > 0) != wanted) pthread_cond_wait(signal, &pool.lock);
    --*asleep;
    pthread_mutex_unlock(&pool.lock);
}

static void wake(pthread_cond_t *signal, atomic_int *asleep, int most) {
    if (!*asleep) return;
    pthread_mutex_lock(&pool.lock);
    pthread_mutex_unlock(&pool.lock);
    while (most--) pthread_cond_signal(signal);
}

static void *serve(void *unused) {
    for (;;) {
        await(&pool.seats, 1, &pool.posted, &pool.sleepers);
        ++pool.inside;
        int seat = pool.seats;
        while (seat > 0 && !atomic_compare_exchange_weak(&pool.seats, &seat, seat - 1)) continue;
        if (seat > 0) pool.work(pool.context, seat);
        if (--pool.inside == 0) wake(&pool.left, &pool.waiting, 1);
    }
    return unused;
}

static void forget_workers(void) {
    pthread_mutex_init(&pool.lock, NULL);
    pthread_cond_init(&pool.posted, NULL);
    pthread_cond_init(&pool.left, NULL);
    pool.seats = pool.inside = pool.sleepers = pool.waiting = pool.started = 0;
    atomic_flag_clear(&pool.busy);
}

__attribute__((constructor)) static void watch_forks(void) { pthread_atfork(NULL, NULL, forget_workers); }

/* Workers block every signal, so that signals reach the program's own threads. */
static void start_workers(int wanted) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    while (pool.started < wanted && !pthread_create(&pool.workers[pool.started], NULL, serve, NULL)) pool.started++;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

/* Linux often wakes a thread on its waker's CPU, where the two would take turns. So workers may use any other. */
static void keep_workers_apart(int renew) {
#ifdef __linux__
    static cpu_set_t given;
    cpu_set_t others;
    int own = sched_getcpu();
    if (own < 0 || sched_getaffinity(0, sizeof others, &others)) return;
    if (CPU_COUNT(&others) > 1) CPU_CLR(own, &others);
    if (!renew && CPU_EQUAL(&others, &given)) return;
    given = others;
    for (int i = 0; i < pool.started; i++) pthread_setaffinity_np(pool.workers[i], sizeof others, &others);
#endif
}

void ph_parallel(void (*work)(void *, int), void *context, int threads) {
    if (threads < 2 || atomic_flag_test_and_set(&pool.busy)) {
        work(context, 0);
        return;
    }
    int grows = pool.started < threads - 1;
    if (grows) start_workers(threads - 1);
    keep_workers_apart(grows);
    pool.work = work;
    pool.context = context;
    pool.seats = threads - 1;
    wake(&pool.posted, &pool.sleepers, threads - 1);
    work(context, 0);
    pool.seats = 0; /* nothing is left for a worker that has not arrived yet */
    await(&pool.inside, 0, &pool.left, &pool.waiting);
    atomic_flag_clear(&pool.busy);
}
