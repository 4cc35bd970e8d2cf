//! Finding files: those the user gave, those a dump names, and their separate debug files.

use std::cell::{Cell, OnceCell, RefCell};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::Result;
use foldhash::HashMap;
use object::Object;

use super::debuginfod::{DEBUG_INFO, Debuginfod, EXECUTABLE};
use super::match_by_function::calls_fit_symbols;
use super::search_paths::{by_build_id, files_below, in_bundle, usual_debug_paths};
use super::working_folder::binaries_below;
use crate::model::layout::{Module, file_name, program_name};
use crate::symbols::binary::{
    Binary, Build, DebugFiles, Extent, File, Form, SplitDebugPaths, Version, build_ids,
};

/// A file named on the command line.
pub struct GivenFile {
    pub file: Rc<File>,
    /// The number or the name of the program that the user tied it to.
    pub program: Option<String>,
}

/// A binary that may be needed, and is not copied until it is.
struct Listed {
    build: Build,
    build_ids: Vec<Vec<u8>>,
}

impl Listed {
    /// Without those that are no binaries.
    fn all(builds: impl Iterator<Item = Build>) -> Vec<Self> {
        let listed = builds.map(|build| Self { build_ids: build_ids(&build), build });
        listed.filter(|listed| !listed.build_ids.is_empty()).collect()
    }

    fn has(&self, build_id: &[u8]) -> bool {
        !build_id.is_empty() && self.build_ids.iter().any(|id| id == build_id)
    }

    fn is_called(&self, name: &[u8]) -> bool {
        self.build.version.path.file_name().is_some_and(|own| own.as_encoded_bytes() == name)
    }
}

#[derive(Default)]
pub struct Library {
    /// Those with code come before debug files.
    pub given: Vec<GivenFile>,
    pub servers: Debuginfod,
    directories: Vec<PathBuf>,
    split_paths: SplitDebugPaths,
    /// Those that were kept, and later ones of the files given.
    other_builds: Vec<Listed>,
    in_directories: OnceCell<Vec<Listed>>,
    /// Those below the working folder, and whether the dump that is being named may use them.
    nearby: OnceCell<Vec<Listed>>,
    pub looks_around: Cell<bool>,
    opened: RefCell<HashMap<Version, Vec<Rc<File>>>>,
    loaded: RefCell<HashMap<*const File, Rc<Binary>>>,
    /// Whether the user gave any file or directory.
    pub has_given: bool,
    opens_nothing: bool,
}

impl Library {
    pub fn without_files() -> Self {
        Self { opens_nothing: true, ..Self::default() }
    }

    /// Where a path of `arguments` has builds among those `kept`, it stands for the last.
    pub fn new(arguments: &[PathBuf], kept: Vec<Build>) -> Result<Self> {
        Self::copying(arguments, kept, |_| Extent::DebugInfo)
    }

    /// For a run that is about to start, and should not wait.
    pub fn before_run(arguments: &[PathBuf]) -> Result<Self> {
        Self::copying(arguments, Vec::new(), Build::early_extent)
    }

    fn copying(
        arguments: &[PathBuf],
        mut kept: Vec<Build>,
        extent: fn(&Build) -> Extent,
    ) -> Result<Self> {
        let mut library = Self { has_given: !arguments.is_empty(), ..Self::default() };
        for argument in arguments {
            let (program, path) = split_program(argument);
            let paths = if path.extension().is_some_and(|found| found == "dSYM") && path.is_dir() {
                in_bundle(path)
            } else if path.is_dir() && program.is_none() {
                library.directories.push(path.into());
                continue;
            } else if library.split_paths.take(path) {
                continue;
            } else {
                vec![path.into()]
            };
            for path in paths {
                let last = kept.iter().rfind(|kept| kept.version.path == path);
                let last = last.and_then(|build| File::read(build, extent(build)).ok());
                let files = last.map_or_else(|| File::open_to(&path, extent), Ok)?;
                library.given.extend(files.into_iter().map(|file| GivenFile {
                    file: Rc::new(file),
                    program: program.map(String::from),
                }));
            }
        }
        library.given.sort_by_cached_key(|given| given.file.code().is_empty());
        kept.extend(library.given.iter().flat_map(|given| Build::at(&given.file.path)));
        kept.retain(|of| library.given.iter().all(|given| given.file.build.version != of.version));
        Ok(Self { other_builds: Listed::all(kept.into_iter()), ..library })
    }

