//! Putting off Ctrl-Z until a stop is over, since QEMU would wait for us until `fg`.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Once, RwLock, RwLockReadGuard};
use std::thread::{self, sleep};
use std::time::Duration;
use std::{io, mem, ptr};

use libc::{SIGCONT, SIGTSTP};
use signal_hook::iterator::Signals;

/// A stop that takes longer is that of a QEMU which has been suspended too.
const PATIENCE_MILLIS: usize = 500;

/// Each stop holds it for reading.
static STOPS: RwLock<()> = RwLock::new(());

/// The process is not suspended while this lives.
pub fn stop() -> Option<RwLockReadGuard<'static, ()>> {
    STOPS.read().ok()
}

pub fn put_off_during_stops() -> io::Result<()> {
    static STARTED: Once = Once::new();
    let mut result = Ok(());
    STARTED.call_once(|| result = start());
    result
}

fn start() -> io::Result<()> {
    let usual = swap_action(None);
    // Of a suspension and its end, the later one counts. `Signals` does not keep their order.
    let latest = Arc::new(AtomicUsize::new(0));
    for signal in [SIGTSTP, SIGCONT] {
        signal_hook::flag::register_usize(signal, Arc::clone(&latest), signal as usize)?;
    }
    let mut signals = Signals::new([SIGTSTP])?;
    let suspend_between_stops = move || {
        for _ in signals.forever() {
            let attempt =
                |_| STOPS.try_write().inspect_err(|_| sleep(Duration::from_millis(1))).ok();
            let _between_stops = (0..PATIENCE_MILLIS).find_map(attempt);
            if latest.swap(0, SeqCst) == SIGTSTP as usize {
                let ours = swap_action(Some(&usual));
                let _ = signal_hook::low_level::raise(SIGTSTP);
                swap_action(Some(&ours));
            }
        }
    };
    thread::Builder::new().name("suspension".into()).spawn(suspend_between_stops).map(drop)
}

/// Returns what `SIGTSTP` did until now.
fn swap_action(new: Option<&libc::sigaction>) -> libc::sigaction {
    // SAFETY: zero is a valid action, and a `new` one is one that this has returned.
    unsafe {
        let mut old = mem::zeroed();
        libc::sigaction(SIGTSTP, new.map_or(ptr::null(), ptr::from_ref), &mut old);
        old
    }
}
