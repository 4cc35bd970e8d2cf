//! Whether a Linux program's loader can take this library.
//!
//! Only our own is known to: another glibc may be older, or look for libraries in other places.

use core::ffi::CStr;
use core::mem::offset_of;
use std::sync::OnceLock;

use libc::{Elf64_Ehdr as Header, Elf64_Phdr as Segment};

use super::program::Unread;
use super::{Entry, Found, Program};

const DT_SONAME: u64 = 14;
const PIECE_BYTES: usize = 128;

/// The first KiB of this process's loader, which includes its build id.
static OUR_LOADER: OnceLock<&[[u8; PIECE_BYTES]; 8]> = OnceLock::new();

pub fn prepare() {
    // SAFETY: zero is a valid `Dl_info`, and the loader's first page stays mapped. `AT_BASE` would
    // not say where if the loader was itself the command.
    unsafe {
        let mut loader: libc::Dl_info = core::mem::zeroed();
        if libc::dladdr(libc::dlsym(libc::RTLD_NEXT, c"_r_debug".as_ptr()), &mut loader) != 0 {
            OUR_LOADER.get_or_init(|| &*loader.dli_fbase.cast());
        }
    }
}

impl Program {
    fn word(&self, record: u64, field: usize) -> u64 {
        u64::from_le_bytes(self.bytes(record.saturating_add(field as u64)))
    }

    /// The offset and the size of the first segment of this kind.
    fn segment(&self, kind: u32) -> Option<(u64, u64)> {
        let first = self.word(0, offset_of!(Header, e_phoff));
        let count = self.word(0, offset_of!(Header, e_phnum)) as u16;
        let mut all = (first..=u64::MAX).step_by(size_of::<Segment>()).take(count.into());
        let found = all.find(|&segment| self.word(segment, 0) as u32 == kind)?;
        let field = |offset: usize| self.word(found, offset);
        Some((field(offset_of!(Segment, p_offset)), field(offset_of!(Segment, p_filesz))))
    }

    /// A loader has a name as a library, which a static program lacks.
    fn is_loader(&self) -> bool {
        let (start, size) = self.segment(libc::PT_DYNAMIC).unwrap_or_default();
        let tags = (0..size as usize).step_by(16).map(|entry| self.word(start, entry));
        tags.take_while(|&tag| tag != 0).any(|tag| tag == DT_SONAME)
    }

    #[inline(never)]
    fn begins_with(&self, pieces: &[[u8; PIECE_BYTES]]) -> bool {
        pieces.iter().zip((0..).step_by(PIECE_BYTES)).all(|(piece, at)| self.bytes(at) == *piece)
    }

    /// The loader whose path is at `offset`, and whether that is a path of musl's.
    #[inline(never)]
    fn into_loader(self, offset: u64) -> (Found, bool) {
        let mut path = [0; 256];
        self.read(&mut path, offset);
        drop(self);
        let path = CStr::from_bytes_until_nul(&path).unwrap_or_default();
        let is_musl = path.to_bytes().windows(7).any(|part| part == b"ld-musl");
        (Self::open(libc::AT_FDCWD, path.as_ptr()), is_musl)
    }
}

/// A program that is not read is given the benefit of the doubt.
#[inline(never)]
pub fn judge(program: Found) -> Entry {
    /// Of the size of a word, the order of its bytes, and the processor.
    const ARCHITECTURE: [usize; 4] = [4, 5, 18, 19];
    let (Ok(program), Some(&ours)) = (program, OUR_LOADER.get()) else { return Entry::Kept };
    let head = program.bytes::<20>(0);
    if !head.starts_with(b"\x7fELF") {
        return Entry::Kept;
    }
    if ARCHITECTURE.iter().any(|&at| head[at] != ours[0][at]) {
        return Entry::Removed;
    }
    let (loader, is_musl) = match program.segment(libc::PT_INTERP) {
        Some((offset, _)) => program.into_loader(offset),
        None if program.is_loader() => (Ok(program), false),
        None => return Entry::Kept,
    };
    match loader {
        Ok(loader) if loader.begins_with(ours) => Entry::Kept,
        _ if is_musl => Entry::HiddenFromMusl,
        Err(Unread::Shortage | Unread::Own) => Entry::Kept,
        _ => Entry::Removed,
    }
}
