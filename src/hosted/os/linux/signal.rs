//! The sampling signal: choosing it, keeping it, and telling ours from the program's.

use core::ffi::c_int;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;
use std::io;
use std::string::ToString;

use super::go;
use super::memory::current_thread;
use crate::hosted::error::Error;
use crate::hosted::internals::fold;
use crate::hosted::os::unix::signals::{self, Delivery};
use crate::{SysError, ThreadId};

/// The signals that are neither the kernel's means of control nor the C library's.
const NAMED: [(&str, c_int); 8] = [
    ("URG", libc::SIGURG),
    ("WINCH", libc::SIGWINCH),
    ("PROF", libc::SIGPROF),
    ("VTALRM", libc::SIGVTALRM),
    ("USR1", libc::SIGUSR1),
    ("USR2", libc::SIGUSR2),
    ("IO", libc::SIGIO),
    ("PWR", libc::SIGPWR),
];

/// Nobody has a use for this signal, so a mask that has it was made to block everything.
pub const BLANKET: c_int = libc::SIGSTKFLT;

static HAS_MOVED: AtomicBool = AtomicBool::new(false);
/// Whether the program has a handler of its own for the sampling signal, or it is not ignored by default.
static IS_SHARED: AtomicBool = AtomicBool::new(false);
/// Whether the sampling signal has been left out of a mask that was to block everything.
static WAS_LEFT_OUT: AtomicBool = AtomicBool::new(false);

/// Moves from `SIGURG`, unless that was chosen. PostgreSQL blocks it for good, and reads it from a
/// descriptor. Returns whether this is news.
pub fn leave_signal() -> bool {
    !HAS_MOVED.swap(true, Relaxed)
}

/// Whether the sampling signal can be left out of a mask that is to block everything. `may_begin` is
/// false to ask only whether that may have been done.
pub fn may_stay_unblocked(signal: c_int, may_begin: bool) -> bool {
    // The profiler thread learns of a new handler only some time later.
    let may: bool = !IS_SHARED.load(Relaxed)
        && if may_begin { !is_programs(signal) } else { WAS_LEFT_OUT.load(Relaxed) };
    WAS_LEFT_OUT.fetch_or(may, Relaxed);
    may
}

fn is_programs(signal: c_int) -> bool {
    let action: libc::sigaction = signals::current(signal);
    signals::has_handler(&action) && !signals::is_ours(&action)
}

/// A signal of the program's has reached a thread that believes it blocked. So it is blocked from
/// now on, and sent again, for the `sigwait` or `signalfd` that it was meant for.
pub fn put_back(delivery: &Delivery) {
    // SAFETY: both are null or the kernel's, and nothing else refers to them now.
    unsafe {
        let (context, info) = (delivery.context().cast::<libc::ucontext_t>(), delivery.info());
        let Some(mask) = context.as_mut().map(|context| &mut context.uc_sigmask) else { return };
        let (signal, process) = (delivery.signal, libc::getpid());
        // If it is blocked already, a call such as `ppoll` has let it in, and would again and again.
        if !WAS_LEFT_OUT.load(Relaxed)
            || libc::sigismember(mask, BLANKET) != 1
            || libc::sigismember(mask, signal) == 1
        {
            return;
        }
        libc::sigaddset(mask, signal);
        if (*info).si_code == libc::SI_TKILL {
            libc::syscall(libc::SYS_rt_tgsigqueueinfo, process, current_thread().0, signal, info);
        } else if libc::syscall(libc::SYS_rt_sigqueueinfo, process, signal, info) != 0 {
            // Only the first thread may say that it is from another process.
            libc::kill(process, signal);
        }
    }
}

pub fn parse(setting: &'static str, text: &str) -> Result<c_int, Error> {
    let name = text.to_ascii_uppercase();
    let name = name.strip_prefix("SIG").unwrap_or(&name);
    let named = NAMED.iter().find(|(known, number)| *known == name || number.to_string() == name);
    let real_time = || name.parse().ok().filter(|&number| is_real_time(number));
    let expected = "one of URG, WINCH, PROF, VTALRM, USR1, USR2, IO and PWR, or the number of a real-time signal";
    let signal = named.map(|&(_, number)| number).or_else(real_time);
    signal.ok_or_else(|| Error::setting(setting, text, expected))
}

pub fn is_real_time(signal: c_int) -> bool {
    (libc::SIGRTMIN()..=libc::SIGRTMAX()).contains(&signal)
}

