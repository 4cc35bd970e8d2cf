//! What the user sees of a recording while it runs.
//!
//! A status line would be mixed with the output of a command that shares the terminal. The count
//! then goes into the terminal's title, which moves no cursor and changes no text.

use std::io::{self, Write};
use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

use super::system::terminal;
use crate::model::units::counted;
use crate::render::FAINT;
use crate::render::text::escape;

const REDRAW: Duration = Duration::from_secs(1);
const SAVE_TITLE: &str = "\x1b[22;2t";
/// Empty first, for terminals that have saved none.
const RESTORE_TITLE: &str = "\x1b]2;\x07\x1b[23;2t";

pub struct Progress {
    samples: AtomicU64,
    started: OnceLock<Instant>,
    /// Only where no command shares the terminal.
    line: Option<ProgressBar>,
}

impl Progress {
    /// Shows the progress that `work` reports, and leaves no trace of it.
    pub fn during<T>(is_terminal_shared: bool, work: impl FnOnce(&Self) -> T) -> T {
        let style = ProgressStyle::with_template("{wide_msg}").expect("it is valid");
        let line = (!is_terminal_shared).then(|| ProgressBar::no_length().with_style(style));
        let progress = &Self { samples: AtomicU64::new(0), started: OnceLock::new(), line };
        thread::scope(|scope| {
            let (_working, done) = mpsc::channel::<()>();
            scope.spawn(move || {
                progress.draw_while(|| done.recv_timeout(REDRAW) == Err(RecvTimeoutError::Timeout))
            });
            work(progress)
        })
    }

    /// Says that sampling has begun, and of what.
    pub fn start(&self, subject: &str) {
        self.note(&format!("recording {subject}"));
        self.started.get_or_init(Instant::now);
    }

    /// Cheap enough to call for each sample.
    pub fn add_samples(&self, count: u64) {
        self.samples.fetch_add(count, Relaxed);
    }

    pub fn forget_samples(&self) {
        self.samples.store(0, Relaxed);
    }

    /// A line on standard error, now.
    pub fn note(&self, text: &str) {
        match &self.line {
            Some(line) => line.suspend(|| say(text)),
            None => say(text),
        }
    }

    fn draw_while(&self, goes_on: impl Fn() -> bool) {
        let mut has_title = false;
        while goes_on() {
            let Some(started) = self.started.get() else { continue };
            let samples = counted(self.samples.load(Relaxed), "sample");
            let status = format!("tickprof: {} s, {samples}", started.elapsed().as_secs());
            if let Some(line) = &self.line {
                line.set_message(format!("{status}; Ctrl-C ends the recording"));
            } else if terminal::takes_a_title() {
                let save = if std::mem::replace(&mut has_title, true) { "" } else { SAVE_TITLE };
                let _ = io::stderr().write_all(format!("{save}\x1b]2;{status}\x07").as_bytes());
            }
        }
        self.line.iter().for_each(ProgressBar::finish_and_clear);
        if has_title {
            let _ = io::stderr().write_all(RESTORE_TITLE.as_bytes());
        }
    }
}

/// A line on standard error that is plainly not the command's. A closed one must not cost the run.
pub fn say(text: &str) {
    let line = format!("{FAINT}tickprof:{FAINT:#} {}{}", escape(text), terminal::line_end());
    let _ = anstream::stderr().write_all(line.as_bytes());
}
