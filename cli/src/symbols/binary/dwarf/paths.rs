//! The paths of source files, and a short name for each that a rebuild elsewhere leaves alone.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;

use foldhash::{HashMap, HashSet};

use crate::symbols::binary::file::Reader;

type UnitRef<'a> = gimli::UnitRef<'a, Reader>;

/// The build's directory, the file's directory and its name. Each may lead on from the one before.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Listed([&'static [u8]; 3]);

impl Listed {
    pub fn path(self) -> String {
        let mut path = String::new();
        for part in self.0.map(String::from_utf8_lossy).iter().filter(|part| !part.is_empty()) {
            let is_windows = |path: &str| path.starts_with('\\') || path.get(1..3) == Some(":\\");
            if part.starts_with('/') || part.get(1..3) == Some(":/") || is_windows(part) {
                path.clear();
            }
            let separator = if is_windows(&path) { '\\' } else { '/' };
            if !path.is_empty() && !path.ends_with(separator) {
                path.push(separator);
            }
            path += part;
        }
        path
    }
}

/// A unit's files, in the order of their numbers.
pub fn listed(unit: UnitRef<'_>) -> impl Iterator<Item = Option<Listed>> {
    let header = unit.unit.line_program.as_ref().map(|program| program.header());
    // Before DWARF 5, the list leaves out file 0.
    let numbers = 0..=header.map_or(0, |header| header.file_names().len() as u64);
    numbers.map(move |number| {
        let text = |value| Some(unit.attr_string(value).ok()?.slice());
        let file = header?.file(number)?;
        // Directory 0 is the build's.
        let directory = file.directory(header?).filter(|_| file.directory_index() != 0);
        Some(Listed([
            unit.comp_dir.map(|found| found.slice()).unwrap_or_default(),
            directory.and_then(text).unwrap_or_default(),
            text(file.path_name())?,
        ]))
    })
}

pub struct ShortPaths {
    build_directories: BTreeSet<String>,
    by_file_name: HashMap<&'static [u8], HashSet<Listed>>,
    known: RefCell<HashMap<Rc<str>, Rc<str>>>,
}

impl ShortPaths {
    pub fn new(files: impl Iterator<Item = Listed>) -> Self {
        let mut by_file_name: HashMap<_, HashSet<_>> = HashMap::default();
        let mut directories = HashSet::default();
        for file @ Listed([directory, _, name]) in files {
            let name = name.rsplit(|byte| b"/\\".contains(byte)).next().unwrap_or(name);
            by_file_name.entry(name).or_default().insert(file);
            directories.insert(directory);
        }
        let build_directories =
            directories.into_iter().map(|found| String::from_utf8_lossy(found).into()).collect();
        Self { build_directories, by_file_name, known: RefCell::default() }
    }

    /// The same for every spelling of `path`, and different for every other file of the binary.
    pub fn of(&self, path: &Rc<str>) -> Rc<str> {
        let mut known = self.known.borrow_mut();
        known.entry(path.clone()).or_insert_with(|| self.shorten(path).into()).clone()
    }

    fn shorten(&self, path: &str) -> String {
        let path = components(path);
        if let Some(rest) = in_rust_library(&path) {
            return rest.join("/");
        }
        let namesakes = path.last().and_then(|name| self.by_file_name.get(name.as_bytes()));
        let namesakes: Vec<_> = namesakes.into_iter().flatten().map(|file| file.path()).collect();
        let others: BTreeSet<_> = namesakes.iter().map(|other| components(other)).collect();
        let short = self.relative(&path);
        let alike: Vec<_> = others
            .iter()
            .filter(|&other| *other != path && self.relative(other) == short)
            .collect();
        if alike.is_empty() {
            return short.join("/");
        }
        let mut ends = (0..path.len()).rev().map(|start| &path[start..]);
        let own = ends.find(|end| !alike.iter().any(|other| other.ends_with(end)));
        own.unwrap_or(&path).join("/")
    }

    /// From the crate that Cargo fetched, or else from the nearest directory of the build.
    fn relative<'a>(&self, path: &[&'a str]) -> Vec<&'a str> {
        in_fetched_crate(path).unwrap_or_else(|| {
            let directory = &path[..path.len().saturating_sub(1)];
            let shared = self.build_directories.iter().map(|build| {
                components(build).iter().zip(directory).take_while(|(a, b)| a == b).count()
            });
            path[shared.max().unwrap_or(0)..].to_vec()
        })
    }
}

/// Whether `path` is a file of Rust's standard library.
pub fn is_rust_library(path: &str) -> bool {
    in_rust_library(&components(path)).is_some()
}

fn in_rust_library<'a, 'b>(path: &'a [&'b str]) -> Option<&'a [&'b str]> {
    (0..path.len()).find_map(|start| match &path[start..] {
        ["rustc", _, "library", rest @ ..] | ["rustlib", "src", "rust", "library", rest @ ..] => {
            Some(rest)
        }
        _ => None,
    })
}

/// The crate's name without its version or revision, and the path within it.
fn in_fetched_crate<'a>(path: &[&'a str]) -> Option<Vec<&'a str>> {
    (0..path.len()).find_map(|start| {
        let (name, rest) = match &path[start..] {
            ["registry", "src", _, folder, rest @ ..] => {
                (folder.split('.').next()?.rsplit_once('-')?.0, rest)
            }
            ["git", "checkouts", folder, _, rest @ ..] => (folder.rsplit_once('-')?.0, rest),
            _ => return None,
        };
        Some([&[name], rest].concat())
    })
}

fn components(path: &str) -> Vec<&str> {
    let mut kept = Vec::new();
    for component in path.split(['/', '\\']) {
        match component {
            "" | "." => {}
            ".." => drop(kept.pop()),
            _ => kept.push(component),
        }
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_paths_leave_out_the_build_and_keep_files_apart() {
        let files = [
            (["/build/os", "src/task", "mod.rs"], "src/task/mod.rs"),
            (
                ["/build/os", "/rustc/59807616/library/core/src/task", "mod.rs"],
                "core/src/task/mod.rs",
            ),
            (["/build/os", "/c/registry/src/index/spin-0.9.8/src", "once.rs"], "spin/src/once.rs"),
            (["/build/os", "/c/git/checkouts/x86-64-1a2b/8f5c/src", "lib.rs"], "x86-64/src/lib.rs"),
            (["/c/os/fs", "", "init.c"], "fs/init.c"),
            (["/c/os/mm", "", "init.c"], "mm/init.c"),
            (["/c/os/fs", "../include", "list.h"], "include/list.h"),
            (["/c/os/mm", "/c/os/include", "list.h"], "include/list.h"),
            ([r"C:\app\build", r"..\src", "main.c"], "src/main.c"),
        ];
        let files = files.map(|(parts, short)| (Listed(parts.map(str::as_bytes)), short));
        let paths = ShortPaths::new(files.iter().map(|(file, _)| *file));
        for (file, short) in files {
            assert_eq!(&*paths.of(&file.path().into()), short);
        }
    }
}
