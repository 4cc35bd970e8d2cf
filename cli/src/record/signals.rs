//! Signals that would end this process before the recording is saved.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use signal_hook::consts::{SIGINT, SIGTERM};

pub struct Signals {
    asked_to_stop: Arc<AtomicBool>,
}

impl Signals {
    pub fn catch() -> io::Result<Self> {
        let asked_to_stop = Arc::<AtomicBool>::default();
        for signal in [SIGINT, SIGTERM] {
            signal_hook::flag::register(signal, Arc::clone(&asked_to_stop))?;
        }
        Ok(Self { asked_to_stop })
    }

    /// Whether Ctrl-C was pressed, or a signal such as `SIGTERM` has come.
    pub fn asked_to_stop(&self) -> bool {
        self.asked_to_stop.load(Ordering::Relaxed)
    }
}
