//! Listing the loaded ELF objects, with their build ids and unwind tables.

use core::ffi::{CStr, c_int, c_void};
use core::ops::Range;
use core::{ptr, slice};
use std::ffi::OsStr;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::string::String;
use std::vec::Vec;
use std::{env, fs};

use framehop::ExplicitModuleSectionInfo;

use super::arch;
use crate::Registers;
use crate::hosted::capture::StackCopy;
use crate::hosted::modules::{Library, LibraryFinder, Listing, Table};

/// Calls `visit` with each object until it returns false. No object is unloaded meanwhile.
fn for_each_object(mut visit: &mut dyn FnMut(Object<'_>) -> bool) {
    unsafe extern "C" fn call(
        info: *mut libc::dl_phdr_info,
        _: usize,
        visit: *mut c_void,
    ) -> c_int {
        // SAFETY: `info` is the loader's, and `visit` is the reference passed below.
        let (info, visit) =
            unsafe { (&*info, &mut *visit.cast::<&mut dyn FnMut(Object<'_>) -> bool>()) };
        c_int::from(!visit(Object(info)))
    }
    // SAFETY: `call` expects just this argument.
    unsafe { libc::dl_iterate_phdr(Some(call), ptr::from_mut(&mut visit).cast()) };
}

/// An object that the loader keeps mapped for `'a`.
#[derive(Clone, Copy)]
struct Object<'a>(&'a libc::dl_phdr_info);

impl<'a> Object<'a> {
    fn segments(
        self,
        kind: u32,
    ) -> impl Iterator<Item = (Range<usize>, &'a libc::Elf64_Phdr)> + Clone {
        // SAFETY: the loader gives this many headers.
        let headers = unsafe { slice::from_raw_parts(self.0.dlpi_phdr, self.0.dlpi_phnum.into()) };
        headers.iter().filter(move |header| header.p_type == kind).map(move |header| {
            let start = self.0.dlpi_addr.wrapping_add(header.p_vaddr) as usize;
            (start..start + header.p_memsz as usize, header)
        })
    }

    /// The bytes from `address` to the end of the readable segment that it lies in.
    fn bytes_from(self, address: usize) -> Option<&'a [u8]> {
        let mut readable =
            self.segments(libc::PT_LOAD).filter(|(_, header)| header.p_flags & libc::PF_R != 0);
        let (segment, _) = readable.find(|(segment, _)| segment.contains(&address))?;
        // SAFETY: the loader has mapped the segment, readable, for `'a`.
        Some(unsafe {
            slice::from_raw_parts(ptr::with_exposed_provenance(address), segment.end - address)
        })
    }

    fn span(self, flags: u32) -> Range<usize> {
        let ranges = self
            .segments(libc::PT_LOAD)
            .filter(|(_, header)| header.p_flags & flags == flags)
            .map(|(range, _)| range);
        ranges.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or(0..0)
    }

    fn build_id(self) -> Option<&'a [u8]> {
        const GNU_BUILD_ID: usize = 3;
        self.segments(libc::PT_NOTE).find_map(|(range, header)| {
            let alignment = if header.p_align == 8 { 8 } else { 4 };
            let mut notes = self.bytes_from(range.start)?.get(..range.len())?;
            loop {
                let (name_len, len, kind) = (word(notes, 0)?, word(notes, 4)?, word(notes, 8)?);
                let start = (12 + name_len).next_multiple_of(alignment);
                if kind == GNU_BUILD_ID && notes.get(12..12 + name_len)? == b"GNU\0" {
                    return notes.get(start..start + len);
                }
                notes = notes.get((start + len).next_multiple_of(alignment)..)?;
            }
        })
    }

    fn describe(self, is_permanent: bool) -> Library {
        // SAFETY: a name that is not null ends in a zero.
        let name =
            (!self.0.dlpi_name.is_null()).then(|| unsafe { CStr::from_ptr(self.0.dlpi_name) });
        Library {
            name: name.map(|name| name.to_bytes().to_vec()).unwrap_or_default(),
            range: self.span(0),
            code: self.span(libc::PF_X),
            build_id: self.build_id().unwrap_or_default().to_vec(),
            is_permanent,
        }
    }

    fn unwind_tables(self, library: &Library) -> Option<framehop::Module<Table>> {
        // Version 1, and the address of `.eh_frame` as four bytes relative to themselves.
        const USUAL_START: [u8; 2] = [1, 0x1b];
        let (index_range, _) = self.segments(libc::PT_GNU_EH_FRAME).next()?;
        let index = self
            .bytes_from(index_range.start)?
            .get(..index_range.len())
            .filter(|index| index.starts_with(&USUAL_START))?;
        let frames_start =
            (index_range.start + 4).wrapping_add_signed(word(index, 4)? as u32 as i32 as isize);
        let frames = self.bytes_from(frames_start)?;
        let (index, frames) = if library.is_permanent {
            // SAFETY: the object is never unloaded.
            let keep = |bytes: &[u8]| Table::Borrowed(unsafe { &*ptr::from_ref(bytes) });
            (keep(index), keep(frames))
        } else {
            (Table::Copied(index.into()), Table::Copied(up_to_terminator(frames).into()))
        };
        let (base, stated) = (library.range.start as u64, |address: usize| {
            (address as u64).wrapping_sub(self.0.dlpi_addr)
        });
        let sections = ExplicitModuleSectionInfo {
            base_svma: stated(library.range.start),
            text_svma: Some(stated(library.code.start)..stated(library.code.end)),
            eh_frame_svma: Some(stated(frames_start)..stated(frames_start + frames.len())),
            eh_frame: Some(frames),
            eh_frame_hdr_svma: Some(stated(index_range.start)..stated(index_range.end)),
            eh_frame_hdr: Some(index),
            ..ExplicitModuleSectionInfo::default()
        };
        Some(framehop::Module::new(String::new(), base..library.range.end as u64, base, sections))
    }
}

fn word(bytes: &[u8], at: usize) -> Option<usize> {
    Some(u32::from_ne_bytes(*bytes.get(at..)?.first_chunk()?) as usize)
}

/// The program headers do not say where `.eh_frame` ends. Its entries do, each with its length.
fn up_to_terminator(frames: &[u8]) -> &[u8] {
    let mut end = 0;
    while let Some(len) = word(frames, end).filter(|&len| len != 0) {
        end += 4 + len;
    }
    frames.get(..end).unwrap_or(frames)
}

pub struct ElfFinder {
    /// The loader's counts of loads and unloads at the last listing.
    counts: Option<(u64, u64)>,
    /// How many objects at the start of the list stay for good.
    permanent: usize,
}

impl ElfFinder {
    pub fn new() -> Self {
        // Whatever was opened later comes after all that was loaded at the start, the loader included.
        // SAFETY: takes a plain number.
        let loader = unsafe { libc::getauxval(libc::AT_BASE) };
        let (mut seen, mut permanent) = (0, 1);
        for_each_object(&mut |object| {
            seen += 1;
            if loader != 0 && object.0.dlpi_addr == loader {
                permanent = seen;
            }
            true
        });
        Self { counts: None, permanent }
    }
}

impl LibraryFinder for ElfFinder {
    fn path(&self, name: &[u8]) -> Vec<u8> {
        let path = match name {
            b"" => env::current_exe(),
            b"linux-vdso.so.1" => return b"[vdso]".to_vec(),
            [b'/', ..] => return name.to_vec(),
            _ => fs::canonicalize(OsStr::from_bytes(name)),
        };
        path.map_or_else(|_| name.to_vec(), |path| path.into_os_string().into_vec())
    }

    fn interrupted_by_signal(
        &self,
        at: usize,
        sp: usize,
        stack: StackCopy<'_>,
    ) -> Option<Registers> {
        arch::interrupted_by_signal(at, sp, &stack)
    }

    fn list_if_changed(&mut self, is_known: &dyn Fn(&Library) -> bool) -> Option<Listing> {
        let (mut libraries, before) = (Vec::new(), self.counts);
        for_each_object(&mut |object| {
            self.counts = Some((object.0.dlpi_adds, object.0.dlpi_subs));
            if self.counts != before {
                let library = object.describe(libraries.len() < self.permanent);
                let tables = if is_known(&library) { None } else { object.unwind_tables(&library) };
                libraries.push((library, tables));
            }
            self.counts != before
        });
        let loads = self.counts?.0 - before.map_or(0, |(loads, _)| loads);
        (self.counts != before).then_some(Listing { libraries, loads: loads as usize })
    }
}
