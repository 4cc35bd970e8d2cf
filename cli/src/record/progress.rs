//! What the user sees of a recording while it runs.
//!
//! A status line would be mixed with the output of a command that shares the terminal. The count
//! then goes into the terminal's title, which moves no cursor and changes no text.

use std::io::{self, Write};
use std::path::Path;
use std::sync::{Once, OnceLock};
use std::time::Instant;

use indicatif::{ProgressBar, ProgressStyle};

use super::system::terminal;
use crate::model::units::counted;
use crate::render::FAINT;
use crate::render::output::line_for_stderr;
use crate::render::text::escape;

const SAVE_TITLE: &str = "\x1b[22;2t";
/// Empty first, for terminals that have saved none.
const RESTORE_TITLE: &str = "\x1b]2;\x07\x1b[23;2t";

/// Dropping it leaves no trace of it.
pub struct Progress {
    started: OnceLock<Instant>,
    /// Only where no command shares the terminal.
    line: Option<ProgressBar>,
    has_title: Once,
}

impl Progress {
    pub fn new(is_terminal_shared: bool) -> Self {
        let style = ProgressStyle::with_template("{wide_msg}").expect("it is valid");
        let line = (!is_terminal_shared).then(|| ProgressBar::no_length().with_style(style));
        Self { started: OnceLock::new(), line, has_title: Once::new() }
    }

    /// Says that sampling has begun, and of what.
    pub fn start(&self, subject: &str) {
        self.note(&format!("recording {subject}"));
        self.started.get_or_init(Instant::now);
    }

    /// A line on standard error, now.
    pub fn note(&self, text: &str) {
        match &self.line {
            Some(line) => line.suspend(|| say(text)),
            None => say(text),
        }
    }

    pub fn draw(&self, samples: u64) {
        let Some(started) = self.started.get() else { return };
        let samples = counted(samples, "sample");
        let status = format!("tickprof: {} s, {samples}", started.elapsed().as_secs());
        if let Some(line) = &self.line {
            line.set_message(format!("{status}; Ctrl-C ends the recording"));
        } else if terminal::takes_a_title() {
            self.has_title.call_once(|| _ = io::stderr().write_all(SAVE_TITLE.as_bytes()));
            let _ = io::stderr().write_all(format!("\x1b]2;{status}\x07").as_bytes());
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.line.iter().for_each(ProgressBar::finish_and_clear);
        if self.has_title.is_completed() {
            let _ = io::stderr().write_all(RESTORE_TITLE.as_bytes());
        }
    }
}

/// What to say of the files that were used, and that nobody had given.
pub fn found_note<'a>(paths: impl IntoIterator<Item = &'a Path>) -> Option<String> {
    let here = std::env::current_dir().unwrap_or_default();
    let short = |path: &Path| path.strip_prefix(&here).unwrap_or(path).display().to_string();
    let paths = Vec::from_iter(paths.into_iter().map(short));
    (!paths.is_empty()).then(|| format!("found by their code: {}", paths.join(", ")))
}

/// A line on standard error that is plainly not the command's. A closed one must not cost the run.
pub fn say(text: &str) {
    let lines: String = line_for_stderr(&format!("{FAINT}tickprof:{FAINT:#} {}", escape(text)));
    let _ = anstream::stderr().write_all(lines.replace('\n', terminal::line_end()).as_bytes());
}
