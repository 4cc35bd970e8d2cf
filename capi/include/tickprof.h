/* tickprof: a sampling profiler for kernels and programs.
 *
 * A kernel calls the tickprof_core_ functions, which need no operating system, no C library and no
 * floating point; docs/porting.md shows how. An ordinary program calls tickprof_init(), at the end
 * of this file.
 *
 * Zero every struct before filling it in, as a designated initializer does: a field that is zero
 * has its default, and `reserved` is where later versions add fields.
 */

#ifndef TICKPROF_H
#define TICKPROF_H

/* Many kernels are built without the standard headers. */
#ifdef __UINTPTR_TYPE__
typedef __UINTPTR_TYPE__ tickprof_word;
typedef __SIZE_TYPE__ tickprof_size;
typedef __UINT32_TYPE__ tickprof_u32;
typedef __UINT64_TYPE__ tickprof_u64;
#else
#include <stddef.h>
#include <stdint.h>
typedef uintptr_t tickprof_word;
typedef size_t tickprof_size;
typedef uint32_t tickprof_u32;
typedef uint64_t tickprof_u64;
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* Unless it says otherwise, a function that returns int gives 0 or one of these, and has changed
 * nothing if it fails. But a drain keeps no line that it has written, and a clear or a snapshot
 * that gives TICKPROF_BUSY may have done a part of its work. */
enum {
    TICKPROF_ALREADY_INITIALIZED = -1,
    TICKPROF_NOT_INITIALIZED = -2,
    TICKPROF_TOO_LITTLE_MEMORY = -3,
    TICKPROF_INVALID = -4, /* a value out of range, a null pointer, or text that is not UTF-8 */
    TICKPROF_BUSY = -5,
    TICKPROF_QUEUE_FULL = -6,
    TICKPROF_TOO_MANY_THREADS = -7,
    TICKPROF_NOT_PAUSED = -8,
    TICKPROF_WRITE_FAILED = -9,
    TICKPROF_SYSTEM_FAILED = -10,
    TICKPROF_NOT_IN_MEMORY = -11
};

/* The cause and the fix, as text that is never freed. */
const char *tickprof_core_explain(int error);

/* ---- Setting up ---- */

enum { /* tickprof_config.flags */
    TICKPROF_START_PAUSED = 1,
    TICKPROF_COUNTED = 2,          /* keep each distinct stack once, with a count, for long runs */
    TICKPROF_REFUSE_WHEN_FULL = 4, /* instead of overwriting the oldest samples */
    TICKPROF_STOP_WHEN_FULL = 8
};

struct tickprof_config {
    tickprof_u32 flags;
    tickprof_u32 cpus;                /* how many record; default 1 */
    tickprof_u32 rate;                /* samples a second on each CPU */
    tickprof_u32 depth;               /* the most frames kept of a stack; default 64 */
    tickprof_u64 clock_hz;            /* of all times; with `sys` they are nanoseconds */
    tickprof_u32 stop_after;          /* this many samples, over all CPUs */
    tickprof_u32 allocation_interval; /* mean bytes between allocation samples */
    tickprof_u32 events_kib;          /* memory for events, marks, frames and snapshots */
    tickprof_u32 names_kib;           /* memory for names, modules and code */
    tickprof_u32 seed;
    tickprof_u32 build_id_size;       /* up to 32 */
    const void *build_id;
    const struct tickprof_sys *sys;   /* to sample from a profiler thread */
    /* With `ram_end`, stacks are read through the page tables: whole, and a user's safely. These are
     * the physical memory that holds tables and stacks, and what the kernel adds to a physical
     * address to read it. All of it must be mapped there whenever a sample is taken. */
    tickprof_word ram_start, ram_end, ram_offset;
    /* With `code_end`, the kernel's stacks need no frame pointers: the words that follow a call in
     * this code are kept, and the command unwinds them. All of it must be readable. */
    tickprof_word code_start, code_end;
    tickprof_word reserved[3];
};

