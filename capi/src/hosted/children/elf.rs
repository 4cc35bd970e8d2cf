//! Whether a Linux program's loader can take this library.
//!
//! Only our own is known to: another glibc may be older, or look for libraries in other places.

use core::mem::offset_of;
use core::ptr;

use libc::{Elf64_Ehdr as Header, Elf64_Phdr as Segment};

use super::{Entry, Program};

/// A loader's first bytes include its build id.
const HEAD_BYTES: usize = 1024;
const DT_SONAME: u64 = 14;

/// Whether `program` begins as this process's loader does, at each of `offsets`.
#[inline(never)]
fn is_like_our_loader(program: &Program, mut offsets: impl Iterator<Item = usize>) -> bool {
    let theirs = program.bytes::<HEAD_BYTES>(0);
    // SAFETY: takes a plain number.
    match unsafe { libc::getauxval(libc::AT_BASE) } as usize {
        // The loader was itself the command.
        0 => Program::joined(&[b"/proc/self/exe"])
            .map(|ours| ours.bytes::<HEAD_BYTES>(0))
            .is_some_and(|ours| offsets.all(|at| ours[at] == theirs[at])),
        // SAFETY: the loader's first page stays mapped, where the kernel says.
        base => offsets
            .all(|at| unsafe { *ptr::with_exposed_provenance::<u8>(base + at) } == theirs[at]),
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
}

/// A program that cannot be read is given the benefit of the doubt.
pub fn judge(program: Option<Program>) -> Entry {
    /// Of the size of a word, the order of its bytes, and the processor.
    const ARCHITECTURE: [usize; 4] = [4, 5, 18, 19];
    let is_ours = |loader: &Program| is_like_our_loader(loader, 0..HEAD_BYTES);
    let Some(program) = program.filter(|program| program.bytes(0) == *b"\x7fELF") else {
        return Entry::Kept;
    };
    if !is_like_our_loader(&program, ARCHITECTURE.into_iter()) {
        return Entry::Removed;
    }
    let Some((offset, _)) = program.segment(libc::PT_INTERP) else {
        return if !program.is_loader() || is_ours(&program) {
            Entry::Kept
        } else {
            Entry::Removed
        };
    };
    let path = program.bytes::<256>(offset);
    let path = path.split(|&byte| byte == 0).next().unwrap_or_default();
    match Program::joined(&[path]) {
        Some(loader) if is_ours(&loader) => Entry::Kept,
        _ if path.windows(7).any(|part| part == b"ld-musl") => Entry::HiddenFromMusl,
        _ => Entry::Removed,
    }
}
