//! Where to look for the files that a build leaves its debug information in, outside the binary.

use std::fs;
use std::path::{Component, Path, PathBuf};

#[derive(Clone, Default)]
pub struct SplitDebugPaths {
    directories: Vec<PathBuf>,
    packages: Vec<PathBuf>,
}

impl SplitDebugPaths {
    /// Takes `path` if it is a `.dwp` or `.dwo` file, which is of no use without its binary.
    pub fn take(&mut self, path: &Path) -> bool {
        match path.extension().filter(|_| path.is_file()).and_then(|found| found.to_str()) {
            Some("dwp") => self.packages.push(path.into()),
            Some("dwo") => self.directories.extend(path.parent().map(PathBuf::from)),
            _ => return false,
        }
        true
    }

    /// These, with `directories` and the places around `files`: a binary and its debug file.
    pub fn around<'a>(
        &self,
        files: impl Iterator<Item = &'a Path>,
        directories: &[PathBuf],
    ) -> Self {
        let mut split_paths = self.clone();
        split_paths.directories.extend_from_slice(directories);
        for file in
            files.flat_map(|file| [Some(file.into()), fs::canonicalize(file).ok()]).flatten()
        {
            let (Some(directory), Some(name)) = (file.parent(), file.file_name()) else { continue };
            // Cargo links a program in `deps`, and copies only the program.
            split_paths.directories.extend([directory.into(), directory.join("deps")]);
            let package = Path::new(name).with_added_extension("dwp");
            let places = directories.iter().map(PathBuf::as_path).chain([directory]);
            split_paths.packages.extend(places.map(|place| place.join(&package)));
        }
        split_paths.packages.dedup();
        split_paths
    }

    /// The `.dwp` files that there may be.
    pub fn packages(&self) -> impl Iterator<Item = PathBuf> {
        self.packages.iter().cloned()
    }

    /// Where the file may be that the build wrote to `recorded`: there, or with any end of that path
    /// below a known directory.
    pub fn places(&self, recorded: &Path) -> impl Iterator<Item = PathBuf> {
        let is_name = |component: &Component<'_>| matches!(component, Component::Normal(_));
        let names: Vec<_> = recorded.components().filter(is_name).collect();
        let ends = (0..names.len()).map(move |start| PathBuf::from_iter(&names[start..]));
        let moved = ends.flat_map(|end| self.directories.iter().map(move |found| found.join(&end)));
        [recorded.into()].into_iter().chain(moved)
    }
}
