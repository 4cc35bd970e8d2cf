//! Finding which binary the code at an address is of, and where that was loaded, by its bytes.
//!
//! One address can mean other code in each address space, privilege level and segment, and at each
//! moment. So the chunk at the PC is read at every stop, and only what it holds is remembered.
//!
//! ```text
//! chunk ─▶ candidates ─▶ rivals: which of them it is ─▶ builds: whether its names hold
//! ```

mod builds;
mod candidates;
mod rivals;
mod uefi;

use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::fast::FixedState;
use tickprof_unwind::Memory as _;
use tickprof_unwind::code::Text;

use self::builds::Builds;
use self::uefi::Drivers;
use super::memory::{CHUNK, Chunk, GuestMemory};
use super::ram::PAGE;
use crate::Set;
pub use crate::symbols::Placement;
use crate::symbols::{CodeIndex, Executable};

/// How often a file without code is compared with the machine's, which may be a boot loader's.
const MOST_TRIES: u32 = 16;
/// How far from a page that is absent its program is looked for.
const NEAR_PAGES: i64 = 64;
const MOST_REMEMBERED: usize = 1 << 17;

type Page = [u8; PAGE as usize];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CodeMatch {
    Known(Placement),
    /// Another build of this file.
    Rebuilt(usize),
    /// Unknown, and part of a driver of UEFI's.
    Firmware,
    Unknown,
}

impl CodeMatch {
    pub fn placement(self) -> Option<Placement> {
        if let Self::Known(placement) = self { Some(placement) } else { None }
    }
}

/// What is known of a chunk that has been seen before.
struct Finding {
    /// Each with its verdict, once it has been judged.
    candidates: Vec<(Placement, Option<CodeMatch>)>,
    /// For an address that none of them has.
    otherwise: CodeMatch,
}

#[derive(Default)]
pub struct Locator {
    pub files: Vec<Executable>,
    /// Gives further files, when a user program turns out to be in none of these.
    pub look_further: Option<Box<dyn FnOnce() -> Vec<Executable>>>,
    index: CodeIndex,
    /// Those that have been seen to run, and their files by [id](Executable::file_id).
    placements: Set<Placement>,
    seen: Set<usize>,
    /// By a chunk's address and content, and whether it ran in user mode.
    chunks: HashMap<(u64, u64, bool), Finding>,
    /// Where reading takes a further stop, the kernel's pages are known by where they physically lie.
    kernel_pages: HashMap<(u64, u64), Placement>,
    /// An address at which two placements differ, if there is one.
    differences: HashMap<(Placement, Placement), Option<u64>>,
    builds: Builds,
    drivers: Drivers,
    /// For a file, its copy in 16 bits.
    narrow_copies: HashMap<usize, Option<usize>>,
    /// By file, and by whether it was at its own addresses.
    tries: HashMap<(usize, bool), u32>,
}

impl Locator {
    pub fn new(files: Vec<Executable>) -> Self {
        let mut locator = Self::default();
        locator.add(files);
        locator
    }

    fn add(&mut self, files: Vec<Executable>) {
        for part in files.into_iter().flat_map(Executable::into_parts) {
            self.index.add(self.files.len(), &part);
            self.files.push(part);
        }
    }

    /// After a reset, other code may lie where the kernel did.
    pub fn forget_kernel(&mut self) {
        self.builds = Builds::default();
        self.forget_findings();
    }

    fn forget_findings(&mut self) {
        self.chunks.clear();
        self.kernel_pages.clear();
    }

    pub fn holds(&self, placement: Placement, address: u64) -> bool {
        self.files[placement.file].has_code_at(address.wrapping_sub(placement.bias))
    }

    /// Whether the code around `address` is that of `placement` to the byte, or has not been paged in.
    pub fn is_loaded(&self, memory: &GuestMemory<'_>, placement: Placement, address: u64) -> bool {
        let agrees = |chunk: Chunk| self.agreement(placement, address, &chunk) == 1.0;
        memory.code(address).is_none_or(agrees)
    }

