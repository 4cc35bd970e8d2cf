//! Frames that stand in nearly every profile and answer nothing.

use crate::symbols::Frame;

/// Parts of the paths of Rust's, C's and C++'s standard libraries.
const STANDARD_SOURCES: &[&str] =
    &["/rustc/", "/rustlib/src/rust/library/", "/usr/include/", "/include/c++/"];

const ALLOCATOR: &[&str] =
    &["tickprof::", "tickprof_", "__rust", "alloc::alloc::", "alloc::raw_vec::"];

/// Whole names: a program's own C functions may begin alike.
const START_UP_NAMES: &[&str] = &[
    "_start",
    "_start_c",
    "__libc_start_main",
    "__libc_start_main_impl",
    "__libc_start_call_main",
    "clone3",
    "__clone",
    "__clone3",
    "__GI___clone",
    "__GI___clone3",
    "start_thread",
    "BaseThreadInitThunk",
    "RtlUserThreadStart",
];

const START_UP_PATHS: &[&str] = &[
    "std::rt::",
    "std::panicking::",
    "std::sys::backtrace::",
    "std::sys::thread::",
    "core::ops::function::",
];

/// Which inlined functions get frames.
#[derive(Clone, Copy, Default)]
pub enum Inline {
    /// All but those of the standard library.
    #[default]
    Own,
    All,
    None,
}

impl Inline {
    pub fn shows(self, frame: &Frame) -> bool {
        match self {
            Self::Own if frame.inlined => !frame.file.as_deref().is_some_and(is_standard_source),
            Self::None => !frame.inlined,
            Self::Own | Self::All => true,
        }
    }
}

fn is_standard_source(path: &str) -> bool {
    let path = path.replace('\\', "/");
    path.starts_with("library/") || STANDARD_SOURCES.iter().any(|part| path.contains(part))
}

/// Whether every allocation passes through this function.
pub fn is_allocator(name: &str) -> bool {
    starts_with_any(name, ALLOCATOR)
}

/// Whether this function only starts a program or a thread.
pub fn is_start_up(name: &str) -> bool {
    // A symbol may carry a version, as in `__libc_start_main@@GLIBC_2.34`.
    let unversioned = name.split_once('@').map_or(name, |(name, _)| name);
    START_UP_NAMES.contains(&unversioned) || starts_with_any(name, START_UP_PATHS)
}

fn starts_with_any(name: &str, starts: &[&str]) -> bool {
    starts.iter().any(|start| name.trim_start_matches('<').starts_with(start))
}
