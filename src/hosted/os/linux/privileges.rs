//! Dropping privileges together with a program that has one thread.
//!
//! glibc has every thread repeat a `setuid` or `setgroups` in a signal handler, and aborts if they
//! do not agree. Capabilities are per thread, so a program that keeps its own across one such call,
//! as `setpriv` does, would abort at the next. The profiler's threads therefore take on the
//! program's capabilities around each, and never have more than it has for longer than a moment.

use core::ffi::{c_int, c_void};
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::SeqCst;
use core::time::Duration;

/// glibc's signal for this, which its `sigaction` refuses to touch.
const SET_ID: c_int = 33;
const CAPABILITY_VERSION: u32 = 0x2008_0522;
const NAP: Duration = Duration::from_micros(100);
const MOST_NAPS: usize = 200;

type Handler = unsafe extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

static ORIGINAL: AtomicUsize = AtomicUsize::new(0);

/// How many threads the profiler has.
pub static OWN_THREADS: AtomicUsize = AtomicUsize::new(0);

/// The effective, permitted and inheritable sets, for capabilities below 32 and then the others.
type Capabilities = [[u32; 3]; 2];

/// Thread 0 is the caller.
fn capabilities(thread: u32) -> Capabilities {
    let mut sets = Capabilities::default();
    // SAFETY: the header and the sets have the layouts of this version.
    unsafe { libc::syscall(libc::SYS_capget, &mut [CAPABILITY_VERSION, thread], &mut sets) };
    sets
}

/// Takes on `theirs`, as far as this thread may.
fn adopt(theirs: Capabilities) {
    let own = capabilities(0);
    let new = [0, 1].map(|half| {
        let ([effective, permitted, _], [_, most, inheritable]) = (theirs[half], own[half]);
        [effective & most, permitted & most, inheritable]
    });
    if new != own {
        // SAFETY: the header and the sets have the layouts of this version.
        unsafe { libc::syscall(libc::SYS_capset, &mut [CAPABILITY_VERSION, 0], &new) };
    }
}

/// `None` without procfs.
pub fn threads_of_program() -> Option<usize> {
    const DOTS: usize = 2;
    // SAFETY: zero is a valid `stat`, it is valid to write, and the path ends in a zero. The
    // location of `errno` is the calling thread's own.
    unsafe {
        let mut tasks: libc::stat = core::mem::zeroed();
        let errno = *libc::__errno_location();
        libc::stat(c"/proc/self/task".as_ptr(), &mut tasks);
        *libc::__errno_location() = errno;
        (tasks.st_nlink as usize).checked_sub(DOTS + OWN_THREADS.load(SeqCst))
    }
}

unsafe extern "C" fn on_set_id(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: it is the handler that this one replaced, and these are the kernel's arguments.
    let repeat_the_call = || unsafe {
        core::mem::transmute::<usize, Handler>(ORIGINAL.load(SeqCst))(signal, info, context);
    };
    let is_privileged = || capabilities(0).iter().any(|&[_, permitted, _]| permitted != 0);
    // With one, a thread that repeats the call is one of ours. With more, one of them may have made
    // the call already, and they must agree among themselves anyway.
    if !(threads_of_program() == Some(1) && is_privileged()) {
        return repeat_the_call();
    }
    let program = std::process::id();
    let before = capabilities(program);
    adopt(before);
    // SAFETY: these take plain numbers.
    unsafe {
        libc::prctl(libc::PR_SET_KEEPCAPS, 1_usize);
        repeat_the_call();
        libc::prctl(libc::PR_SET_KEEPCAPS, 0_usize);
    }
    // The program's thread makes the call last. What it has kept then is what this one keeps.
    if capabilities(0).map(|sets| sets[0]) != before.map(|sets| sets[0]) {
        let naps = (0..MOST_NAPS).take_while(|_| capabilities(program) == before);
        naps.for_each(|_| std::thread::sleep(NAP));
        adopt(capabilities(program).map(|[_, permitted, inheritable]| [0, permitted, inheritable]));
    }
}

/// glibc has installed its handler by the time that there is a second thread.
pub fn install() {
    if cfg!(not(target_env = "gnu")) || ORIGINAL.load(SeqCst) != 0 {
        return;
    }
    // The kernel's `sigaction`: the handler, its flags, where it returns to, and its mask.
    let mut action = [0_usize; 4];
    // SAFETY: `action` has that layout, and only its handler is changed, for one of the same form.
    unsafe {
        libc::syscall(libc::SYS_rt_sigaction, SET_ID, 0_usize, &mut action, 8_usize);
        if action[0] > libc::SIG_IGN {
            ORIGINAL
                .store(core::mem::replace(&mut action[0], on_set_id as Handler as usize), SeqCst);
            libc::syscall(libc::SYS_rt_sigaction, SET_ID, &action, 0_usize, 8_usize);
        }
    }
}
