/* The rest of firmware.c on a Cortex-M. With TASKS it has two, as FreeRTOS would; with RTT it writes
 * to a slow probe; with HALT it writes nothing. */

#define CPU_HZ (CODE_START > 4096 ? 20000000 : 25000000)

#include "guide/semihosting.c"

static void serial_putc(char letter) { semihost(3, &letter); }
static void power_off(void) { semihost(0x18, (void *)0x20026); }

#ifdef RTT
/* As SEGGER's in its default mode: all of the text, or none. */
static char up_buffer[600];
static unsigned waiting, refusals;

static unsigned SEGGER_RTT_Write(unsigned channel, const char *text, unsigned length) {
    if (length > sizeof up_buffer - waiting) return refusals++, 0;
    for (unsigned at = 0; at < length; at++) ((volatile char *)up_buffer)[waiting++] = text[at];
    return length;
}

static void probe_reads(void) {
    profile_write(0, up_buffer, waiting);
    waiting = 0;
}

#define profile_write rtt_write
#include "guide/rtt.c"
#else
static void probe_reads(void) {}
#endif

#ifdef TASKS
#include "guide/freertos.c"
TaskHandle_t volatile pxCurrentTCB;
/* They take turns on the one stack, above which they lie. */
#define TASK(number) ((TaskHandle_t)process_stack_top + (number))
#endif

#include "guide/cortex_m.c"

__attribute__((noinline)) void run(unsigned round) {
#ifdef TASKS
    pxCurrentTCB = TASK(round % 4 == 0);
#endif
    workload();
    if (round % 4 == 0) probe_reads();
    __asm__ volatile("");
}

void kernel_main(void) {
#ifdef TASKS
    TASK(0)->name = "often";
    TASK(1)->name = "seldom";
    pxCurrentTCB = TASK(0);
#endif
#include "guide/cortex_m_start.c"
    if (tickprof_core_stop_after(SAMPLES)) panic("init");
    for (unsigned round = 0; !tickprof_core_just_finished(); round++) {
        run(round);
#ifndef HALT
#include "guide/drain.c"
#endif
    }
#ifdef HALT
    for (print("halted\n");;) __asm__ volatile("wfi");
#endif
    while (tickprof_core_finish(profile_write, 0)) probe_reads();
    probe_reads();
#ifdef RTT
    if (!refusals) panic("the buffer was never full");
#endif
    power_off();
}

__asm__(".pushsection .boot, \"ax\"\n"
        ".word stack_top, _start\n"
        ".fill 13, 4, 0\n"
        ".word SysTick_Handler\n"
        ".global _start\n"
        ".thumb_func\n"
        "_start:\n"
#ifdef TASKS
        "ldr r0, =process_stack_top; msr psp, r0; movs r0, #2; msr control, r0; isb\n"
#endif
        "bl kernel_main\n"
        ".ltorg\n"
        ".popsection");
