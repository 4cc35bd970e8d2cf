//! Reading stacks through the page tables.
//!
//! Tables and stacks alike are read in the kernel's map of RAM, never at the address that was asked
//! for. So no entry, however wrong or however it changes meanwhile, can cause a fault or reach a
//! device, and SMAP, PAN and SUM do not matter.
//!
//! A user program chooses its own registers, so a walk from them reads only what user mode may. It
//! also chooses the frame pointer that the outermost frame of its system call saves. So a walk of
//! the kernel's stack ends at a word that is no address, which could be a secret.

mod aarch64;
#[cfg(feature = "decode")]
mod arm;
#[cfg(feature = "decode")]
mod loongarch;
#[cfg(feature = "decode")]
mod remote;
mod riscv;
#[cfg(all(test, not(loom)))]
mod tests;
mod tree;
mod x86;

use core::cell::Cell;
use core::ops::Range;
use core::sync::atomic::AtomicUsize;

use crate::format::{Architecture, CodeCheck};
use crate::{FramePointers, Frames, Registers, StackReader, arch};
use tree::{Page, Ram};

const WORD: usize = size_of::<usize>();
/// The smallest page of any architecture.
const PAGE: usize = 4096;
/// A word this near to the PC is taken for an address without a look at the tables.
const NEAR: usize = 16 << 20;
/// In place of the address of a top table. An `Option` would cost each sample a word of stack twice.
const IN_USE: usize = usize::MAX;

/// Makes readers that check each address through the page tables. They give whole stacks without
/// knowing their bounds, and a user's stack safely.
///
/// The form of the tables is taken from the CPU's registers for each sample, and paging may be off.
///
/// | architecture | tables |
/// | --- | --- |
/// | x86_64 | four or five levels |
/// | i386 | two levels, or PAE |
/// | aarch64 | EL1's, with pages of 4, 16 or 64 KiB and addresses of up to 48 bits |
/// | RISC-V | Sv32, Sv39, Sv48 and Sv57, from supervisor or machine mode |
/// | 32-bit Arm, LoongArch | none: only stacks in the kernel's map of RAM are read |
///
/// ```no_run
/// # use tickprof::{PageTables, Registers, StaticProfiler};
/// # static PROFILER: StaticProfiler<64> = StaticProfiler::new();
/// # let (pc, sp, fp, link, in_user_mode, cpu) = (0, 0, 0, 0, false, 0);
/// // SAFETY: this kernel maps its 128 MiB of RAM from 0xc000_0000 on, in every address space.
/// const TABLES: PageTables = unsafe { PageTables::new(0..128 << 20, 0xc000_0000) };
///
/// let registers = Registers::new(pc, sp, fp, link, in_user_mode);
/// PROFILER.record_stack(registers.sample().cpu(cpu), TABLES.walk(registers));
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct PageTables {
    ram: Ram,
    root: usize,
}

impl PageTables {
    /// `ram` is the physical memory that holds the tables and the stacks, and `offset` is what the
    /// kernel adds to a physical address to read it: 0 where RAM is mapped at its own addresses.
    ///
    /// # Safety
    /// Wherever a reader is made or used, the CPU is in the kernel's mode, and all of `ram` can be
    /// read at `offset` without side effects.
    #[inline]
    pub const unsafe fn new(ram: Range<usize>, offset: usize) -> Self {
        Self { ram: Ram { start: ram.start, end: ram.end, offset }, root: IN_USE }
    }

    /// Takes the top table at this physical address in place of the one in use, for a user's stack
    /// where the kernel runs on tables of its own.
    #[inline]
    pub const fn root(self, physical: usize) -> Self {
        Self { root: physical, ..self }
    }

    /// A walk along frame pointers from `registers`. For a user's, it reads only what user mode may.
    #[inline]
    pub fn walk(&self, registers: Registers) -> FramePointers<PageReader> {
        registers.frame_pointers(self.reader(false))
    }

