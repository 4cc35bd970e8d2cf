/* The console, the exit and the sleep of each of QEMU's boards. Interrupts stay off. */
typedef unsigned long word;

/* Everything but `get` reads no device. DEVICE is a page that it would matter to read. */
#if defined(__x86_64__) || defined(__i386__)

#define DEVICE (sizeof(word) == 8 ? 0x7ec00000 : 0xfec00000)
static inline void out(short port, char byte) { __asm__ volatile("outb %0, %1" ::"a"(byte), "d"(port)); }
static inline unsigned char in(short port) {
    unsigned char byte;
    __asm__ volatile("inb %1, %0" : "=a"(byte) : "d"(port));
    return byte;
}
static inline void put(char letter) { out(0x3f8, letter); }
static inline int get(void) { return in(0x3fd) & 1 ? in(0x3f8) : -1; }
static inline int get_key(void) { return in(0x64) & 1 ? in(0x60) : -1; }
static inline void exit_with_7(void) { out(0xf4, 3); }
/* QEMU may let a guest run on until its main loop gets to the request, so the guest sleeps. */
static inline void switch_off(void) { __asm__ volatile("outw %0, %1; 1: hlt; jmp 1b" ::"a"((short)0x2000), "d"(0x604)); }
static inline void sleep(void) { __asm__ volatile("hlt"); }
static inline void triple_fault(void) {
    static const char no_handlers[10];
    __asm__ volatile("lidt %0; ud2" ::"m"(no_handlers));
}

#elif defined(__aarch64__)

#define DEVICE 0x9000000
#define UART ((volatile unsigned *)DEVICE)
static inline void semihost(word operation, const void *argument) {
    register word x0 __asm__("x0") = operation;
    register const void *x1 __asm__("x1") = argument;
    __asm__ volatile("hlt 0xf000" : "+r"(x0) : "r"(x1) : "memory");
}
/* Through semihosting, which QEMU would hand to a debugger. */
static inline void put(char letter) { semihost(3, &letter); }
static inline int get(void) { return UART[6] & 0x10 ? -1 : (int)(UART[0] & 0xff); }
static inline void switch_off(void) { semihost(0x18, (word[]){0x20026, 0}); }
static inline void exit_with_7(void) { semihost(0x18, (word[]){0x20026, 7}); }
static inline void sleep(void) { __asm__ volatile("wfi"); }

#else

#define DEVICE 0x10000000
#define UART ((volatile unsigned char *)DEVICE)
static inline void put(char letter) { UART[0] = letter; }
static inline int get(void) { return UART[5] & 1 ? UART[0] : -1; }
static inline void switch_off(void) { __asm__ volatile("sw %0, (%1); 1: wfi; j 1b" ::"r"(0x5555), "r"(0x100000) : "memory"); }
static inline void exit_with_7(void) { *(volatile unsigned *)0x100000 = 7 << 16 | 0x3333; }
static inline void sleep(void) { __asm__ volatile("wfi"); }

#endif
