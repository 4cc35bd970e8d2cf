//! Finding the source files that debug information names, as they were when they were built.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use crate::model::recording::Version;
use crate::model::source_versions::SourceVersions;

const LARGEST_SOURCE: u64 = 64 << 20;

pub enum Found {
    Text(Vec<u8>),
    Missing,
    /// Its lines may no longer be those that the samples are of.
    Edited,
}

/// What the file at `path` must be, of whose code `binary` was built.
pub fn expected(versions: &SourceVersions, path: &str, binary: &str) -> Version {
    versions.recorded.get(path).copied().unwrap_or_else(|| {
        let built = versions.binaries.get(binary).copied().or_else(|| modified(binary.as_ref()));
        // A recording's names are older than it, whatever has been built since.
        let inputs = versions.inputs.iter().filter(|(_, is_named)| **is_named || built.is_none());
        let written = inputs.filter_map(|(input, _)| modified(input.as_ref()));
        Version::BuiltAt(
            written.chain(built).chain(versions.began.and_then(nanos)).min().unwrap_or(u64::MAX),
        )
    })
}

/// What a recording keeps of the file at `path`, so that an edit shows and a copy does not.
pub fn to_record(versions: &SourceVersions, path: &str, binary: &str) -> Option<Version> {
    let version = expected(versions, path, binary);
    match read(path, &[], version) {
        Found::Text(text) => Some(Version::Checksum(checksum(&text))),
        Found::Edited => Some(version),
        Found::Missing => versions.recorded.get(path).copied(),
    }
}

/// Tries each of `folders` with ever shorter ends of `path`, and then `path` itself.
pub fn read(path: &str, folders: &[PathBuf], version: Version) -> Found {
    let parts: Vec<&str> = path.split(['/', '\\']).filter(|part| !part.is_empty()).collect();
    let ends = (0..parts.len()).map(|skipped| PathBuf::from_iter(&parts[skipped..]));
    let moved = ends.flat_map(|end| folders.iter().map(move |folder| (folder.join(&end), true)));
    let mut found = Found::Missing;
    for (file, has_moved) in moved.chain([(path.into(), false)]) {
        let is_source = |of: fs::Metadata| of.is_file() && (1..=LARGEST_SOURCE).contains(&of.len());
        let text = fs::metadata(&file).is_ok_and(is_source).then(|| fs::read(&file).ok());
        let Some(text) = text.flatten() else { continue };
        let is_same = match version {
            Version::Checksum(sum) => checksum(&text) == sum,
            // A copy's time says nothing.
            Version::BuiltAt(time) => has_moved || modified(&file) <= Some(time),
        };
        if is_same {
            return Found::Text(text);
        }
        found = Found::Edited;
    }
    found
}

/// Never 0, since the text is not empty.
fn checksum(text: &[u8]) -> u64 {
    (text.len() as u64) << 32 | u64::from(crc32fast::hash(text))
}

fn modified(path: &Path) -> Option<u64> {
    nanos(path.metadata().ok()?.modified().ok()?)
}

fn nanos(time: SystemTime) -> Option<u64> {
    Some(time.duration_since(UNIX_EPOCH).ok()?.as_nanos() as u64)
}