    /// A reader for one sample. For a stack `of_user`, it reads only what user mode may read.
    ///
    /// Otherwise, a walker that was not made from [`Registers`] looks up the page of the sample's
    /// PC: a user's page makes the stack a user's, and an unmapped one gets no walk. That takes
    /// longer, and misses a user that has just jumped to a kernel's address. So prefer
    /// [`walk`](Self::walk).
    #[inline]
    pub fn reader(&self, of_user: bool) -> PageReader {
        let allowed = Cell::new(if of_user { PageAccess::User } else { PageAccess::Any });
        PageReader { tables: *self, allowed, last: Cell::new((NO_PAGE, 0)) }
    }
}

/// A [`StackReader`] from [`PageTables::reader`]. It remembers the last page, so it serves one walk.
#[derive(Clone, Debug)]
pub struct PageReader {
    tables: PageTables,
    allowed: Cell<PageAccess>,
    /// The page that was read last, and where the kernel can read it.
    last: Cell<(usize, usize)>,
}

const NO_PAGE: usize = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum PageAccess {
    User,
    /// Some kernels leave their own pages open to user mode.
    Any,
    /// A walk that has been on the kernel's own pages must not follow a saved frame pointer into
    /// a user's.
    Kernel,
    /// The next page that is looked up is the PC's, and decides.
    Undecided,
}

impl PageReader {
    /// Narrows what may be read as [`StackReader::begin_walk`] says, and returns whether the stack
    /// is the kernel's.
    #[doc(hidden)]
    #[inline]
    pub fn restrict(&mut self, is_user: Option<bool>, frames: &Frames<'_>) -> bool {
        if frames.is_user || is_user == Some(true) {
            self.allowed.set(PageAccess::User);
        } else if is_user.is_none() && self.allowed.get() != PageAccess::User {
            self.allowed.set(PageAccess::Undecided);
            self.turn_to(frames.pc & !(PAGE - 1));
            if self.allowed.get() == PageAccess::Undecided {
                // It is not mapped. With no RAM, nothing is read.
                self.tables.ram.end = 0;
            }
        }
        self.last.set((NO_PAGE, 0));
        self.allowed.get() == PageAccess::Any
    }

    #[inline]
    fn pointer(&self, address: usize) -> Option<*const usize> {
        let page = address & !(PAGE - 1);
        if page != self.last.get().0 {
            self.turn_to(page)?;
        }
        Some(core::ptr::with_exposed_provenance(self.last.get().1.wrapping_add(address % PAGE)))
    }

    #[inline(never)]
    fn turn_to(&self, page: usize) -> Option<()> {
        #[cfg(all(test, not(loom)))]
        if let Some(registers) = tests::REGISTERS.get() {
            return self.locate(arch::NATIVE, registers, page).map(|at| self.last.set((page, at)));
        }
        // SAFETY: `PageTables::new` was promised the kernel's mode.
        let registers = unsafe { arch::paging_registers() };
        self.last.set((page, self.locate(arch::NATIVE, registers, page)?));
        Some(())
    }

    /// Where the kernel can read all of `page`, if this reader may.
    #[inline(always)]
    fn locate(
        &self,
        architecture: Architecture,
        registers: [usize; 4],
        page: usize,
    ) -> Option<usize> {
        let PageTables { ram, root } = self.tables;
        let root = Some(root).filter(|&root| root != IN_USE);
        let Page { physical, is_users } = match architecture {
            Architecture::X86_64 | Architecture::I386 => {
                x86::translate(architecture.word_bytes(), registers, root, ram, page)
            }
            Architecture::Aarch64 => aarch64::translate(registers, root, ram, page),
            Architecture::Riscv64 | Architecture::Riscv32 => {
                riscv::translate(architecture.word_bytes(), registers, root, ram, page)
            }
            // The kernel's own map of RAM needs no table.
            Architecture::Arm | Architecture::CortexM | Architecture::LoongArch64 => {
                let physical = page.wrapping_sub(ram.offset) as u64;
                ram.locate(physical, PAGE).map(|_| Page { physical, is_users: false })
            }
            Architecture::Other => None,
        }?;
        match (self.allowed.get(), is_users) {
            (PageAccess::User, false) | (PageAccess::Kernel, true) => return None,
            (PageAccess::Undecided, true) => self.allowed.set(PageAccess::User),
            (PageAccess::Undecided, false) => self.allowed.set(PageAccess::Any),
            (PageAccess::Any, false) => self.allowed.set(PageAccess::Kernel),
            _ => {}
        }
        ram.locate(physical, PAGE)
    }
}

