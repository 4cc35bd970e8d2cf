//! Keeping the library from a child that cannot take it: a loader ends such a program, or complains.
//!
//! This runs between `vfork` and `exec`, and in signal handlers, so it neither allocates nor locks,
//! and takes little stack: each buffer is in a function of its own, which is not inlined.

#[cfg(target_os = "linux")]
pub mod elf;
#[cfg(target_os = "linux")]
pub mod filter;
#[cfg(any(target_vendor = "apple", test))]
pub mod mach_o;
mod program;

use core::ffi::{CStr, c_char, c_void};
use core::{ptr, slice};
use std::sync::OnceLock;

#[cfg(target_os = "linux")]
pub use program::Found;
pub use program::Program;
use tickprof::hosted::__preload::file_of;

use super::preload_list::{OWN_ENTRY, VARIABLE, entries};
use super::setup::without_cancellation;

pub type Text = *const c_char;
pub type Texts = *const Text;

/// Before an absolute path, this leads glibc's loader to the same file, and musl's to none.
const FOR_GLIBC_ALONE: &[u8] = b"${ORIGIN}/../../../../../../../../../../../../../../../..\
                                 /../../../../../../../../../../../../../../../..";

/// What a child cannot load the library without: its own file, and that of the unwinder.
static NEEDED: OnceLock<[Option<&CStr>; 2]> = OnceLock::new();

/// What becomes of our entry in a child's list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Entry {
    Kept,
    /// The child ignores it, and passes it on to children of its own.
    #[cfg_attr(target_vendor = "apple", allow(dead_code, reason = "it has no musl"))]
    HiddenFromMusl,
    Removed,
}

pub fn prepare() {
    program::prepare();
    #[cfg(target_os = "linux")]
    {
        elf::prepare();
        filter::prepare();
    }
    // SAFETY: the name has a terminator, and both addresses are in libraries that are never unloaded.
    NEEDED.get_or_init(|| unsafe {
        let unwinder = file_of(libc::dlsym(libc::RTLD_NEXT, c"_Unwind_Backtrace".as_ptr()));
        // On macOS that one is in the system's cache, and no file.
        [file_of(prepare as *const c_void), unwinder.filter(|_| cfg!(target_os = "linux"))]
    });
}

/// The list that a child is to have, where that differs from the one that it was to get.
pub struct Change<'a> {
    variables: &'a [Text],
    index: usize,
    /// Of `NAME=list`.
    pieces: [&'a [u8]; 3],
}

