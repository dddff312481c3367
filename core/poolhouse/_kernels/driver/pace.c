/* Checkpoints hold up or stop a job that runs without the GIL. abi.h has the contract. */
#define _GNU_SOURCE
#include "pace.h"

#include <setjmp.h>
#include <time.h>

#define FIRST_CHECKPOINT_MILLISECONDS 10

typedef struct {
    ph_pace pace; /* it comes first, as the kernels pass its address back */
    ph_job *job;
    int is_caller;
    jmp_buf way_out;
} thread_state;

int64_t ph_now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (int64_t)time.tv_sec * 1000000000 + time.tv_nsec;
}

void ph_checkpoint_if_due(ph_job *job) {
    int milliseconds = FIRST_CHECKPOINT_MILLISECONDS;
    if (job->stopped || ph_now() < job->due) return;
    if (job->due) { /* the clock starts at the first pause, so a short job never reads it */
        pthread_mutex_lock(&job->gate);
        job->held = 1;
        milliseconds = job->checkpoint();
        job->stopped = milliseconds < 0;
        job->held = 0;
        pthread_mutex_unlock(&job->gate);
    }
    job->due = ph_now() + (int64_t)milliseconds * 1000000;
}

static void pause_thread(ph_pace *pace) {
    thread_state *thread = (thread_state *)pace;
    ph_job *job = thread->job;
    pace->left = PH_STRETCH;
    if (thread->is_caller) {
        ph_checkpoint_if_due(job);
    } else if (job->held) {
        pthread_mutex_lock(&job->gate);
        pthread_mutex_unlock(&job->gate);
    }
    if (job->stopped) _longjmp(thread->way_out, 1);
}

void ph_take_part(ph_job *job, int seat) {
    /* Kernels read whole vectors, so the memory is cleared: no lane ever holds what an earlier call left. */
    char *const memory = calloc(job->scratch_bytes + 63, 1);
    thread_state thread = {.pace = {PH_STRETCH, pause_thread}, .job = job, .is_caller = seat == 0};
    if (!memory) return;
    if (!_setjmp(thread.way_out)) job->work(job->context, seat, memory + (-(uintptr_t)memory & 63), &thread.pace);
    free(memory);
}
