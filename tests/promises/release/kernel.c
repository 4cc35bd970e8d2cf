/* The C of the porting guide of 6fa1759, in the least of a kernel. */

#include "tickprof.h"

enum { RAM_START = 0, RAM_END = 128 << 20, RAM_OFFSET = 0, CPUS = 4 };
struct trap_frame { tickprof_word pc, sp, fp, link; };
struct process { tickprof_word id, page_table; const char *name; struct trap_frame *entry; };
extern struct process *process, *thread;
void serial_putc(char), panic(const char *), scheduler_tick(void);
tickprof_u64 nanoseconds(void);
tickprof_word current_thread(void);
void futex_wait(const volatile tickprof_u32 *, tickprof_u32, tickprof_u64), futex_wake(const volatile tickprof_u32 *);
int send_signal(tickprof_word), spawn_thread(tickprof_task *, tickprof_word), at_exit(tickprof_task *, tickprof_word);

char profile_memory[1 << 20];
int profile_write(void *context, const char *text, tickprof_size length) {
    while (length--) serial_putc(*text++);
    return 0;
}

void boot(void) {
    struct tickprof_config config = {.rate = 1000, .stop_after = 5000,
                                     .ram_start = RAM_START, .ram_end = RAM_END, .ram_offset = RAM_OFFSET};
    if (tickprof_core_init(profile_memory, sizeof profile_memory, &config)) panic("tickprof");
}

void on_timer(struct trap_frame *frame) {
    tickprof_core_record(&(struct tickprof_sample){.pc = frame->pc},
                         &(struct tickprof_stack){.sp = frame->sp, .fp = frame->fp, .link = frame->link});
    if (tickprof_core_just_finished()) tickprof_core_dump(profile_write, 0);
    static tickprof_u32 elapsed; /* one for each CPU */
    if (tickprof_core_divide(&elapsed, 1, 10)) scheduler_tick();
}

void add_user(struct tickprof_sample *sample, struct tickprof_stack *stack) {
    struct trap_frame *saved = process->entry;
    sample->program = tickprof_core_program(process->name);
    stack->user = &(struct tickprof_user){saved->pc, saved->sp, saved->fp, saved->link, process->page_table};
    tickprof_core_record(sample, stack);
}

void load(tickprof_word start, tickprof_word end) {
    tickprof_core_name_thread(thread->id, thread->name);
    tickprof_core_add_module(&(struct tickprof_module){.path = "e1000.ko", .start = start, .end = end});
}

void in_machine_mode(tickprof_word hart) {
    static char timer_stacks[CPUS][4096];
    tickprof_core_start_machine_timer(&(struct tickprof_machine_timer){
        .stack = timer_stacks[hart], .stack_size = 4096, .supervisor_tick = 1000000, .record = add_user});
}

void idle(void) {
    tickprof_core_drain(profile_write, 0, 512);
}

#define APIC(offset) (*(volatile unsigned *)(0xfee00000ul + (offset)))

static void apic_arm(unsigned vector, unsigned rate) {
    APIC(0x0f0) = 0x1ff;  /* enabled */
    APIC(0x3e0) = 0xb;    /* not divided */
    APIC(0x320) = vector; /* one-shot */
    APIC(0x380) = tickprof_core_next_interval(0, 1000000000 / rate);
    APIC(0x0b0) = 0;      /* end of interrupt */
}

static const struct tickprof_sys sys = {
    .now = nanoseconds, .current_thread = current_thread,
    .wait = futex_wait, .wake = futex_wake,
    .signal = send_signal, .spawn = spawn_thread,
    .at_exit = at_exit, .write = profile_write, /* optional: dump at exit */
};

static int start_profiler_thread(void) {
    struct tickprof_config config = {.rate = 1000, .sys = &sys};
    return tickprof_core_init(profile_memory, sizeof profile_memory, &config);
}

static void on_signal(struct trap_frame *frame) {
    tickprof_core_post(&(struct tickprof_sample){.pc = frame->pc},
                       &(struct tickprof_stack){.sp = frame->sp, .fp = frame->fp, .link = frame->link});
}
