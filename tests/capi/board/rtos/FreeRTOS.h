/* What tickprof_freertos.h uses of FreeRTOS. */

typedef struct tskTaskControlBlock {
    const char *name;
} *TaskHandle_t;
