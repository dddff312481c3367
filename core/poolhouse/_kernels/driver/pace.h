/* threads.c and pace.c share these declarations. */
#ifndef POOLHOUSE_PACE_H
#define POOLHOUSE_PACE_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "abi.h"

typedef struct {
    ph_work_fn work;
    void *context;
    int64_t scratch_bytes;
    ph_checkpoint_fn checkpoint;
    int64_t due;          /* when the next checkpoint is; 0 before the first pause */
    pthread_mutex_t gate; /* the caller holds it during a checkpoint, and the other threads wait at it */
    atomic_int held, stopped;
} ph_job;

int64_t ph_now(void); /* nanoseconds */
void ph_checkpoint_if_due(ph_job *job);
void ph_take_part(ph_job *job, int seat);

#endif
