//! The sampling signal: choosing it, sending it and handling it.

use core::ffi::{c_int, c_void};
use core::sync::atomic::Ordering::Relaxed;
use std::string::ToString;

use super::system::{current_cpu, errno, own_thread_name};
use super::{System, arch, cpu_clock, keeping_errno};
use crate::hosted::capture::Capture;
use crate::hosted::error::say;
use crate::hosted::session::{self, Session};
use crate::hosted::unix::signals;
use crate::hosted::{Clock, Error, lifecycle};
use crate::sample::Field;
use crate::{Sys, SysError};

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

/// The default is ignored by default: one that is still pending after `exec` does no harm.
pub(in crate::hosted) fn choose_signal(
    setting: &'static str,
    text: Option<&str>,
) -> Result<c_int, Error> {
    let Some(text) = text else { return Ok(libc::SIGURG) };
    let name = text.to_ascii_uppercase();
    let name = name.strip_prefix("SIG").unwrap_or(&name);
    let named = NAMED.iter().find(|(known, number)| *known == name || number.to_string() == name);
    let real_time = || {
        name.parse().ok().filter(|number| (libc::SIGRTMIN()..=libc::SIGRTMAX()).contains(number))
    };
    let expected = "one of URG, WINCH, PROF, VTALRM, USR1, USR2, IO and PWR, or the number of a real-time signal";
    named
        .map(|&(_, number)| number)
        .or_else(real_time)
        .ok_or_else(|| Error::setting(setting, text, expected))
}

/// The handler is never removed, since a signal can arrive after its timer has been deleted.
pub(super) fn install(signal: c_int) -> Result<(), Error> {
    signals::take_over(signal, on_signal, libc::SA_RESTART)?;
    arch::learn_from(&signals::current(signal));
    Ok(())
}

/// Notices that the program has taken the signal. Its handler must not get a thousand a second.
pub(in crate::hosted) fn check_health(session: &Session) {
    let signal = session.settings.signal;
    let action = signals::current(signal);
    if action.sa_sigaction == on_signal as *const () as usize || session.is_closing() {
        return;
    }
    if signals::has_handler(&action) || install(signal).is_err() {
        say(format_args!(
            "the program has installed its own handler for signal {signal}, so profiling has stopped; \
             choose another signal with TICKPROF_SIGNAL or Builder::signal"
        ));
        lifecycle::request_close(session);
    }
}

/// Tells our signals from the program's, and from those of another copy of this crate.
fn stamp() -> usize {
    (crate::random::fold(0x7469_636b, on_signal as *const () as usize) as usize | 1 << 31) << 32
}

/// The value that a signal carries: whose it is, for which session, and for which slot.
pub(super) fn token(session: &Session, index: usize) -> usize {
    stamp() | usize::from(session.serial) << 16 | index
}

/// `siginfo_t` as a queued signal has it.
#[repr(C)]
struct Queued {
    signal: c_int,
    error: c_int,
    code: c_int,
    padding: c_int,
    process: libc::pid_t,
    user: libc::uid_t,
    value: usize,
    rest: [u64; 12],
}

const _: () = assert!(size_of::<Queued>() == size_of::<libc::siginfo_t>());

pub(super) fn send(session: &Session, index: usize) -> Result<(), SysError> {
    let thread =
        session.slots.get(index).and_then(|slot| slot.thread()).ok_or(SysError::ThreadGone)?;
    let (signal, process) = (session.settings.signal, session.settings.core.process as libc::pid_t);
    let value = token(session, index);
    let info = Queued {
        signal,
        error: 0,
        code: libc::SI_QUEUE,
        padding: 0,
        process,
        user: 0,
        value,
        rest: [0; 12],
    };
    // SAFETY: `info` has the layout of a `siginfo_t`, and outlives the call.
    match unsafe { libc::syscall(libc::SYS_rt_tgsigqueueinfo, process, thread.0, signal, &info) } {
        0 => Ok(()),
        _ if errno() == libc::ESRCH => Err(SysError::ThreadGone),
        _ => Err(SysError::Other(errno())),
    }
}

unsafe extern "C" fn on_signal(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: these are null or the kernel's, and a timer's value is where a queued one's is.
    let arguments =
        unsafe { info.cast::<Queued>().as_ref().zip(context.cast::<libc::ucontext_t>().as_ref()) };
    let is_ours = |info: &Queued| {
        matches!(info.code, libc::SI_QUEUE | libc::SI_TIMER) && info.value >> 32 == stamp() >> 32
    };
    let Some((queued, interrupted)) = arguments.filter(|(info, _)| is_ours(info)) else {
        // SAFETY: these are the kernel's arguments.
        unsafe { signals::pass_on(signal, info, context) };
        return;
    };
    let index = queued.value & 0xffff;
    keeping_errno(|| {
        session::with(|session| {
            if queued.value == token(session, index) {
                answer(session, index, queued.code == libc::SI_TIMER, interrupted);
            }
        })
    });
}

/// Two signals that are pending at once become one, so either kind answers an open request.
fn answer(
    session: &Session,
    index: usize,
    by_timer: bool,
    context: &libc::ucontext_t,
) -> Option<()> {
    let slot = session.slots.get(index)?;
    let thread = slot.thread()?;
    let claim = slot.mailbox.claim();
    let (ticks, snapshot) =
        claim.as_ref().map_or((0, false), |claim| (claim.request.ticks, claim.request.snapshot));
    let mut capture = Capture::new(System.now(), thread, arch::registers(context));
    let cpu = current_cpu();
    let is_wanted = session.profiler().is_running() && session.profiler().wants_samples_of(thread);
    let (count, nanos) = match session.settings.clock {
        _ if ticks == 0 && !by_timer => (0, 0),
        Clock::Cpu => {
            let stop = cpu_clock::Stop {
                time: capture.time,
                cpu,
                by_timer,
                was_asleep: arch::was_asleep(context),
            };
            cpu_clock::charge(session, slot, thread, stop, is_wanted)
                .map_or((0, 0), |nanos| (1, nanos))
        }
        Clock::Wall => (if is_wanted { ticks } else { 0 }, slot.wall.take_owed()),
    };
    if count == 0 && !snapshot {
        return None;
    }
    capture.weigh(count, nanos);
    capture.snapshot = snapshot;
    capture.sample.set(Field::Cpu, cpu);
    // A thread that ends soon may never be asked its name again.
    if slot.os.samples.fetch_add(1, Relaxed).is_multiple_of(256) || snapshot {
        capture.name = Some(own_thread_name());
    }
    let registers = capture.registers;
    capture.post_for(session, slot, |room| slot.os.stack.copy(registers.sp, room));
    if session.settings.clock == Clock::Wall && count > 0 {
        slot.os.watch.seen_at(thread, registers);
    }
    Some(())
}
