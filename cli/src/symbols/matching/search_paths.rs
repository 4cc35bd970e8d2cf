//! The places in which binaries and debug files are looked for.

use std::fs;
use std::path::{Path, PathBuf};

use object::Object;

use crate::model::layout::file_name;
use crate::symbols::binary::{Build, Extent, File};

const SYSTEM_DEBUG_DIRECTORY: &str = "/usr/lib/debug";
/// How many levels of a directory are searched.
const SEARCH_DEPTH: usize = 8;

/// Where the debug files of `build` may be, but for the system's. They are rebuilt with it.
pub fn debug_files_beside(build: &Build) -> Vec<PathBuf> {
    let files = File::read(build, Extent::Code).into_iter().flatten();
    let lacking = files.filter(|file| file.may_have_debug_file());
    let paths = lacking.filter_map(|file| Some(usual_debug_paths(&file, file.object.as_ref()?)));
    paths.flatten().filter(|path| !path.starts_with(SYSTEM_DEBUG_DIRECTORY)).collect()
}

pub fn usual_debug_paths(file: &File, object: &object::File) -> Vec<PathBuf> {
    let resolved = fs::canonicalize(&file.path).unwrap_or_else(|_| file.path.clone());
    let directory = resolved.parent().unwrap_or(Path::new(""));
    let mut paths = Vec::from_iter(by_build_id(&file.build_id));
    if let Ok(Some((name, _))) = object.gnu_debuglink() {
        let name = String::from_utf8_lossy(name);
        let mirrored = format!("{SYSTEM_DEBUG_DIRECTORY}{}", directory.display());
        let directories = [directory.into(), directory.join(".debug"), PathBuf::from(mirrored)];
        paths.extend(directories.map(|directory| directory.join(&*name)));
    }
    if let Ok(Some(pdb)) = object.pdb_info() {
        let recorded = String::from_utf8_lossy(pdb.path());
        let beside = directory.join(file_name(&recorded));
        paths.extend([beside, resolved.with_extension("pdb"), PathBuf::from(&*recorded)]);
    }
    if object.format() == object::BinaryFormat::MachO {
        // Any bundle will do: build tools rename binaries, and the UUID tells which is right.
        let siblings = entries(directory).into_iter();
        let bundles = siblings.filter(|path| path.extension().is_some_and(|found| found == "dSYM"));
        paths.extend(bundles.flat_map(|bundle| in_bundle(&bundle)));
    }
    paths
}

pub fn by_build_id(build_id: &[u8]) -> Option<PathBuf> {
    let (first, rest) = build_id.split_first()?;
    let rest = hex::encode(rest);
    Some(format!("{SYSTEM_DEBUG_DIRECTORY}/.build-id/{first:02x}/{rest}.debug").into())
}

pub fn in_bundle(bundle: &Path) -> Vec<PathBuf> {
    entries(&bundle.join("Contents/Resources/DWARF"))
}

fn entries(directory: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

pub fn files_below(directory: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    list(directory, SEARCH_DEPTH, &mut files);
    files
}

fn list(directory: &Path, depth: usize, files: &mut Vec<PathBuf>) {
    for path in entries(directory) {
        if path.is_file() {
            // A build directory is full of these, and none is a program.
            if path.extension().is_none_or(|extension| extension != "o") {
                files.push(path);
            }
        } else if depth > 1 && !path.is_symlink() {
            list(&path, depth - 1, files);
        }
    }
}
