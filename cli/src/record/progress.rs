//! What the user sees of a recording while it runs.

use std::io::Write;
use std::sync::atomic::{AtomicU64, Ordering};

#[derive(Default)]
pub struct Progress {
    samples: AtomicU64,
}

impl Progress {
    /// Says that sampling has begun, and of what.
    pub fn start(&self, subject: &str) {
        self.note(&format!("recording {subject}"));
    }

    /// Cheap enough to call for each sample.
    pub fn add_samples(&self, count: u64) {
        self.samples.fetch_add(count, Ordering::Relaxed);
    }

    /// A line on standard error, now.
    pub fn note(&self, text: &str) {
        let _ = writeln!(anstream::stderr(), "tickprof: {text}");
    }
}