impl StackReader for PageReader {
    #[inline]
    fn read(&self, address: usize) -> Option<usize> {
        let word = self.pointer(Some(address).filter(|address| address.is_multiple_of(WORD))?)?;
        // SAFETY: the word is aligned, in a page of the RAM that `PageTables::new` was promised.
        Some(unsafe { word.read_volatile() })
    }

    #[inline]
    fn read_pair(&self, address: usize) -> Option<[usize; 2]> {
        let offset = address.wrapping_sub(self.last.get().0);
        if offset < PAGE - WORD && (offset | address).is_multiple_of(WORD) {
            let at = self.last.get().1.wrapping_add(offset);
            let pair = core::ptr::with_exposed_provenance::<usize>(at);
            // SAFETY: both words are aligned and in the last page, which is in that RAM. While there
            // is none, the offset and the address are not both aligned.
            return Some([0, 1].map(|nth| unsafe { pair.wrapping_add(nth).read_volatile() }));
        }
        Some([self.read(address)?, self.read(address.checked_add(WORD)?)?])
    }

    #[inline]
    fn words_from(&self, address: usize) -> &[AtomicUsize] {
        let first =
            Some(address).filter(|at| at.is_multiple_of(WORD)).and_then(|at| self.pointer(at));
        // SAFETY: the words are aligned, in a page of the RAM that `PageTables::new` was promised.
        first.map_or(&[], |first| unsafe {
            core::slice::from_raw_parts(first.cast(), (PAGE - address % PAGE) / WORD)
        })
    }

    #[inline]
    fn begin_walk(&mut self, is_user: Option<bool>, frames: &Frames<'_>) {
        self.restrict(is_user, frames);
    }

    #[inline]
    fn can_return_to(&self, word: usize, pc: usize) -> bool {
        let distance = match cfg!(target_arch = "aarch64") {
            // The high bits may hold a signature.
            true => (word as u32).abs_diff(pc as u32) as usize,
            false => word.abs_diff(pc),
        };
        // Boot code may have run at its physical address, which is mapped no more.
        if distance < NEAR || (self.tables.ram.start..self.tables.ram.end).contains(&word) {
            return true;
        }
        let allowed = self.allowed.replace(PageAccess::Any);
        let is_in_ram = self.turn_to(word & !(PAGE - 1)).is_some();
        self.last.set((NO_PAGE, 0));
        let is_kernels = self.allowed.replace(allowed) == PageAccess::Kernel;
        is_in_ram || is_kernels || allowed == PageAccess::User
    }

    #[inline(always)]
    fn end_walk(&self, frames: &mut Frames<'_>) {
        let Some((frame, address)) = frames.frame_to_check() else { return };
        let start = CodeCheck::start(address as u64) as usize;
        let read = |offset| {
            let bytes = self.pointer(start.wrapping_add(offset))?.cast::<u32>();
            // SAFETY: they are aligned, in a page of the RAM that `PageTables::new` was promised.
            Some(unsafe { bytes.read_volatile() }.to_ne_bytes())
        };
        frames.check = CodeCheck::new(frame, read).unwrap_or_default();
    }
}