/* Starts sampling into `memory`, which is the profiler's from now on. 1 MiB holds about 8,000
 * stacks of ten frames, and a microcontroller needs 1 KiB. `config` may be null. Until this succeeds, samples are ignored. If it
 * fails with a `sys`, let any tickprof_core_post on another CPU return before you try again or reuse
 * the memory. On a target without compare-and-swap, no call of it may interrupt another.
 *
 * Every other function may be called from any CPU or interrupt handler, and never waits. With a
 * `sys`, those that start, stop, pause, resume or set the rate call its `wake`. */
int tickprof_core_init(void *memory, tickprof_size size, const struct tickprof_config *config);

/* ---- Sampling from an interrupt handler ---- */

enum { /* tickprof_sample.flags */
    TICKPROF_USER = 1,  /* the CPU was in user mode; implied by `program` unless the stack has `user` */
    TICKPROF_IDLE = 2,
    TICKPROF_MASKED = 4, /* the interrupted code had interrupts off */
    TICKPROF_KERNEL = 256 /* the CPU was not in user mode; see tickprof_core_record */
};

struct tickprof_sample {
    tickprof_word pc;      /* the only field that is required */
    tickprof_word cpu;     /* from 0 */
    tickprof_word thread;  /* any number but 0 */
    tickprof_word program; /* the user program: from tickprof_core_program, or any number but 0 */
    tickprof_word label;   /* from tickprof_core_name */
    tickprof_word phase;   /* from tickprof_core_phase; overrides tickprof_core_set_phase */
    tickprof_u64 time;
    tickprof_u32 flags;
    tickprof_u32 weight;   /* the microseconds that it stands for, if not one interval */
    tickprof_word reserved[2];
};

struct tickprof_frames;

/* The registers that a user program entered the kernel with. */
struct tickprof_user {
    tickprof_word pc, sp, fp, link;
    /* The physical address of its top page table, if that is not the one in use. */
    tickprof_word page_table;
    /* In place of the page tables: as in tickprof_stack, and with that `context`. */
    int (*read)(void *context, tickprof_word address, tickprof_word *value);
    tickprof_word reserved[2];
};

/* How to find the callers: along frame pointers, unless `walk`, `is_code` or the config's `code_end`
 * is given. The callbacks run inside the handler, so they must not wait or fault. */
struct tickprof_stack {
    tickprof_word sp;
    tickprof_word fp;   /* rbp, ebp, x29, s0 or $fp; r11, or r7 in Thumb code */
    tickprof_word link; /* x30, ra or lr */
    /* All memory from sp up to here can be read. Default: what the page tables allow if the config
     * has `ram_end`, and else the rest of the 4 KiB page that sp is in. */
    tickprof_word top;
    /* Reads one word, from an address that can be anything, and returns 0 on success. Replaces
     * `top`. A user stack is read through this, through the page tables, or not at all. */
    int (*read)(void *context, tickprof_word address, tickprof_word *value);
    /* Your own walk, which calls tickprof_core_push. */
    void (*walk)(void *context, struct tickprof_frames *frames);
    /* Guess: take each word on the stack for a return address if this gives nonzero for it. */
    int (*is_code)(void *context, tickprof_word address);
    void *context;
    /* The stack to put below the kernel's, inside a system call. Ignored with TICKPROF_USER. */
    const struct tickprof_user *user;
    tickprof_word reserved[1];
};

/* Records the registers that a trap has interrupted, with their stack, from any handler, NMIs
 * included. `is_user` is nonzero if the CPU was in user mode: a program chooses its own registers, and
 * must not have the kernel's memory read for it. `more` may be null; its pc and mode are ignored. */
void tickprof_core_record_trap(tickprof_word pc, tickprof_word sp, tickprof_word fp,
                               tickprof_word link, int is_user, const struct tickprof_sample *more);

