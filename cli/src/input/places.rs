//! The names of recordings, and of the files that `record` puts beside them.

use std::borrow::Cow;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// Where `record` writes, and what the other commands read, unless told.
pub const DEFAULT_FILE: &str = "profile.tickprof";
/// Where `record` keeps the recording that it replaces.
pub const PREVIOUS_FILE: &str = "profile.old.tickprof";
/// In the name of a recording that is still growing, or whose `record` was killed.
pub const PARTIAL: &str = "partial";

const EXTENSION: &str = "tickprof";
/// As on Linux.
const MOST_LINKS: usize = 40;

/// Where `path` leads through symbolic links, whether or not a file is there yet.
pub fn resolve(path: &Path) -> PathBuf {
    let follow = |link: &PathBuf| Some(link.with_file_name(fs::read_link(link).ok()?));
    std::iter::successors(Some(path.to_owned()), follow).take(MOST_LINKS).last().unwrap_or_default()
}

pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."))
}

/// `profile.word.tickprof`, `profile.word-2.tickprof` and so on, beside `profile.tickprof`.
pub fn beside(path: &Path, word: &str) -> impl Iterator<Item = PathBuf> {
    let (path, stem) = (path.to_owned(), format!("{}.{word}", stem(path)));
    (1..1000).map(move |number| match number {
        1 => path.with_file_name(format!("{stem}.{EXTENSION}")),
        _ => path.with_file_name(format!("{stem}-{number}.{EXTENSION}")),
    })
}

fn stem(path: &Path) -> Cow<'_, str> {
    let is_ours = path.extension().is_some_and(|extension| extension == EXTENSION);
    if is_ours { path.file_stem() } else { path.file_name() }.unwrap_or_default().to_string_lossy()
}

/// The latest partial recording that was meant for `path`, if it is later than what is there.
pub fn later_partial(path: &Path) -> Option<PathBuf> {
    let path = resolve(path);
    let written = |path: &Path| -> Option<SystemTime> { path.metadata().ok()?.modified().ok() };
    let start = format!("{}.{PARTIAL}", stem(&path));
    let entries = fs::read_dir(folder_of(&path)).ok()?.flatten();
    let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
    let partials = names.filter(|name| name.starts_with(&start)).map(|it| path.with_file_name(it));
    let partials = partials.filter(|found| beside(&path, PARTIAL).any(|name| name == *found));
    partials.max_by_key(|partial| written(partial)).filter(|it| written(it) > written(&path))
}
