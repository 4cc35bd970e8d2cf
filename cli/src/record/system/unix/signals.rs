//! Outliving the signals that are meant for the command, and seeing that it gets each of them once.
//!
//! The command stays in our process group, so the terminal and job control work as they do without
//! us. It therefore has every signal for the group already, and lacks those for this process alone.

use std::ffi::c_int;
use std::io::{self, Read, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::thread;

use libc::{SIGALRM, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithRawSiginfo;

use super::{native, process};

const REQUESTS_TO_STOP: [c_int; 4] = [SIGINT, SIGTERM, SIGHUP, SIGQUIT];
const OTHERS: [c_int; 3] = [SIGUSR1, SIGUSR2, SIGALRM];

#[derive(Default)]
struct State {
    asked_to_stop: Arc<AtomicBool>,
    /// The command's process id, or 0.
    command: AtomicU32,
    is_saving: AtomicBool,
}

#[derive(Clone)]
pub struct Signals(Arc<State>);

impl Signals {
    pub fn catch() -> io::Result<Self> {
        let state = Arc::<State>::default();
        // What `nohup` or a shell has us ignore, the command must inherit as ignored.
        let caught = || REQUESTS_TO_STOP.into_iter().chain(OTHERS).filter(|&it| !is_ignored(it));
        for signal in caught().filter(|signal| REQUESTS_TO_STOP.contains(signal)) {
            signal_hook::flag::register(signal, Arc::clone(&state.asked_to_stop))?;
        }
        let mut incoming = SignalsInfo::<WithRawSiginfo>::new(caught())?;
        let (shared, mut group_probe) = (Arc::clone(&state), GroupProbe::start());
        thread::Builder::new().name("signals".into()).spawn(move || {
            let mut has_been_put_off = false;
            for signal in &mut incoming {
                let (number, command) = (signal.si_signo, shared.command.load(SeqCst));
                if shared.is_saving.load(SeqCst) && REQUESTS_TO_STOP.contains(&number) {
                    if std::mem::replace(&mut has_been_put_off, true) {
                        let _ = signal_hook::low_level::emulate_default_handler(number);
                    }
                } else if command != 0 {
                    let is_typed =
                        [SIGINT, SIGQUIT].contains(&number) && native::is_from_kernel(&signal);
                    let is_for_group = group_probe.has_had(number) || is_typed;
                    let has_it = is_for_group && is_in_our_group(command);
                    if !has_it && shared.command.load(SeqCst) == command {
                        process::send(command, number);
                    }
                }
            }
        })?;
        Ok(Self(state))
    }

    /// A script's `&` has us ignore `SIGINT`, yet `kill -INT` is how it ends a machine's recording.
    /// QEMU catches that signal whatever it inherits.
    pub fn stop_on_any_interrupt(&self) -> io::Result<()> {
        signal_hook::flag::register(SIGINT, Arc::clone(&self.0.asked_to_stop)).map(drop)
    }

    /// Whether Ctrl-C was pressed, or a signal such as `SIGTERM` has come.
    pub fn asked_to_stop(&self) -> bool {
        self.0.asked_to_stop.load(SeqCst)
    }

    pub fn pass_on_to(&self, command: Option<u32>) {
        self.0.command.store(command.unwrap_or(0), SeqCst);
    }

    /// From now on, a request to stop is put off once, and the next ends this process.
    pub fn begin_saving(&self) {
        self.0.is_saving.store(true, SeqCst);
    }
}

fn is_ignored(signal: c_int) -> bool {
    // SAFETY: zero is a valid action, and it is valid to write.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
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
        // SAFETY: the hook makes one system call, which is allowed between `fork` and `exec`.
        unsafe {
            cat.pre_exec(|| {
                // It would dump core.
                libc::signal(SIGQUIT, libc::SIG_IGN);
                Ok(())
            })
        };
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
