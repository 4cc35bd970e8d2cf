/* Calls through stubs of each kind. */

void imported(void), also_pointed_at(void), _Z5shapei(int);
void (*volatile pointer)(void);

#if defined(__ELF__) && !defined(__riscv)
static void plain(void) {}
static void (*choose_for_this_cpu(void))(void) { return plain; }
static void chosen(void) __attribute__((ifunc("choose_for_this_cpu")));
#else
#define chosen()
#endif

void root(void) {
    imported();
    pointer = also_pointed_at;
    also_pointed_at();
    chosen();
    _Z5shapei(1);
    pointer = 0;
}
