//! Starting another program: with the library only if it can take it, and after `exec` in a new dump.
//!
//! glibc's own calls between these functions do not come through here, so each is stood in for.

use core::ffi::{c_int, c_void};
use core::ptr;

use tickprof::hosted::__preload::around_exec;

use super::arch;
use super::original::stand_in;
use crate::hosted::children::elf::judge;
use crate::hosted::children::filter::around_leaving;
use crate::hosted::children::{Change, Found, Program, Text, Texts, start_with};

type Opaque = *mut c_void;

unsafe extern "C" {
    static environ: *mut Text;
}

/// # Safety
/// `environment` is null or as `execve` takes it.
unsafe fn spawn(
    environment: Texts,
    program: impl FnOnce() -> Found,
    start: impl Fn(Texts) -> c_int,
) -> c_int {
    // SAFETY: the caller vouches for the environment.
    unsafe { start_with(environment, || judge(program()), start) }
}

fn leave(exec: impl FnOnce() -> c_int) -> c_int {
    around_exec(|| around_leaving(exec))
}

/// For the calls that give a shell this process's own environment, which so has to change.
///
/// # Safety
/// No other thread changes the environment.
unsafe fn prepare_for_shell() {
    // SAFETY: the index is of that array, and a reader finds a whole text there at any moment.
    unsafe {
        if let Some(change) = Change::of(environ, || judge(Program::at(c"/bin/sh".as_ptr()))) {
            let (index, text) = change.leak();
            environ.add(index).write(text);
        }
    }
}

fn unsupported() -> c_int {
    // SAFETY: the location is the calling thread's own.
    unsafe { *libc::__errno_location() = libc::ENOSYS };
    -1
}

stand_in! {
    fn execve(path: Text, words: Texts, environment: Texts) -> c_int, else unsupported(),
    |exec| spawn(environment, || Program::at(path), |new| leave(|| exec(path, words, new)));

    fn execvpe(name: Text, words: Texts, environment: Texts) -> c_int, else unsupported(),
    |exec| spawn(environment, || Program::on_path(name), |new| leave(|| exec(name, words, new)));

    fn fexecve(file: c_int, words: Texts, environment: Texts) -> c_int, else unsupported(),
    |exec| {
        let program = || Program::in_folder(file, c"".as_ptr());
        spawn(environment, program, |new| leave(|| exec(file, words, new)))
    };

    fn execveat(folder: c_int, path: Text, words: Texts, environment: Texts, flags: c_int) -> c_int,
    else unsupported(), |exec| {
        let program = || Program::in_folder(folder, path);
        spawn(environment, program, |new| leave(|| exec(folder, path, words, new, flags)))
    };

    fn posix_spawn(child: Opaque, path: Text, actions: Opaque, how: Opaque, words: Texts,
                   environment: Texts) -> c_int, else libc::ENOSYS,
    |start| spawn(environment, || Program::at(path), |new| start(child, path, actions, how, words, new));

    fn posix_spawnp(child: Opaque, name: Text, actions: Opaque, how: Opaque, words: Texts,
                    environment: Texts) -> c_int, else libc::ENOSYS,
    |start| spawn(environment, || Program::on_path(name), |new| start(child, name, actions, how, words, new));

    fn system(line: Text) -> c_int, else unsupported(), |system| {
        prepare_for_shell();
        system(line)
    };

    fn popen(line: Text, mode: Text) -> Opaque, else ptr::null_mut(), |popen| {
        prepare_for_shell();
        popen(line, mode)
    };
}

#[unsafe(no_mangle)]
unsafe extern "C" fn execv(path: Text, words: Texts) -> c_int {
    // SAFETY: this is what the original does.
    unsafe { execve(path, words, environ) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn execvp(name: Text, words: Texts) -> c_int {
    // SAFETY: this is what the original does.
    unsafe { execvpe(name, words, environ) }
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
