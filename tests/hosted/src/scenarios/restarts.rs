//! Blocked calls that the sampling signal and one of the program's reach at the same moment.

use std::ffi::{c_int, c_long};
use std::os::fd::{AsRawFd, IntoRawFd, OwnedFd};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicI32, AtomicU32};
use std::time::Duration;
use std::{fs, io, process, ptr, thread};

use super::linux::set_handler;
use super::{Outcome, scenarios};

scenarios!(two_signals_in_a_call);

/// Of two signals for one thread, the lower comes first.
const AFTER_OURS: c_int = libc::SIGVTALRM;

static HANDLED: AtomicU32 = AtomicU32::new(0);
static OTHER_END: AtomicI32 = AtomicI32::new(-1);

/// Lets each of the calls return, if it is restarted.
extern "C" fn release(_: c_int) {
    HANDLED.fetch_add(1, SeqCst);
    let end = OTHER_END.swap(-1, SeqCst);
    if end >= 0 {
        // SAFETY: the swap has made the descriptor this handler's.
        unsafe { libc::close(end) };
    }
}

/// Forks a child that waits for the first thread to block, and has both signals pending when it wakes.
fn fork_signaller() -> libc::pid_t {
    let parent = process::id();
    let await_state = |state: &str| {
        let has_it = || {
            thread::sleep(Duration::from_millis(20));
            let stat = fs::read_to_string(format!("/proc/{parent}/stat"));
            stat.expect("the parent waits for this child").contains(&format!(") {state} "))
        };
        while !(has_it() && has_it()) {}
    };
    // SAFETY: takes plain numbers.
    let send = |signal: c_int| unsafe { libc::syscall(libc::SYS_tgkill, parent, parent, signal) };
    // SAFETY: the child only reads a file and sends signals, and glibc's allocator works in it.
    let child = unsafe { libc::fork() };
    if child == 0 {
        // SAFETY: the child uses none of them, and its copies would keep a pipe open.
        (3..64).for_each(|descriptor| _ = unsafe { libc::close(descriptor) });
        await_state("S");
        send(libc::SIGSTOP);
        await_state("T");
        assert_eq!([libc::SIGURG, AFTER_OURS, libc::SIGCONT].map(send), [0; 3]);
        // SAFETY: takes a plain number.
        unsafe { libc::_exit(0) };
    }
    child
}

/// Makes the call of this name block, and says how it ended.
fn ending(call: &str) -> io::Result<&'static str> {
    let (reader, writer) = io::pipe()?;
    let mut ends: [OwnedFd; 2] = [reader.into(), writer.into()];
    let mut byte = [0_u8];
    if call == "write" {
        ends.reverse();
        // SAFETY: the descriptor is open, and the bytes outlive the call.
        unsafe {
            let full = vec![0_u8; libc::fcntl(ends[0].as_raw_fd(), libc::F_GETPIPE_SZ) as usize];
            libc::write(ends[0].as_raw_fd(), full.as_ptr().cast(), full.len());
        }
    }
    let [own_end, other_end] = ends;
    OTHER_END.store(other_end.into_raw_fd(), SeqCst);
    let (handled, child) = (HANDLED.load(SeqCst), fork_signaller());
    // SAFETY: the descriptor is open, and the byte and the word outlive the calls.
    let result = unsafe {
        match call {
            "read" => libc::read(own_end.as_raw_fd(), byte.as_mut_ptr().cast(), 1) as c_long,
            "write" => libc::write(own_end.as_raw_fd(), byte.as_ptr().cast(), 1) as c_long,
            "futex" => libc::syscall(libc::SYS_futex, &HANDLED, libc::FUTEX_WAIT, handled, 0_usize),
            _ => libc::waitpid(child, ptr::null_mut(), 0).into(),
        }
    };
    let was_interrupted =
        result < 0 && io::Error::last_os_error().kind() == io::ErrorKind::Interrupted;
    // SAFETY: it is given nothing to write.
    unsafe { libc::waitpid(child, ptr::null_mut(), 0) };
    assert_eq!(HANDLED.load(SeqCst), handled + 1);
    Ok(if was_interrupted { "EINTR" } else { "restarted" })
}

fn two_signals_in_a_call(_: &[String]) -> Outcome {
    let try_each = || {
        ["read", "write", "futex", "waitpid"].into_iter().try_for_each(|call| {
            let [plain, restarting] = [0, libc::SA_RESTART].map(|flags| {
                set_handler(AFTER_OURS, release, flags);
                ending(call)
            });
            println!("{call}: {}, {}", plain?, restarting?);
            io::Result::Ok(())
        })
    };
    try_each()?;
    tickprof::init()?;
    Ok(try_each()?)
}
