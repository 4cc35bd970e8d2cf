//! Asking `tickprof record` to keep the files that this process runs, which a rebuild may replace.
//!
//! A request is `KEY PID PATH` and a zero byte, added to the file `wanted`. The command answers with
//! a file called `KEY`. So each build is asked for by the first process that runs it, and no other.

use core::hash::{BuildHasher as _, BuildHasherDefault};
use core::time::Duration;
use std::hash::DefaultHasher;
use std::io::Write as _;
use std::path::PathBuf;
use std::vec::Vec;
use std::{format, fs, process, thread};

use super::recording::Recording;
use crate::hosted::modules::Library;
use crate::hosted::platform::has_spare_memory;

/// How many milliseconds an ending process waits for a command that does not answer.
const PATIENCE: usize = 2000;

pub(super) struct KeepRequests {
    recording: Option<&'static Recording>,
    /// Where the answers will be.
    unanswered: Vec<PathBuf>,
}

impl KeepRequests {
    pub(super) fn new(recording: Option<&'static Recording>) -> Self {
        Self { recording, unanswered: Vec::new() }
    }

    pub(super) fn ask(&mut self, library: &Library) {
        let Some(recording) = self.recording.filter(|_| has_spare_memory()) else { return };
        let build = (&library.path, &library.build_id, library.stamp);
        let key = format!("{:x}", BuildHasherDefault::<DefaultHasher>::default().hash_one(build));
        let answer = recording.binaries.join(&key);
        if answer.exists() {
            return;
        }
        let request =
            [format!("{key} {} ", process::id()).as_bytes(), &library.path, &[0]].concat();
        let wanted = fs::File::options().append(true).open(recording.binaries.join("wanted"));
        if wanted.and_then(|mut wanted| wanted.write_all(&request)).is_ok() {
            self.unanswered.push(answer);
        }
    }

    /// Once a brief process has ended, its parent may at once overwrite its file.
    pub(super) fn wait(&mut self) {
        let mut pauses = 0..PATIENCE;
        for answer in self.unanswered.drain(..) {
            while has_spare_memory()
                && !answer.exists()
                && self.recording.is_some_and(Recording::is_open)
                && pauses.next().is_some()
            {
                thread::sleep(Duration::from_millis(1));
            }
        }
    }
}
