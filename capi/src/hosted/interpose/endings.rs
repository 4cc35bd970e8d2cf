//! Completing the dump of a process that ends without its exit hooks, or becomes another program.
//!
//! glibc's own calls between these functions do not come through here, so each is stood in for.

use core::ffi::{c_char, c_int, c_void};

use tickprof::hosted::__preload::{around_exec, before_exit};

use super::arch;
use super::original::Original;

type Text = *const c_char;
type Texts = *const Text;

macro_rules! exits {
    ($($original:ident $name:ident $text:literal;)*) => {$(
        static $original: Original = Original::new($text);

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(status: c_int) -> ! {
            before_exit();
            type Exit = Option<unsafe extern "C" fn(c_int) -> !>;
            // SAFETY: that is the function's type, and both ways end the process.
            unsafe {
                if let Some(exit) = core::mem::transmute::<*mut c_void, Exit>($original.address()) {
                    exit(status);
                }
                libc::syscall(libc::SYS_exit_group, status);
                libc::abort()
            }
        }
    )*};
}

exits! {
    EXIT _exit c"_exit";
    EXIT_OF_C99 _Exit c"_Exit";
    QUICK_EXIT quick_exit c"quick_exit";
}

macro_rules! execs {
    ($($original:ident $name:ident $text:literal ($($argument:ident: $type:ty),*);)*) => {$(
        static $original: Original = Original::new($text);

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> c_int {
            type Exec = Option<unsafe extern "C" fn($($type),*) -> c_int>;
            // SAFETY: that is the function's type, and the arguments are the caller's. The location
            // of `errno` is the calling thread's own.
            unsafe {
                let Some(exec) = core::mem::transmute::<*mut c_void, Exec>($original.address()) else {
                    *libc::__errno_location() = libc::ENOSYS;
                    return -1;
                };
                around_exec(|| exec($($argument),*))
            }
        }
    )*};
}

execs! {
    EXECV execv c"execv" (path: Text, words: Texts);
    EXECVP execvp c"execvp" (file: Text, words: Texts);
    EXECVE execve c"execve" (path: Text, words: Texts, environment: Texts);
    EXECVPE execvpe c"execvpe" (file: Text, words: Texts, environment: Texts);
    FEXECVE fexecve c"fexecve" (file: c_int, words: Texts, environment: Texts);
    EXECVEAT execveat c"execveat" (folder: c_int, path: Text, words: Texts, environment: Texts, flags: c_int);
}

/// `execle` has the environment after the null that ends its words.
unsafe extern "C" fn exec_with_environment_last(path: Text, words: Texts) -> c_int {
    // SAFETY: the caller of `execle` vouches for that layout.
    unsafe {
        let count = (0..usize::MAX).take_while(|&index| !(*words.add(index)).is_null()).count();
        execve(path, words, (*words.add(count + 1)).cast())
    }
}

arch::with_words_in_a_list!(execl, execv);
arch::with_words_in_a_list!(execlp, execvp);
arch::with_words_in_a_list!(execle, exec_with_environment_last);

/// `dlsym` is safe neither in a signal handler nor in a child of `vfork`, where these are called.
#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = {
    extern "C" fn find_all() {
        let exits = [&EXIT, &EXIT_OF_C99, &QUICK_EXIT];
        let execs = [&EXECV, &EXECVP, &EXECVE, &EXECVPE, &FEXECVE, &EXECVEAT];
        exits.into_iter().chain(execs).for_each(|original| _ = original.address());
    }
    find_all
};
