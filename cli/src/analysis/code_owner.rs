//! Whose code each function is.

use std::rc::Rc;

use tickprof::format::Flags;

use super::plumbing::is_standard_source;
use crate::Set;
use crate::model::function::Function;
use crate::model::name_parts::Name;
use crate::model::profile::{Entry, Profile};
use crate::model::summary::Language;

/// Parts of the paths that Cargo and other package managers keep sources in.
const PACKAGE_SOURCES: [&str; 7] = [
    "/registry/src/",
    "/git/checkouts/",
    "/rust/deps/",
    "/usr/local/include/",
    "/pkg/mod/",
    "/node_modules/",
    "/site-packages/",
];
const STANDARD_NAMESPACES: [&str; 7] =
    ["std", "core", "alloc", "compiler_builtins", "hashbrown", "__gnu_cxx", "tickprof"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Owner {
    /// A program's, or that of a kernel's user programs.
    Own,
    Kernel,
    Library,
    Marker,
}

/// That of each function, in the order of their ids.
pub fn owners(profile: &Profile) -> Vec<Owner> {
    let names = Vec::from_iter(profile.catalog.functions().map(|of| Name::parse(&of.name)));
    let functions = || profile.catalog.functions().zip(&names);
    // Without debug information, a Rust program's own crate is known by its binary or its `main`.
    let own_crates: Set<&str> = functions()
        .filter_map(|(function, name)| {
            let (name, own) = (name.as_ref()?, rust_crate(name.as_ref()?)?);
            let is_main = name.parts.len() == 2 && name.parts[1].word == "main";
            (is_main || function.binary.name.replace('-', "_") == own).then_some(own)
        })
        .collect();
    let is_library =
        |name: &Name<'_>| name.parts.len() > 1 && STANDARD_NAMESPACES.contains(&namespace(name));
    let is_other_crate = |name: &Name<'_>| {
        !own_crates.is_empty() && rust_crate(name).is_some_and(|of| !own_crates.contains(of))
    };
    let kernels = kernel_binaries(profile);
    let owner = |((function, name), file): ((&Function, &Option<Name<'_>>), Option<&str>)| {
        let is_library = name.as_ref().is_some_and(is_library)
            || file.map_or(name.as_ref().is_some_and(is_other_crate), is_library_source);
        match &*function.binary.name {
            "" | "[foreign]" => Owner::Marker,
            // Such as `[firmware]`, and a runtime's phases.
            "[generated]" if function.name.starts_with('[') && name.is_none() => Owner::Marker,
            binary if binary.contains("vdso") || binary == crate::model::layout::LINUX => {
                Owner::Kernel
            }
            binary if is_library || is_shared_library(binary) => Owner::Library,
            _ if profile.summary.is_hosted() => Owner::Own,
            _ if is_main(profile, function) || kernels.contains(&function.binary.path) => {
                Owner::Kernel
            }
            _ => Owner::Own,
        }
    };
    functions().zip(files(profile)).map(owner).collect()
}

/// The paths of the binaries that ran in a kernel's mode: its modules, and what a boot loader loaded.
fn kernel_binaries(profile: &Profile) -> Set<&Rc<str>> {
    let is_kernel = |entry: &&Entry| !entry.context.flags.contains(Flags::USER);
    let entries = profile.entries.iter().filter(|_| !profile.summary.is_hosted()).filter(is_kernel);
    let frames = entries.flat_map(|entry| {
        // Below the first frame, those of the program that it works for may follow.
        let is_alone = entry.context.program == 0 && profile.summary.emulator.is_some();
        profile.catalog.stack(entry.stack).iter().take(if is_alone { usize::MAX } else { 1 })
    });
    let binary = |&frame| &profile.catalog.function(profile.catalog.frame(frame).function).binary;
    frames.map(|frame| &binary(frame).path).filter(|path| !path.is_empty()).collect()
}

/// What the kernel or the main program is written in, by most of its sampled functions.
pub fn language(profile: &Profile) -> Option<Language> {
    let mut lead_of_rust = 0;
    for (function, file) in profile.catalog.functions().zip(files(profile)) {
        // The library for C is written in Rust, and an address tells nothing.
        let is_ours = ["tickprof", "0x"].iter().any(|word| function.name.contains(word));
        if is_main(profile, function) && !is_ours && !file.is_some_and(is_standard_source) {
            lead_of_rust += match file.and_then(|file| file.rsplit('.').next()) {
                Some("rs") => 1,
                Some("S" | "s" | "asm") => 0,
                Some(_) => -1,
                None if Name::parse(&function.name).is_some_and(|name| name.is_rust()) => 1,
                None => -1,
            };
        }
    }
    (lead_of_rust != 0).then_some(if lead_of_rust > 0 { Language::Rust } else { Language::C })
}

fn is_main(profile: &Profile, function: &Function) -> bool {
    profile.main_binary.as_ref().is_some_and(|main| main.is(&function.binary))
}

/// The source file of each function: that of its first frame with any.
pub fn files(profile: &Profile) -> Vec<Option<&str>> {
    let mut files = Vec::from_iter(profile.catalog.functions().map(|_| None));
    for frame in profile.catalog.frames() {
        let file = &mut files[frame.function.0 as usize];
        *file = file.or(frame.file.as_deref());
    }
    files
}

fn is_library_source(path: &str) -> bool {
    let path = path.replace('\\', "/");
    is_standard_source(&path) || PACKAGE_SOURCES.iter().any(|part| path.contains(part))
}

pub fn is_shared_library(name: &str) -> bool {
    name.to_lowercase().split('.').skip(1).any(|ending| matches!(ending, "so" | "dll" | "dylib"))
}

/// The first word of its path, or of its trait's where its type has no path.
pub fn namespace<'a>(name: &Name<'a>) -> &'a str {
    let path = name.parts[0].as_trait.unwrap_or(name.parts[0].word);
    path.split_once("::").map_or(path, |(first, _)| first)
}

fn rust_crate<'a>(name: &Name<'a>) -> Option<&'a str> {
    name.is_rust().then(|| namespace(name))
}
