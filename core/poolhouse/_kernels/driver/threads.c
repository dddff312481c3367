/* A small thread pool: it starts lazily, sleeps when idle and is reset in a forked child.
 * One job runs on it at a time; a caller that finds it busy works alone. */
#define _GNU_SOURCE
#include <sched.h>
#include <signal.h>
#include <time.h>

#include "pace.h"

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
    ph_job *job;
} pool = {.lock = PTHREAD_MUTEX_INITIALIZER,
          .posted = PTHREAD_COND_INITIALIZER,
          .left = PTHREAD_COND_INITIALIZER,
          .busy = ATOMIC_FLAG_INIT};

/* Return whether (*value > 0) == wanted, at once or after a short wait. */
static int comes_soon(atomic_int *value, int wanted) {
    if ((*value > 0) == wanted) return 1;
    for (int64_t until = ph_now() + AWAKE_NANOSECONDS; ph_now() < until;)
        if ((*value > 0) == wanted) return 1;
    return 0;
}

static void await_seats(void) {
    if (comes_soon(&pool.seats, 1)) return;
    pthread_mutex_lock(&pool.lock);
    ++pool.sleepers;
    while (pool.seats <= 0) pthread_cond_wait(&pool.posted, &pool.lock);
    --pool.sleepers;
    pthread_mutex_unlock(&pool.lock);
}

/* A worker's last tile can be long, so the checkpoints go on meanwhile. */
static void await_workers(ph_job *job) {
    if (comes_soon(&pool.inside, 0)) return;
    while (pool.inside > 0) {
        struct timespec until;
        clock_gettime(CLOCK_REALTIME, &until);
        until.tv_nsec += 5000000;
        until.tv_sec += until.tv_nsec / 1000000000;
        until.tv_nsec %= 1000000000;
        pthread_mutex_lock(&pool.lock);
        ++pool.waiting;
        if (pool.inside > 0) pthread_cond_timedwait(&pool.left, &pool.lock, &until);
        --pool.waiting;
        pthread_mutex_unlock(&pool.lock);
        ph_checkpoint_if_due(job);
    }
}

static void wake(pthread_cond_t *signal, atomic_int *asleep, int most) {
    if (!*asleep) return;
    pthread_mutex_lock(&pool.lock);
    pthread_mutex_unlock(&pool.lock);
    while (most--) pthread_cond_signal(signal);
}

static void *serve(void *unused) {
    for (;;) {
        await_seats();
        ++pool.inside;
        int seat = pool.seats;
        while (seat > 0 && !atomic_compare_exchange_weak(&pool.seats, &seat, seat - 1)) continue;
        if (seat > 0) ph_take_part(pool.job, seat);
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

int ph_calls_are_close(void) {
    static _Atomic int64_t last;
    const int64_t now = ph_now();
    return now - atomic_exchange(&last, now) < AWAKE_NANOSECONDS;
}

int ph_parallel(ph_work_fn work, void *context, int threads, int64_t scratch_bytes, ph_checkpoint_fn checkpoint) {
    ph_job job = {work, context, scratch_bytes, checkpoint, .gate = PTHREAD_MUTEX_INITIALIZER};
    if (threads < 2 || atomic_flag_test_and_set(&pool.busy)) {
        ph_take_part(&job, 0);
        return -job.stopped;
    }
    int grows = pool.started < threads - 1;
    if (grows) start_workers(threads - 1);
    keep_workers_apart(grows);
    pool.job = &job;
    pool.seats = threads - 1;
    wake(&pool.posted, &pool.sleepers, threads - 1);
    ph_take_part(&job, 0);
    pool.seats = 0; /* nothing is left for a worker that has not arrived yet */
    await_workers(&job);
    atomic_flag_clear(&pool.busy);
    return -job.stopped;
}