    pub fn locate(&mut self, memory: &GuestMemory<'_>, address: u64, is_user: bool) -> CodeMatch {
        if is_user {
            let code = self.locate_program(memory, address);
            let Some(look) = self.look_further.take_if(|_| code.placement().is_none()) else {
                return code;
            };
            self.add(look());
            self.forget_findings();
            return self.locate_program(memory, address);
        }
        // A kernel is loaded as a whole, so one chunk of it vouches for its callers.
        let proven = memory.proven.borrow().iter().copied().find(|&of| self.holds(of, address));
        if let Some(placement) = proven {
            return CodeMatch::Known(placement);
        }
        let page = address & !(PAGE - 1);
        let key = memory.is_slow().then(|| Some((page, memory.physical(page)?))).flatten();
        let code = match key.and_then(|key| self.kernel_pages.get(&key)) {
            Some(&placement) if self.holds(placement, address) => CodeMatch::Known(placement),
            _ => self.locate_by_chunk(memory, address, false),
        };
        if let CodeMatch::Known(placement) = code {
            memory.proven.borrow_mut().push(placement);
            let key = key.filter(|_| self.stays(placement, address));
            self.kernel_pages.extend(key.map(|key| (key, placement)));
        }
        code
    }

    /// A page that has not been paged in is that of the nearest one's file, if that has code there.
    fn locate_program(&mut self, memory: &GuestMemory<'_>, address: u64) -> CodeMatch {
        let is_present = |&at: &u64| memory.read(at, &mut [0]) == 1;
        if is_present(&address) {
            return self.locate_by_chunk(memory, address, true);
        }
        let on_side = |step: i64| {
            let mut pages = (1..=NEAR_PAGES).map(|pages| address.wrapping_add_signed(pages * step));
            let near: u64 = pages.find(is_present)? & !(PAGE - 1);
            self.locate_by_chunk(memory, near, true)
                .placement()
                .filter(|&of| self.holds(of, address))
        };
        let steps: [i64; 2] = [-(PAGE as i64), PAGE as i64];
        steps.into_iter().find_map(on_side).map_or(CodeMatch::Unknown, CodeMatch::Known)
    }

    /// A module, or a program in the kernel's mode, may make way for another.
    fn stays(&self, placement: Placement, address: u64) -> bool {
        let size = |of: &Placement| self.files[of.file].code_bytes();
        let is_rival = |other: &Placement| {
            other.file != placement.file
                && (self.holds(*other, address) || size(other) > size(&placement))
        };
        !self.files[placement.file].is_module() && !self.placements.iter().any(is_rival)
    }

    fn locate_by_chunk(&mut self, memory: &GuestMemory<'_>, at: u64, is_user: bool) -> CodeMatch {
        let Some::<Chunk>(chunk) = memory.code(at) else { return CodeMatch::Unknown };
        let key = (at & !(CHUNK - 1), FixedState::default().hash_one(chunk), is_user);
        let mut finding = self.chunks.remove(&key);
        let is_new = finding.is_none();
        if is_new {
            finding = memory.code(at).map(|page| self.search(memory, at, &page, is_user));
        }
        let Some(mut finding) = finding else { return CodeMatch::Unknown };

        let holding = finding.candidates.iter().map(|of| of.0).filter(|&of| self.holds(of, at));
        let chosen = self.tell_apart(memory, holding.collect(), is_user);
        let chosen = finding.candidates.iter_mut().find(|of| Some(of.0) == chosen);
        let code = chosen.map_or(finding.otherwise, |(placement, verdict)| {
            *verdict.get_or_insert_with(|| self.judge(memory, *placement, at, is_user))
        });
        if is_new && !is_user && self.complete_debug_file(memory, at, code) {
            return self.locate_by_chunk(memory, at, is_user);
        }
        if self.chunks.len() >= MOST_REMEMBERED {
            self.chunks.clear();
        }
        self.chunks.insert(key, finding);
        code.placement().into_iter().for_each(|placement| self.note(placement, is_user));
        code
    }

    fn note(&mut self, placement: Placement, is_user: bool) {
        let id = self.files[placement.file].file_id();
        // A file that runs puts its stale builds out of the question, and its small sections into it.
        if self.placements.insert(placement) && self.seen.insert(id) && !is_user {
            self.forget_findings();
        }
    }

