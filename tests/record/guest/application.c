/* A kernel that is an application of UEFI's, for x86_64. It works, and has the firmware work. */
#define APART __attribute__((noinline))
typedef unsigned long long word;

static unsigned char data[1 << 14];
/* So that the file has a relocation. */
static unsigned char *volatile buffer = data;

APART unsigned stir(unsigned state) {
    for (int turn = 0; turn < 40000; turn++) state ^= state << 13, state ^= state >> 17, state ^= state << 5;
    return state;
}

APART unsigned round_of_work(unsigned state) {
    volatile unsigned room[40];
    room[state % 40] = stir(state);
    return room[state % 40] | 1;
}

APART void say(const char *text) {
    while (*text) __asm__ volatile("outb %0, %1" ::"a"(*text++), "d"((short)0x3f8));
}

APART word split(word *services) {
    word (*checksum)(void *, word, unsigned *) = (void *)services[43];
    say("working\n");
    for (unsigned state = 1, sum; state;) state = round_of_work(state), checksum(buffer, sizeof data, &sum);
    return 1;
}

word efi_main(word image, word **system) { return split(system[12]) + image; }
