//! What tells whether a source file is still the one that a profile's lines are of.

use std::rc::Rc;
use std::time::SystemTime;

use super::dumps::Dumps;
use super::recording::Version;
use crate::Map;

#[derive(Default)]
pub struct SourceVersions {
    /// By the path of the source file.
    pub recorded: Map<Rc<str>, Version>,
    /// When each binary was built, where a dump says so.
    pub binaries: Map<Rc<str>, u64>,
    /// The files that were read, each with whether its names come from a recording.
    pub inputs: Map<String, bool>,
    /// When the run began that has just been recorded. A binary may have been built again since.
    pub began: Option<SystemTime>,
}

impl SourceVersions {
    pub fn of(dumps: &Dumps) -> Self {
        let mut all = Self { began: dumps.began, ..Self::default() };
        for found in dumps.found.iter().filter(|found| found.usage.is_used()) {
            let built = found.dump.modules.iter().filter(|module| module.modified != 0);
            all.binaries.extend(built.map(|module| (module.path.clone(), module.modified)));
            let is_new =
                all.inputs.insert(found.file.clone(), found.dump.recorded.is_some()).is_none();
            let Some(recorded) = found.dump.recorded.as_ref().filter(|_| is_new) else { continue };
            for (path, version) in recorded.recording.source_versions() {
                let known = all.recorded.entry(path).or_insert(version);
                // No file fits the lines of two versions.
                if *known != version {
                    *known = Version::Checksum(u64::MAX);
                }
            }
        }
        all
    }
}
