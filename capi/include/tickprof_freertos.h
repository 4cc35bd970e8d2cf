/* Time for each task of FreeRTOS, by name, on a Cortex-M with one core. Include this before the
 * handler. It needs no hook, so it costs a switch of tasks nothing and leaves tracers alone. */

#ifndef TICKPROF_FREERTOS_H
#define TICKPROF_FREERTOS_H

#include "FreeRTOS.h"
#include "task.h"
#include "tickprof.h"

TICKPROF_EXTERN TaskHandle_t volatile pxCurrentTCB;

static __inline void tickprof_freertos_record(struct tickprof_interrupted interrupted,
                                              const struct tickprof_sample *more) {
    /* Until the scheduler starts, threads run on the main stack. */
    TaskHandle_t task = (interrupted.exception_return & 12) == 8 ? 0 : pxCurrentTCB;
#if configRECORD_STACK_HIGH_ADDRESS == 1
    void *top = task ? ((StaticTask_t *)task)->pxDummy8 : 0;
#else
    /* The heap puts a task's block just above its stack. If it lies elsewhere, it is ignored. */
    void *top = task;
#endif
    tickprof_core_record_task(interrupted, more, task ? pcTaskGetName(task) : 0, (tickprof_word)top);
}

#define tickprof_core_record_interrupted tickprof_freertos_record

#endif