pub fn default() -> c_int {
    if HAS_MOVED.load(Relaxed) { libc::SIGWINCH } else { libc::SIGURG }
}

/// Installs `handler`, unless it is there, and returns the signal: the one `chosen`, or one that is
/// ignored by default, so that it does no harm if it is still pending after `exec`.
///
/// Two alike that are pending for one thread become one, so ours leaves `SIGURG` to a program that
/// handles it. Go preempts its threads with it from the start, and hangs if one is lost.
pub fn take(
    chosen: Option<c_int>,
    always_restart: bool,
    handler: fn(&Delivery),
) -> Result<c_int, Error> {
    // It is shared if the program's handler came between the last look and ours being installed.
    if chosen.is_none() && (go::is_loaded() || IS_SHARED.load(Relaxed) || is_programs(libc::SIGURG))
    {
        leave_signal();
    }
    let signal = chosen.unwrap_or_else(default);
    // A signal stack may be too small for any signal, so it is used only where the program's own
    // action asks for it, or the one that we left. Go's stacks have no room for a handler.
    let flags = |previous: &libc::sigaction| {
        if !signals::is_ours(previous) {
            IS_SHARED.store(signals::has_handler(previous) || chosen.is_some(), Relaxed);
        }
        let interrupts = signals::interrupts_calls(previous);
        let restart = if interrupts && !always_restart { 0 } else { libc::SA_RESTART };
        let asked: c_int = previous.sa_flags | signals::current(libc::SIGURG).sa_flags;
        restart | if go::is_loaded() { libc::SA_ONSTACK } else { asked & libc::SA_ONSTACK }
    };
    signals::take_over(signal, handler, flags)?;
    Ok(signal)
}

/// `siginfo_t` as a queued signal, a timer's and a descriptor's have it.
#[repr(C)]
#[derive(Default)]
struct Info {
    signal: c_int,
    error: c_int,
    code: c_int,
    padding: c_int,
    process: libc::pid_t,
    user: libc::uid_t,
    /// A descriptor's number is in its lower half.
    value: usize,
    rest: [u64; 12],
}

const _: () = assert!(size_of::<Info>() == size_of::<libc::siginfo_t>());

/// Where a signal came from.
#[derive(Clone, Copy)]
pub enum Origin {
    Timer {
        slot: usize,
    },
    ProfilerThread {
        slot: usize,
    },
    /// A perf event, or a descriptor of the program's.
    Descriptor {
        number: usize,
    },
    Program,
}

/// Tells our signals from the program's, and from those of another copy of this crate.
fn stamp() -> usize {
    static OF_THIS_COPY: u8 = 0;
    (fold(0x7469_636b, (&raw const OF_THIS_COPY).addr()) as usize | 1 << 31) << 32
}

/// The value that a timer's or the profiler thread's signal carries.
pub fn token(slot: usize) -> usize {
    stamp() | slot
}

#[inline]
pub fn origin(delivery: &Delivery) -> Origin {
    const POLL_IN: c_int = 1;
    // SAFETY: it is null or the kernel's.
    let Some(info) = (unsafe { delivery.info().cast::<Info>().as_ref() }) else {
        return Origin::Program;
    };
    let (is_stamped, low) = (info.value >> 32 == stamp() >> 32, info.value as u32 as usize);
    match info.code {
        libc::SI_TIMER if is_stamped => Origin::Timer { slot: low },
        libc::SI_QUEUE if is_stamped => Origin::ProfilerThread { slot: low },
        POLL_IN => Origin::Descriptor { number: low },
        _ => Origin::Program,
    }
}

/// Signals one thread, never the process.
pub fn send(thread: ThreadId, signal: c_int, slot: usize) -> Result<(), SysError> {
    let process = std::process::id() as libc::pid_t;
    let info =
        Info { signal, code: libc::SI_QUEUE, process, value: token(slot), ..Info::default() };
    // SAFETY: `info` has the layout of a `siginfo_t`, and outlives the call.
    if unsafe { libc::syscall(libc::SYS_rt_tgsigqueueinfo, process, thread.0, signal, &info) } == 0
    {
        return Ok(());
    }
    match io::Error::last_os_error().raw_os_error().unwrap_or(0) {
        libc::ESRCH => Err(SysError::ThreadGone),
        other => Err(SysError::Other(other)),
    }
}
