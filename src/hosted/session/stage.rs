//! How far a session has got. It only ever goes forward.

use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::SeqCst;
use core::time::Duration;

use crate::hosted::os::PLATFORM;

#[derive(Clone, Copy, Debug)]
pub enum Stage {
    /// The profiler thread has its source, and has armed the threads.
    Running = 1,
    /// Somebody has asked for the end.
    Closing,
    /// The profiler thread has done its last work.
    Sampled,
    /// So has the collector.
    Written,
}

/// It starts before all stages. Everything here is safe in a signal handler.
#[derive(Default)]
pub struct Lifecycle(AtomicU32);

impl Lifecycle {
    pub fn has_reached(&self, stage: Stage) -> bool {
        self.0.load(SeqCst) >= stage as u32
    }

    pub fn advance(&self, stage: Stage) {
        self.0.fetch_max(stage as u32, SeqCst);
        PLATFORM.wake(&self.0);
    }

    /// False if it takes too long.
    pub fn wait_for(&self, stage: Stage, timeout: Duration) -> bool {
        PLATFORM.wait_until(&self.0, timeout, |reached| reached >= stage as u32)
    }
}
