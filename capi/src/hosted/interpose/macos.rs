//! The two calls by which every child starts on macOS. dyld sends those of all other images here.

use core::ffi::{c_int, c_void};

use super::children::mach_o::{ARM64, X86_64, judge};
use super::children::{Entry, Program, Text, Texts, start_with};

// With plain pointers for what is only passed on.
unsafe extern "C" {
    fn posix_spawn(_: Opaque, _: Text, _: Opaque, _: Opaque, _: Texts, _: Texts) -> c_int;
    fn posix_spawnattr_getbinpref_np(_: Opaque, _: usize, _: &mut u32, _: &mut usize) -> c_int;
}

type Opaque = *const c_void;

/// Each replacement, and what it replaces.
#[used]
#[unsafe(link_section = "__DATA,__interpose")]
static mut REPLACED: [[Opaque; 2]; 2] =
    [[exec as Opaque, libc::execve as Opaque], [spawn as Opaque, posix_spawn as Opaque]];

fn entry_for(path: Text, asked: Option<u32>) -> Entry {
    let own = if cfg!(target_arch = "aarch64") { ARM64 } else { X86_64 };
    Program::at(path).map_or(Entry::Kept, |program| judge(&program.bytes::<512>(0), own, asked))
}

unsafe extern "C" fn exec(path: Text, words: Texts, environment: Texts) -> c_int {
    // SAFETY: the arguments are the caller's.
    unsafe {
        start_with(environment, || entry_for(path, None), |new| libc::execve(path, words, new))
    }
}

unsafe extern "C" fn spawn(
    child: Opaque,
    path: Text,
    actions: Opaque,
    attributes: Opaque,
    words: Texts,
    environment: Texts,
) -> c_int {
    let (mut asked, mut count) = (0, 0);
    // SAFETY: the arguments are the caller's, and there is room for one CPU type.
    unsafe {
        posix_spawnattr_getbinpref_np(attributes, 1, &mut asked, &mut count);
        let start = |new: Texts| posix_spawn(child, path, actions, attributes, words, new);
        start_with(environment, || entry_for(path, (count > 0).then_some(asked)), start)
    }
}
