/* A child that runs its arguments, if they start with a full path, or else prints its list of preloaded libraries. It needs no
   start-up files and no header, so that it can be built for a C library that is only installed to run. */
extern char *getenv(const char *);
extern int execv(const char *, char **), puts(const char *);
extern void exit(int);

int main(int count, char **words) {
    if (count > 2 && words[1][0] == '/') execv(words[1], words + 1);
    puts(getenv("LD_PRELOAD") ? getenv("LD_PRELOAD") : "no list");
    exit(0);
}

#ifdef __i386__
__attribute__((force_align_arg_pointer)) void _start(void) { main(0, 0); }
#endif