    /// One that has `builds`, as if they were in a directory that was given.
    pub fn of_builds(builds: Vec<Build>) -> Self {
        Self { in_directories: Listed::all(builds.into_iter()).into(), ..Self::default() }
    }

    /// The files given without a program, that have addresses.
    pub fn untied(&self) -> impl Iterator<Item = Rc<File>> {
        let untied = self.given.iter().filter(|given| given.program.is_none());
        untied.map(|given| given.file.clone()).filter(|file| file.form != Form::Module)
    }

    fn is_given(&self, file: &File) -> bool {
        self.given.iter().any(|given| given.file.path == file.path)
    }

    fn in_directories(&self) -> &[Listed] {
        if self.looks_around.get() {
            let search = || Listed::all(binaries_below(Path::new("."), &|_| true).0.into_iter());
            return self.nearby.get_or_init(search);
        }
        self.in_directories.get_or_init(|| {
            let paths = self.directories.iter().flat_map(|found| files_below(found));
            Listed::all(paths.flat_map(|path| Build::at(&path)))
        })
    }

    /// Whether `file` was found below the working folder, and not given.
    pub fn is_nearby(&self, file: &File) -> bool {
        self.nearby.get().into_iter().flatten().any(|of| of.build.version.path == file.path)
    }

    /// The files in the directories. Those with code come first.
    pub fn searched(&self) -> Vec<Rc<File>> {
        let read = |listed: &Listed| self.read(&listed.build, Extent::Code);
        let mut files = Vec::from_iter(self.in_directories().iter().flat_map(read));
        files.sort_by_cached_key(|file| file.code().is_empty());
        files
    }

    /// The files given, then those of the others that have this build id or this name.
    fn offered(&self, build_id: &[u8], name: &[u8]) -> impl Iterator<Item = Rc<File>> {
        let others = self.other_builds.iter().chain(self.in_directories());
        let others = others.filter(move |listed| listed.has(build_id) || listed.is_called(name));
        let others = others.flat_map(|listed| self.read(&listed.build, Extent::DebugInfo));
        self.given.iter().map(|given| given.file.clone()).chain(others)
    }

    /// The files that might be `module`, the likeliest first.
    pub fn candidates(&self, module: &Module) -> Vec<Rc<File>> {
        let (path, build_id) = (&*module.path, &*module.build_id);
        let name = file_name(path);
        let same_build = |file: &File| !build_id.is_empty() && file.build_id == build_id;
        let offered = self.offered(build_id, name.as_bytes());
        let mut files = Vec::from_iter(offered.filter(|of| same_build(of) || of.name() == name));
        files.extend(self.open(Path::new(path)));
        if !build_id.is_empty() {
            // Wine shows the host's files as drive Z.
            let under_wine = path.strip_prefix("Z:").map(|rest| rest.replace('\\', "/").into());
            let elsewhere = [under_wine, Some(name.into()), by_build_id(build_id)];
            let found = elsewhere.iter().flatten().flat_map(|path| self.open(path));
            files.extend(found.filter(|file| same_build(file)));
            if !files.iter().any(|file| same_build(file) && !file.code().is_empty()) {
                files.extend(self.fetch(build_id, EXECUTABLE, name));
            }
            if !files.iter().any(|file| same_build(file)) {
                files.extend(self.fetch(build_id, DEBUG_INFO, name));
            }
        }
        let is_other = |file: &File| file.build.version.modified_nanos() != module.modified;
        files.sort_by_cached_key(|file| (file.code().is_empty(), is_other(file)));
        files
    }