impl Change<'_> {
    /// # Safety
    /// `environment` is null or as `execve` takes it, and outlives the result.
    pub unsafe fn of(environment: Texts, judge: impl FnOnce() -> Entry) -> Option<Self> {
        #[cfg(target_os = "linux")]
        if filter::is_installed() {
            return None;
        }
        let own = OWN_ENTRY.get().filter(|_| !environment.is_null())?;
        // SAFETY: the caller vouches that a null ends the array.
        let variables = unsafe {
            let count = (0..usize::MAX).take_while(|&at| !(*environment.add(at)).is_null()).count();
            slice::from_raw_parts(environment, count)
        };
        let (index, text, entry) = variables.iter().enumerate().find_map(|(index, &text)| {
            // SAFETY: the caller vouches that each has a terminator.
            let text = unsafe { CStr::from_ptr(text) }.to_bytes();
            let list = text.strip_prefix(VARIABLE.as_bytes())?.strip_prefix(b"=")?;
            Some((index, text, entries(list).find(|entry| entry == own)?))
        })?;
        let start = entry.as_ptr().addr() - text.as_ptr().addr();
        let (before, after) = (&text[..start], &text[start + entry.len()..]);
        let lacks_a_file =
            || NEEDED.get().into_iter().flatten().flatten().any(program::is_out_of_reach);
        let pieces: [&[u8]; 3] =
            match without_cancellation(|| if lacks_a_file() { Entry::Removed } else { judge() }) {
                Entry::Kept => return None,
                Entry::HiddenFromMusl if entry.starts_with(FOR_GLIBC_ALONE) => return None,
                Entry::HiddenFromMusl if entry.starts_with(b"/") => {
                    [before, FOR_GLIBC_ALONE, &text[start..]]
                }
                // One separator goes with it.
                _ if start > VARIABLE.len() + 1 => [&before[..start - 1], after, b""],
                _ => [before, after.get(1..).unwrap_or_default(), b""],
            };
        Some(Self { variables, index, pieces })
    }

    /// Calls `start` with a copy of the environment. `None` if there is no memory for that.
    fn apply_to_copy<T>(&self, start: impl FnOnce(Texts) -> T) -> Option<T> {
        let length: usize = self.pieces.iter().map(|piece| piece.len()).sum();
        let bytes = size_of_val(self.variables) + size_of::<Text>() + length + 1;
        // On the stack if it can be: what a child of `vfork` maps stays in its parent.
        match bytes.div_ceil(size_of::<Text>()) {
            ..=64 => self.copy_with_room::<64, T>(length, bytes, start),
            65..=160 => self.copy_with_room::<160, T>(length, bytes, start),
            161..=384 => self.copy_with_room::<384, T>(length, bytes, start),
            _ => self.copy_with_room::<0, T>(length, bytes, start),
        }
    }

    /// The new text has `length`, and the whole copy `bytes`.
    #[inline(never)]
    fn copy_with_room<const WORDS: usize, T>(
        &self,
        length: usize,
        bytes: usize,
        start: impl FnOnce(Texts) -> T,
    ) -> Option<T> {
        let count = self.variables.len();
        let mut on_stack: [Text; WORDS] = [ptr::null(); _];
        let mapped = (bytes > size_of_val(&on_stack)).then(|| {
            let (access, kind) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE);
            // SAFETY: asks for a new mapping, anywhere.
            unsafe { libc::mmap(ptr::null_mut(), bytes, access, kind | libc::MAP_ANON, -1, 0) }
        });
        if mapped == Some(libc::MAP_FAILED) {
            return None;
        }
        let room = mapped.map_or(on_stack.as_mut_ptr(), <*mut c_void>::cast);
        // SAFETY: the room is aligned, zero and this call's own. It has `bytes`: the array with its
        // null, then the text with its terminator.
        let (copy, text) = unsafe {
            let text = slice::from_raw_parts_mut(room.add(count + 1).cast::<u8>(), length + 1);
            (slice::from_raw_parts_mut(room, count + 1), text)
        };
        text.iter_mut().zip(self.pieces.into_iter().flatten()).for_each(|(to, from)| *to = *from);
        copy[..count].copy_from_slice(self.variables);
        copy[self.index] = text.as_ptr().cast();
        if length == VARIABLE.len() + 1 {
            copy.copy_within(self.index + 1.., self.index);
        }
        let result = start(copy.as_ptr());
        // SAFETY: the mapping is this call's own, and is used no more.
        mapped.inspect(|&mapped| _ = unsafe { libc::munmap(mapped, bytes) });
        Some(result)
    }

    /// The index of the variable, and its new text, which is never freed.
    #[cfg(target_os = "linux")]
    pub fn leak(self) -> (usize, Text) {
        (self.index, [&self.pieces.concat()[..], b"\0"].concat().leak().as_ptr().cast())
    }
}

/// Calls `start` with the environment that the child is to have.
///
/// # Safety
/// `environment` is null or as `execve` takes it.
pub unsafe fn start_with<T>(
    environment: Texts,
    judge: impl FnOnce() -> Entry,
    start: impl Fn(Texts) -> T,
) -> T {
    // SAFETY: the caller vouches for the environment.
    let change = unsafe { Change::of(environment, judge) };
    change.and_then(|change| change.apply_to_copy(&start)).unwrap_or_else(|| start(environment))
}