/* The same for any kind of stack. With a null `stack`, the PC alone. Give the mode, as TICKPROF_USER
 * or TICKPROF_KERNEL. Without it, the PC's page says whose the registers are if the config has
 * `ram_end`, and an unmapped PC gets no walk; otherwise they are taken for the kernel's. */
void tickprof_core_record(const struct tickprof_sample *sample, const struct tickprof_stack *stack);

/* The number for `program` of the user program with this name, by which the command finds its file.
 * A name is stored once, so a handler can call this for every sample. */
tickprof_word tickprof_core_program(const char *name);

/* Adds the next return address, innermost first. Gives nonzero while more are wanted. */
int tickprof_core_push(struct tickprof_frames *frames, tickprof_word return_address);

/* How long a one-shot timer should run next: `period` on average, and never in step with anything. */
tickprof_u32 tickprof_core_next_interval(tickprof_word cpu, tickprof_u32 period);

/* Keeps the kernel's own tick while its timer runs faster: adds `interval` to `*elapsed`, and gives
 * how many ticks of length `period` are due. */
static __inline tickprof_u32 tickprof_core_divide(tickprof_u32 *elapsed, tickprof_u32 interval,
                                                  tickprof_u32 period) {
    /* In 32 bits, since a 32-bit kernel may have no wider division. */
    tickprof_u32 due, carried, part;
    if (period == 0) period = 1;
    due = *elapsed / period + interval / period;
    carried = *elapsed % period;
    part = interval % period;
    *elapsed = part < period - carried ? carried + part : part - (period - carried);
    return part < period - carried ? due : due + 1;
}

/* The hook for an allocator: call it with every allocation. It records a few, and never allocates.
 * Without a pc, it starts from its own caller, and of `stack` uses `top` or the callbacks only.
 * Both pointers may be null. */
void tickprof_core_allocated(tickprof_size size, const struct tickprof_sample *sample,
                             const struct tickprof_stack *stack);

#if defined(__ARM_ARCH_PROFILE) && __ARM_ARCH_PROFILE == 'M'
/* ---- Sampling on a Cortex-M ---- */

/* Only a handler's entry makes one, and it is good until that handler returns. */
struct tickprof_interrupted {
    tickprof_word exception_return, main_sp, r7;
};

#ifdef __cplusplus
#define TICKPROF_EXTERN extern "C"
#else
#define TICKPROF_EXTERN extern
#endif

