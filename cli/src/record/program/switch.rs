//! The file `on`. Each process writes its dump beside it, for as long as it is there.

use std::fs::File;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use tempfile::TempPath;

#[cfg(target_os = "linux")]
use super::lender::Lender;
use crate::record::dumps::Dumps;
use crate::record::partial::Partial;
use crate::record::system::{files, process};

const ON: &str = "on";
/// Has the processes mark their dumps as of a set length.
const LIMIT: &str = "limit";
/// How long processes have to end their dumps. One that is stopped or paused never does.
const PATIENCE: Duration = Duration::from_secs(1);

/// Dropping it ends the dumps too, and waits for none.
pub struct Switch {
    #[cfg(target_os = "linux")]
    _lender: Option<Lender>,
    _file: File,
    _path: TempPath,
}

impl Switch {
    pub fn turn_on(dumps: &Dumps) -> Result<Self> {
        let path = dumps.folder().join(ON);
        let _file = files::create_transient(&path)
            .context("cannot write to the temporary folder; check TMPDIR")?;
        Ok(Self {
            #[cfg(target_os = "linux")]
            _lender: None,
            _file,
            _path: TempPath::try_from_path(path)?,
        })
    }

    /// Where no socket can be made, the time of sandboxed processes is reported as missing.
    #[cfg(target_os = "linux")]
    pub fn lend_beside(&mut self, library: &std::path::Path, command: &mut std::process::Command) {
        self._lender = Lender::start(command, library, &self._path.with_file_name("")).ok();
    }

    /// Has the processes that still run end their dumps, and returns how many they are.
    pub fn turn_off(self, dumps: &mut Dumps, partial: &mut Partial, is_time_up: bool) -> usize {
        dumps.read_on(partial);
        let mut running: Vec<u32> = dumps.unfinished().collect();
        if is_time_up {
            let _ = File::create(dumps.folder().join(LIMIT));
        }
        drop(self);
        let closed = Instant::now();
        while dumps.unfinished().next().is_some() && closed.elapsed() < PATIENCE {
            thread::sleep(Duration::from_millis(20));
            dumps.read_on(partial);
        }
        running.retain(|&process| process::is_alive(process));
        running.len()
    }
}
