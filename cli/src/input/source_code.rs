//! Finding the source files that debug information names.

use std::fs;
use std::path::{Path, PathBuf};

const LARGEST_SOURCE: u64 = 64 << 20;

/// Tries each of `folders` with ever shorter ends of `path`, and then `path` itself.
pub fn read(path: &str, folders: &[PathBuf]) -> Option<String> {
    let parts: Vec<&str> = path.split(['/', '\\']).filter(|part| !part.is_empty()).collect();
    let ends = (0..parts.len()).map(|skipped| PathBuf::from_iter(&parts[skipped..]));
    let moved = ends.flat_map(|end| folders.iter().map(move |folder| folder.join(&end)));
    moved.chain([Path::new(path).to_owned()]).find_map(|candidate| {
        let metadata = fs::metadata(&candidate).ok()?;
        let readable = metadata.is_file() && metadata.len() <= LARGEST_SOURCE;
        let bytes = readable.then(|| fs::read(&candidate).ok())??;
        Some(String::from_utf8_lossy(&bytes).into_owned())
    })
}