/* Defines the handler `name`, as in the vector table. Its body follows, and has `interrupted`. */
#define TICKPROF_CORTEX_M_HANDLER(name, interrupted)                                            \
    TICKPROF_EXTERN void name(void);                                                            \
    TICKPROF_EXTERN void name##_body(struct tickprof_interrupted);                              \
    __attribute__((naked)) void name(void) {                                                    \
        __asm__("mov r0, lr\n mov r1, sp\n mov r2, r7\n ldr r3, =" #name "_body\n bx r3\n .ltorg"); \
    }                                                                                           \
    __attribute__((used)) void name##_body(struct tickprof_interrupted interrupted)

/* Records what the handler has interrupted. It has a stack if the config has `code_end` and
 * `ram_end`. `more` may be null; its pc, mode and program are ignored. */
void tickprof_core_record_interrupted(struct tickprof_interrupted interrupted,
                                      const struct tickprof_sample *more);

/* The same for the running task of an RTOS. Its name may be null, and the top of its stack 0.
 * tickprof_freertos.h finds both. */
void tickprof_core_record_task(struct tickprof_interrupted interrupted, const struct tickprof_sample *more,
                               const char *name, tickprof_word stack_top);

/* Has SysTick fire once in `cycles` of the CPU's clock, from 2 to 2^24, at the highest priority.
 * Nothing else may use it, and the caller must be privileged. */
int tickprof_core_start_systick(tickprof_u32 cycles);
#endif

/* ---- Sampling from RISC-V's machine mode ---- */

struct tickprof_machine_timer {
    void *stack; /* for this hart alone, and for good; at least 3 KiB */
    tickprof_size stack_size;
    tickprof_word clint; /* its address; default 0x2000000 */
    tickprof_u32 period; /* the mean counts of mtime between samples; default 10000 */
    /* If not 0, raises a supervisor software interrupt once in this many counts: the kernel's tick. */
    tickprof_u32 supervisor_tick;
    /* Called in place of tickprof_core_record, to add to the sample and then record it. It runs in
     * machine mode, so it must not lock or fault, and the hart is `sample->cpu`. Give every hart
     * the same. */
    void (*record)(struct tickprof_sample *sample, struct tickprof_stack *stack);
    tickprof_word reserved[4];
};

/* Samples this hart from its machine-mode timer, which sees code that runs with interrupts off. Call
 * it in machine mode, before or after tickprof_core_init, in a kernel that runs at its physical
 * addresses. Stacks need `ram_end`, and no `ram_offset`.
 *
 * It takes over mtvec, mscratch and mtimecmp. At any other trap into machine mode it gives them back,
 * and neither samples nor ticks on that hart any more. Other architectures give TICKPROF_INVALID. */
int tickprof_core_start_machine_timer(const struct tickprof_machine_timer *timer);

/* ---- Sampling from a profiler thread ---- */

typedef void tickprof_task(tickprof_word argument);

/* Writes text, which has no terminator, and returns 0 on success. */
typedef int tickprof_writer(void *context, const char *text, tickprof_size length);

#define TICKPROF_FOREVER (~(tickprof_u64)0)
enum { TICKPROF_THREAD_GONE = 1 };

/* The system calls that the profiler thread is built on. The table must last for good. Those that
 * return int give 0 on success. The thread that calls tickprof_core_init is the first target. */
struct tickprof_sys {
    /* Monotonic nanoseconds. This, `current_thread` and `wake` are also called from the handler. */
    tickprof_u64 (*now)(void);
    tickprof_word (*current_thread)(void);
    /* As a futex: if *word is `expected`, sleeps until woken or `deadline`, which may be
     * TICKPROF_FOREVER. It may return early. A timer interrupt must preempt into the sleeper. */
    void (*wait)(const volatile tickprof_u32 *word, tickprof_u32 expected, tickprof_u64 deadline);
    void (*wake)(const volatile tickprof_u32 *word);
    /* Has `thread` call tickprof_core_post before it runs on, and does not wait for that.
     * Gives TICKPROF_THREAD_GONE if it has ended. */
    int (*signal)(tickprof_word thread);
    /* Runs task(argument) on a new thread. */
    int (*spawn)(tickprof_task *task, tickprof_word argument);
    /* Optional: runs task(argument) at exit, which ends sampling and dumps to `write`, if given. */
    int (*at_exit)(tickprof_task *task, tickprof_word argument);
    tickprof_writer *write;
    void *write_context;
    tickprof_word reserved[7];
};

/* Answers the signal with the interrupted registers. The thread and the time are filled in; give
 * `thread` to answer for another. Does nothing unless that thread was asked. */
void tickprof_core_post(const struct tickprof_sample *sample, const struct tickprof_stack *stack);

int tickprof_core_watch(tickprof_word thread); /* samples another thread too, up to 16 in all */
int tickprof_core_unwatch(tickprof_word thread);
int tickprof_core_snapshot_watched(void);      /* asks each of them for a snapshot */
int tickprof_core_shut_down(void);             /* ends the profiler thread, and keeps the data */

/* ---- Getting the data out ---- */

/* Writes one whole dump, and keeps the data. Works in a panic or interrupt handler. */
int tickprof_core_dump(tickprof_writer *write, void *context);

/* Takes data out as the next part of one long dump, and gives the bytes written or an error.
 * With `max_bytes` 0 it takes all. Otherwise it writes whole lines up to that, best 400 or more. */
int tickprof_core_drain(tickprof_writer *write, void *context, tickprof_size max_bytes);

/* Drains the rest, and ends that dump. */
int tickprof_core_finish(tickprof_writer *write, void *context);

/* Writes the PCs as JOS does: one line, "Profiling samples:", then each in hexadecimal. */
int tickprof_core_dump_jos(tickprof_writer *write, void *context);

/* Gives nonzero once, after sampling has stopped by itself: the time to dump. */
int tickprof_core_just_finished(void);

enum { /* more tickprof_sample.flags, in a sample that is read back */
    TICKPROF_TRUNCATED = 8, /* the stack goes on past its last caller */
    TICKPROF_BROKEN = 16,   /* the walk failed before the root */
    TICKPROF_GUESSED = 32,
    TICKPROF_ALLOCATION = 64,
    TICKPROF_OUT_OF_BOUNDS = 128 /* it was truncated at `top` or the page's end, not at the depth */
};

/* Later versions may add fields at the end. */
struct tickprof_recorded {
    struct tickprof_sample sample; /* its `phase` is the phase's name, and its `weight` is unused */
    const tickprof_word *callers;  /* after a 1 come the pc, link and callers of a tickprof_user */
    tickprof_size caller_count;
    tickprof_u64 count;            /* how many samples it stands for */
    tickprof_u64 weight;           /* of them all: microseconds or bytes; 0 is one interval each */
    tickprof_size allocation_size;
    tickprof_word generation;
};

/* Visits every sample in memory, and keeps them. Callers are copied into `buffer`. */
int tickprof_core_read(tickprof_word *buffer, tickprof_size buffer_words,
                       void (*visit)(void *context, const struct tickprof_recorded *recorded),
                       void *context);

/* ---- Control ---- */

enum { /* tickprof_core_status.state */
    TICKPROF_STOPPED = 0,
    TICKPROF_RUNNING = 1,
    TICKPROF_PAUSED = 2,
    TICKPROF_STOPPED_WHEN_FULL = 3,
    TICKPROF_STOPPED_AT_LIMIT = 4
};

struct tickprof_core_status {
    tickprof_u32 state;
    tickprof_u32 rate;
    tickprof_u64 samples; /* in memory; with `drained` and `lost`, all that were taken */
    tickprof_u64 drained;
    tickprof_u64 lost;
    tickprof_u32 percent_full;
    tickprof_u32 capacity_kib; /* of each CPU */
    tickprof_u32 max_capacity_kib;
    tickprof_u32 reserved[13];
};

int tickprof_core_get_status(struct tickprof_core_status *status);
int tickprof_core_start(void);
int tickprof_core_stop(void);
int tickprof_core_pause(void); /* pauses nest */
int tickprof_core_resume(void);
int tickprof_core_clear(void); /* discards samples and events; keeps names, modules and code */
int tickprof_core_set_rate(tickprof_u32 rate);
int tickprof_core_set_capacity_kib(tickprof_size kib);
int tickprof_core_stop_after(tickprof_size samples); /* 0 takes the limit away */

int tickprof_core_pause_thread(tickprof_word thread); /* it still marks frames */
int tickprof_core_resume_thread(tickprof_word thread);
int tickprof_core_hide_thread(tickprof_word thread, int hidden);
int tickprof_core_choose_thread(tickprof_word thread, int chosen); /* hides all that are not */
int tickprof_core_forget_thread(tickprof_word thread);             /* undoes all these */

/* ---- Context. Text is UTF-8 with a terminator, and is copied. `time` and `thread` may be 0. ---- */

int tickprof_core_event(tickprof_u64 time, tickprof_word thread, tickprof_u32 code,
                        const void *bytes, tickprof_size size);
int tickprof_core_mark(tickprof_u64 time, tickprof_word thread, const char *text);
int tickprof_core_frame(tickprof_u64 time, tickprof_word thread); /* one ends and the next begins */
int tickprof_core_name_thread(tickprof_word thread, const char *name);

/* Stores text for a label or a phase, and gives its number, or 0 if it cannot. Keep the number. */
tickprof_word tickprof_core_name(const char *text);

/* A phase with that name, whose samples are flagged, or else dropped and counted. */
tickprof_word tickprof_core_phase(tickprof_word name, int dropped);

/* Sets the phase of the whole system, 0 for none, and gives the one before. */
tickprof_word tickprof_core_set_phase(tickprof_word phase);

/* Notes where a thread is now, from its saved registers. It counts for no time. */
int tickprof_core_snapshot(const struct tickprof_sample *sample, const struct tickprof_stack *stack);

/* ---- What lies at which address ---- */

/* A user program, a kernel module or a library. */
struct tickprof_module {
    const char *path;
    tickprof_word program;    /* as in tickprof_sample; 0 if it is part of the kernel */
    tickprof_word start, end; /* from its lowest segment; both 0 if it lies where its file says */
    const void *build_id;
    tickprof_size build_id_size;
    tickprof_word reserved[4];
};

/* From `offset` bytes into the code up to the next entry, the code is of `line`. */
struct tickprof_line {
    tickprof_u32 offset, line;
};

/* A function that was generated at run time. */
struct tickprof_code {
    const char *name;
    tickprof_word start;
    tickprof_size size;
    const char *file;
    const struct tickprof_line *lines; /* in order of offset */
    tickprof_size line_count;
    tickprof_word reserved[4];
};

int tickprof_core_add_module(const struct tickprof_module *module);
int tickprof_core_remove_module(tickprof_word program, tickprof_word start);
int tickprof_core_register_code(const struct tickprof_code *code); /* before it runs */
int tickprof_core_move_code(tickprof_word from, tickprof_word to);
int tickprof_core_retire_code(tickprof_word start);

#if __STDC_HOSTED__
/* ---- Programs on Linux, macOS and Windows; see docs/programs.md ---- */

/* These are safe in a signal handler: tickprof_start, _stop, _pause, _resume, _is_running, _flush
 * and _snapshot. The others are not. Where dlopen has loaded this library, and on macOS, a thread's
 * first failure allocates room for its message, unless the thread has called tickprof_last_error. */

/* Profiles every thread from now until the program exits, into TICKPROF_OUT or a new file. If it
 * cannot, it also says why on standard error. */
int tickprof_init(void);
int tickprof_stop(void); /* until tickprof_start; the profile stays open */
int tickprof_start(void);

/* What the calling thread's last failure was, and how to fix it. Good until its next one. */
const char *tickprof_last_error(void);

/* tickprof_options.flags, besides those of tickprof_config. Those for a full profiler apply only
 * with `in_memory_kib` or TICKPROF_COUNTED. */
enum {
    TICKPROF_CPU_CLOCK = 16,
    TICKPROF_WALL_CLOCK = 32,
    TICKPROF_FLUSH_ON_SIGNALS = 128, /* complete the profile on Ctrl-C, SIGTERM and faults */
    TICKPROF_SCAN_STACKS = 256       /* guess the callers of generated code without frame pointers */
};

enum { /* Linux: what interrupts a thread; at most one. See docs/programs.md. */
    TICKPROF_SOURCE_AUTO = 512,
    TICKPROF_SOURCE_EVENTS = 1024,
    TICKPROF_SOURCE_TIMERS = 64,
    TICKPROF_SOURCE_SIGNALS = 2048
};

/* A thread that is being sampled. Only the library makes one, and it has more fields than these. */
struct tickprof_stopped {
    tickprof_word thread, pc, sp, fp, link;
};

struct tickprof_interpreted;

/* What is zero is taken from the environment, or has its default. */
struct tickprof_options {
    const char *output;               /* %p stands for the process id */
    tickprof_u32 flags;
    tickprof_u32 rate;                /* from 1 to 10000; default 1000 */
    tickprof_u32 depth;               /* default 2048 */
    tickprof_u32 stack_kib;           /* the most of a stack that is copied; default 64 */
    tickprof_u32 in_memory_kib;       /* keep samples, instead of writing them as they come */
    tickprof_u32 stop_after;          /* this many samples */
    tickprof_u32 allocation_interval; /* mean bytes between samples of tickprof_allocated */
    int signal;                       /* Linux; default SIGURG */
    /* Your own walk, which calls tickprof_core_push, or gives 0 to have the stack unwound. It runs
     * in a signal handler or while the thread is suspended: it must not allocate, lock or fault. */
    int (*walk)(const struct tickprof_stopped *stopped, struct tickprof_frames *frames);
    /* In place of `walk`: lists an interpreter's calls with tickprof_push_interpreted, to be shown
     * among the native frames. The same rules hold for it. */
    void (*interpreter)(const struct tickprof_stopped *stopped, struct tickprof_interpreted *calls);
    tickprof_word reserved[7];
};

int tickprof_init_with(const struct tickprof_options *options);

/* For both: reads a word of the stopped thread's stack, from an address that can be anything. */
int tickprof_read_stack(const struct tickprof_stopped *stopped, tickprof_word address,
                        tickprof_word *value);

/* For `interpreter`: adds the next call, innermost first, and gives nonzero while more are wanted.
 * `address` is made up, and lies one byte into code that tickprof_register_code has named. `local` is
 * the address of a local variable of the native function that runs the call. */
int tickprof_push_interpreted(struct tickprof_interpreted *calls, tickprof_word address,
                              tickprof_word local);

int tickprof_flush(void);    /* writes all that has been collected, and frees its memory */
int tickprof_finish(void);   /* completes the profile now; another can then be started */
int tickprof_snapshot(void); /* puts one stack of every thread into the profile */

/* These two, and tickprof_set_capacity_kib, need `in_memory_kib` or TICKPROF_COUNTED. */
int tickprof_dump(tickprof_writer *write, void *context);
int tickprof_read(void (*visit)(void *context, const struct tickprof_recorded *recorded),
                  void *context);

/* The rest do what their tickprof_core_ namesakes do, unless they say otherwise. */
int tickprof_is_running(void); /* nonzero if so */
int tickprof_get_status(struct tickprof_core_status *status);
int tickprof_pause(void);
int tickprof_resume(void);
int tickprof_clear(void);
int tickprof_set_rate(tickprof_u32 rate);
int tickprof_set_capacity_kib(tickprof_size kib);
int tickprof_stop_after(tickprof_size samples);

tickprof_word tickprof_current_thread(void); /* the id that the profile and these calls use */
int tickprof_pause_thread(tickprof_word thread);
int tickprof_resume_thread(tickprof_word thread);
int tickprof_hide_thread(tickprof_word thread, int hidden);
int tickprof_choose_thread(tickprof_word thread, int chosen);

/* Without a profiler these give 0 and do nothing. One that finds the queue full is only counted. */
int tickprof_event(tickprof_u32 code, const void *bytes, tickprof_size size);
int tickprof_mark(const char *text);
void tickprof_frame(void);

/* The same text always gives the same number. Make a phase of it with tickprof_core_phase. The
 * setters take 0 for none, and give what was set before. A thread's own label and phase outlast a
 * profiler; the program's phase can be set only while there is one. */
tickprof_word tickprof_name(const char *text);
tickprof_word tickprof_set_label(tickprof_word name); /* of the calling thread */
tickprof_word tickprof_set_phase(tickprof_word phase);
tickprof_word tickprof_set_thread_phase(tickprof_word phase);

int tickprof_register_code(const struct tickprof_code *code);
int tickprof_move_code(tickprof_word from, tickprof_word to);
int tickprof_retire_code(tickprof_word start);

void tickprof_allocated(tickprof_size size);

#endif

#ifdef __cplusplus
}
#endif

#endif
