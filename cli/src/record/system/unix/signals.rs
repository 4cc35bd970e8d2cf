//! Outliving the signals that are meant for the command, and seeing that it gets each of them once.
//!
//! The command stays in our process group, so the terminal and job control work as they do without
//! us. It therefore has every signal for the group already, and lacks those for this process alone.
//!
//! What `nohup` or a script's `&` has us ignore, the command inherits as ignored. It is still passed
//! on, since the command may have installed a handler.

use std::ffi::c_int;
use std::io::{self, Read, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::thread;

use libc::{SIGALRM, SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithRawSiginfo;

use super::{native, process};

const REQUESTS_TO_STOP: [c_int; 4] = [SIGINT, SIGTERM, SIGHUP, SIGQUIT];
const OTHERS: [c_int; 3] = [SIGUSR1, SIGUSR2, SIGALRM];

#[derive(Default)]
struct State {
    /// The signals that this process was started with ignored.
    ignored: Vec<c_int>,
    asked_to_stop: Arc<AtomicBool>,
    /// A `SIGINT` was sent to us alone, and the command could not hear it.
    must_end_command: AtomicBool,
    /// The command's process id, or 0.
    command: AtomicU32,
    is_saving: AtomicBool,
    continuations: AtomicU32,
}

impl State {
    /// `kill -INT` is how a script ends a recording that it has started with `&`.
    fn is_request_to_stop(&self, signal: c_int) -> bool {
        signal == SIGINT || (REQUESTS_TO_STOP.contains(&signal) && !self.ignored.contains(&signal))
    }

    fn pass_on(&self, signal: &libc::siginfo_t, group_probe: &mut GroupProbe) {
        let (number, command) = (signal.si_signo, self.command.load(SeqCst));
        let is_typed = [SIGINT, SIGQUIT].contains(&number) && native::is_from_kernel(signal);
        let is_for_group = group_probe.has_had(number) || is_typed;
        if command == 0 || (is_for_group && is_in_our_group(command)) {
            return;
        }
        let is_in_vain = self.ignored.contains(&number) && native::ignores(command, number);
        if self.command.load(SeqCst) == command {
            process::send(command, number);
        }
        self.must_end_command.fetch_or(is_in_vain && number == SIGINT && !is_for_group, SeqCst);
    }
}

#[derive(Clone)]
pub struct Signals(Arc<State>);

impl Signals {
    pub fn catch() -> io::Result<Self> {
        let caught = || REQUESTS_TO_STOP.into_iter().chain(OTHERS);
        let ignored = caught().filter(|&signal| action_of(signal) == libc::SIG_IGN).collect();
        let state = Arc::new(State { ignored, ..State::default() });
        for signal in caught().filter(|&signal| state.is_request_to_stop(signal)) {
            signal_hook::flag::register(signal, Arc::clone(&state.asked_to_stop))?;
        }
        let counter = Arc::clone(&state);
        let count = move || _ = counter.continuations.fetch_add(1, SeqCst);
        // SAFETY: the action only adds to an atomic, which a signal handler may do.
        unsafe { signal_hook::low_level::register(SIGCONT, count) }?;
        let mut incoming = SignalsInfo::<WithRawSiginfo>::new(caught())?;
        let (shared, mut group_probe) = (Arc::clone(&state), GroupProbe::start());
        thread::Builder::new().name("signals".into()).spawn(move || {
            let mut has_been_put_off = false;
            for signal in &mut incoming {
                if !shared.is_saving.load(SeqCst) {
                    shared.pass_on(&signal, &mut group_probe);
                } else if shared.is_request_to_stop(signal.si_signo)
                    && std::mem::replace(&mut has_been_put_off, true)
                {
                    let _ = signal_hook::low_level::emulate_default_handler(signal.si_signo);
                }
            }
        })?;
        Ok(Self(state))
    }

    /// Has `command` start with those signals ignored that this process started with.
    pub fn bequeath(&self, command: &mut Command) {
        ignore_in(command, self.0.ignored.clone());
    }

    /// Whether the recording is to end, although the command will not do so by itself.
    pub fn must_end_command(&self) -> bool {
        self.0.must_end_command.load(SeqCst)
    }

    /// Whether Ctrl-C was pressed, or a signal such as `SIGTERM` has come.
    pub fn asked_to_stop(&self) -> bool {
        self.0.asked_to_stop.load(SeqCst)
    }

    /// How often this process has been continued, as by `fg`.
    pub fn continuations(&self) -> u32 {
        self.0.continuations.load(SeqCst)
    }

    pub fn pass_on_to(&self, command: Option<u32>) {
        self.0.command.store(command.unwrap_or(0), SeqCst);
    }

    /// From now on, a request to stop is put off once, and the next ends this process.
    pub fn begin_saving(&self) {
        self.0.is_saving.store(true, SeqCst);
    }
}

pub fn action_of(signal: c_int) -> libc::sighandler_t {
    // SAFETY: zero is a valid action, and it is valid to write.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action);
        action.sa_sigaction
    }
}

fn ignore_in(command: &mut Command, signals: Vec<c_int>) {
    // SAFETY: the hook only makes system calls, which is allowed between `fork` and `exec`.
    unsafe {
        command.pre_exec(move || {
            signals.iter().for_each(|&signal| _ = libc::signal(signal, libc::SIG_IGN));
            Ok(())
        })
    };
}

fn is_in_our_group(process: u32) -> bool {
    // SAFETY: both take and give plain numbers.
    unsafe { libc::getpgid(process.cast_signed()) == libc::getpgrp() }
}

/// A signal does not say whether `kill` was given a process or its group. This idle process in
/// our group tells, by dying of it. It ends with us, when its input closes. A second
/// signal that comes before it has been replaced is taken to be for this process alone.
struct GroupProbe(Option<Child>);

impl GroupProbe {
    fn start() -> Self {
        let mut cat = Command::new("cat");
        cat.env_clear().stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        // It would dump core.
        ignore_in(&mut cat, vec![SIGQUIT]);
        Self(cat.spawn().ok())
    }

    /// A `cat` that has been sent the signal can no longer echo. It is then replaced.
    fn has_had(&mut self, signal: c_int) -> bool {
        let Some(cat) = &mut self.0 else { return false };
        let pipes = cat.stdin.as_mut().zip(cat.stdout.as_mut());
        if pipes.is_some_and(|(to, from)| to.write_all(b"?").and(from.read_exact(&mut [0])).is_ok())
        {
            return false;
        }
        let end = cat.wait();
        *self = Self::start();
        end.is_ok_and(|end| end.signal() == Some(signal))
    }
}
