static const char *pcTaskGetName(TaskHandle_t task) { return task->name; }
