/* A kernel with little more than a timer, a serial port and 4 KiB stacks. */

#include "tickprof.h"

typedef tickprof_word word;

#define APART __attribute__((noipa))
#define STACK_WORDS (4096 / sizeof(word))
/* The build gives RAM_START. */
#define RAM_END (RAM_START + (64 << 20))
#define RAM_OFFSET 0
#define TEXT(code) #code
#define LINE(number) TEXT(number)
#define CHECK(condition) ((condition) ? (void)0 : panic(__FILE__ ":" LINE(__LINE__) ": " #condition))

struct trap_frame {
    word pc, sp, fp, link;
    int masked;
    word *saved; /* the registers to resume with: change it to switch threads */
    int is_user;
};

/* The bottom of the first stack. Nothing may reach its lowest word. */
extern word boot_stack[STACK_WORDS];

/* From the architecture. */
void serial_putc(char letter);
void timer_start(unsigned rate);
void interrupts_on(void);
void interrupts_off(void);
word *new_context(word *stack_top, void (*entry)(void));
__attribute__((noreturn)) void power_off(void);

/* From the scenario. */
void kernel_main(void);
void on_timer(struct trap_frame *frame);

__attribute__((noreturn)) void panic(const char *why);
__attribute__((noreturn)) void finish(void);
word random_below(word limit);
void spin(word rounds);
void workload(void);
