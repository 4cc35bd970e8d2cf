//! What a session needs of a system, beyond the platform's calls.

use std::boxed::Box;
use std::sync::Arc;

use crate::hosted::capture::Recorder;
use crate::hosted::error::Error;
use crate::hosted::internals::SystemKind;
use crate::hosted::modules::LibraryFinder;
use crate::hosted::platform::{Platform, SampleSource, Source};

#[derive(Clone, Copy, Debug)]
#[cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "suspension has no settings"))]
pub struct SourceSettings {
    pub source: Source,
    /// The signal that the user chose.
    pub signal: Option<i32>,
}

pub trait System: Platform {
    const KIND: SystemKind;

    type Source: SampleSource;

    /// Called on the profiler thread, which the source then lives on.
    fn open_source(
        recorder: Arc<Recorder>,
        settings: SourceSettings,
    ) -> Result<Self::Source, Error>;

    fn library_finder() -> Box<dyn LibraryFinder>;

    /// Completes the dump of a profiler that preloading started, which may be another copy's.
    fn end_preloaded_profiler() {}

    /// Where none is used, a program can name one for Linux and still run.
    fn parse_signal(_setting: &'static str, _text: &str) -> Result<i32, Error> {
        Ok(0)
    }

    /// The signal that samples come by now, if they do.
    #[cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "only Linux preloads threads"))]
    fn sampling_signal() -> Option<i32> {
        None
    }
}