    /// The same placement of a copy of its file that is read as 16-bit x86. It stands for the rest of
    /// the stack in `memory` too.
    pub fn in_16_bits(&mut self, memory: &GuestMemory<'_>, of: Placement) -> Option<Placement> {
        let file = *self.narrow_copies.entry(of.file).or_insert_with(|| {
            self.files.push(self.files[of.file].in_16_bits()?);
            Some(self.files.len() - 1)
        });
        let placement = Placement { file: file?, ..of };
        memory.proven.replace(vec![placement]);
        Some(placement)
    }

    /// The files that have been seen to run.
    pub fn files_seen(&self) -> impl Iterator<Item = &Executable> {
        let mut paths = Set::default();
        let files = self.placements.iter().map(|placement| &self.files[placement.file]);
        files.filter(move |file| paths.insert(file.path()))
    }

    /// Whether nothing says that `file` runs: neither the user, nor any sample so far.
    fn is_bystander(&self, file: usize) -> bool {
        let file = &self.files[file];
        !file.is_named && !self.seen.contains(&file.file_id())
    }

    /// Gives a debug file or a listing the code around `address`, if it describes that, and `code` is
    /// of no linked file with names.
    fn complete_debug_file(
        &mut self,
        memory: &GuestMemory<'_>,
        address: u64,
        code: CodeMatch,
    ) -> bool {
        let mut lacking =
            Vec::from_iter((0..self.files.len()).filter(|&of| self.files[of].code.is_empty()));
        let linked = code.placement().map(|of| of.file).filter(|&of| !self.files[of].is_module());
        let has_names = |file: usize| self.files[file].binary().has_names();
        let Some(arch) = memory.arch.filter(|_| !lacking.is_empty()) else { return false };
        if linked.is_some_and(has_names) || code == CodeMatch::Firmware {
            return false;
        }
        let around = (-2..=2).map(|pages| address.wrapping_add_signed(pages * PAGE as i64));
        let pages = around.filter_map(|at| Some((at & !(PAGE - 1), memory.code(at)?)));
        let pages: Vec<(u64, Page)> = pages.collect();
        let code = Vec::from_iter(pages.iter().map(|(start, page)| (*start, &page[..])));
        let targets = Text::new(arch, code).call_targets().collect();
        lacking.sort_by_key(|&of| std::cmp::Reverse(self.files[of].worth()));
        for number in lacking {
            let file = &self.files[number];
            let by_calls = file.bias_by_calls(&targets);
            let bias = by_calls.unwrap_or(0);
            let tries = self.tries.entry((number, by_calls.is_some())).or_default();
            if *tries == MOST_TRIES || !file.lacks_code_at(address.wrapping_sub(bias)) {
                continue;
            }
            *tries += 1;
            let Some(whole) = file.with_code_from(memory, arch, bias) else { continue };
            self.index.add(number, &whole);
            self.files[number] = whole;
            let placement = Placement { file: number, bias };
            self.builds.prove(memory, placement, address);
            self.note(placement, false);
            return true;
        }
        false
    }

    /// The part of `bytes`, the aligned piece that holds `address`, that is as the file has it.
    /// Padding proves nothing, and neither does what a loader fills in.
    fn agreement(&self, placement: Placement, address: u64, bytes: &[u8]) -> f64 {
        let (same, all) = self.compare(placement, address, bytes);
        f64::from(same) / f64::from(all.max(1))
    }

    fn compare(&self, placement: Placement, address: u64, bytes: &[u8]) -> (u32, u32) {
        let start = (address & !(bytes.len() as u64 - 1)).wrapping_sub(placement.bias);
        let (mut same, mut all) = (0, 0);
        self.files[placement.file].lay_over(start, bytes.len(), |offset, own, is_relocated| {
            if !is_relocated && (own, bytes[offset]) != (0, 0) {
                (same, all) = (same + u32::from(own == bytes[offset]), all + 1);
            }
        });
        (same, all)
    }
}