    pub fn load(&self, file: &Rc<File>) -> Rc<Binary> {
        let mut loaded = self.loaded.borrow_mut();
        let load = || {
            let file = &file.with(Extent::Symbols);
            let debug = self.debug_file(file);
            let knows_lines = debug.as_ref().unwrap_or(file).has_debug_info();
            let is_elf =
                matches!(file.object, Some(object::File::Elf32(_) | object::File::Elf64(_)));
            let fetch = || self.fetch(&file.build_id, DEBUG_INFO, &file.name());
            let debug = (is_elf && !knows_lines).then(fetch).flatten().or(debug);
            let supplement = self.supplement(debug.as_ref().unwrap_or(file));
            let paths = [file].into_iter().chain(&debug).map(|file| file.path.as_path());
            let split_paths = self.split_paths.around(paths, &self.directories);
            let with = |debug| {
                let (supplement, split_paths) = (supplement.clone(), split_paths.clone());
                Binary::new(file.clone(), DebugFiles { debug, supplement, split_paths })
            };
            let binary = with(debug);
            let is_nameless = binary.text.is_some() && !binary.has_names();
            let listings = self.untied().filter(|of| is_nameless && of.form == Form::Listing);
            Rc::new(listings.map(Some).map(with).find(calls_fit_symbols).unwrap_or(binary))
        };
        loaded.entry(Rc::as_ptr(file)).or_insert_with(load).clone()
    }

    fn open(&self, path: &Path) -> Vec<Rc<File>> {
        let build = Build::at(path).ok().filter(|_| !self.opens_nothing);
        build.map(|build| self.read(&build, Extent::DebugInfo)).unwrap_or_default()
    }

    fn read(&self, build: &Build, extent: Extent) -> Vec<Rc<File>> {
        let read = || File::read(build, extent).into_iter().flatten().map(Rc::new).collect();
        let mut opened = self.opened.borrow_mut();
        opened.entry(build.version.clone()).or_insert_with(read).clone()
    }

    fn fetch(&self, build_id: &[u8], kind: &str, name: &str) -> Option<Rc<File>> {
        self.open(&self.servers.fetch(build_id, kind, name)?).pop()
    }

    /// Another file of the same build that knows more names than `file` does.
    fn debug_file(&self, file: &File) -> Option<Rc<File>> {
        let object = file.object.as_ref().filter(|_| file.may_have_debug_file())?;
        let link = object.gnu_debuglink().ok().flatten();
        let same_build = |other: &File| match link {
            _ if !file.build_id.is_empty() && other.build_id == file.build_id => true,
            Some((name, checksum)) => {
                let named = other.name().as_bytes() == name;
                (named || self.is_given(other)) && other.checksum() == Some(checksum)
            }
            None => file.build_id.is_empty() && self.is_given(other) && file.has_sections_of(other),
        };
        let usual = usual_debug_paths(file, object).into_iter().flat_map(|path| self.open(&path));
        let worth =
            |file: &File| (file.object.is_none(), file.has_debug_info(), file.has_symbol_table());
        let offered = self.offered(&file.build_id, link.map_or(&[], |(name, _)| name));
        let better = offered.chain(usual).filter(|other| worth(other) > worth(file));
        let best = better.filter(|other| same_build(other)).max_by_key(|other| worth(other))?;
        Some(best.with(Extent::DebugInfo))
    }

    /// The file that holds what `dwz` took out of several debug files.
    fn supplement(&self, file: &File) -> Option<Rc<File>> {
        let (path, build_id) = file.object.as_ref()?.gnu_debugaltlink().ok()??;
        let path = file.path.parent()?.join(&*String::from_utf8_lossy(path));
        let usual = [Some(path), by_build_id(build_id)].into_iter().flatten();
        let mut files = usual.flat_map(|path| self.open(&path)).chain(self.offered(build_id, &[]));
        let fetch = || self.fetch(build_id, DEBUG_INFO, &file.name());
        Some(files.find(|other| other.build_id == build_id).or_else(fetch)?.with(Extent::DebugInfo))
    }
}

/// Leaves those with code. Of files with the same code, it leaves the first that knows most names.
pub fn drop_copies(files: &mut Vec<Rc<File>>) {
    files.retain(|file| !file.code().is_empty());
    files.sort_by_cached_key(|file| {
        let has_hash = program_name(&file.name()) != file.name();
        let is_part = file.form == Form::Module && file.name().ends_with(".o");
        (file.code(), !file.has_debug_info(), !file.has_symbol_table(), has_hash, is_part)
    });
    files.dedup_by_key(|file| file.code());
}

/// Splits `PROGRAM=PATH`, unless a file has that very name.
pub fn split_program(argument: &Path) -> (Option<&str>, &Path) {
    let split = || {
        let (program, path) = argument.to_str()?.split_once('=').filter(|_| !argument.exists())?;
        (!program.is_empty() && file_name(program) == program)
            .then(|| (Some(program), Path::new(path)))
    };
    split().unwrap_or((None, argument))
}
