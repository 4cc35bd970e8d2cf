//! Finding which binary the code at an address is of, and where that was loaded, by its bytes.

use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::fast::FixedState;

use super::memory::{CHUNK, Chunk, GuestMemory};
use super::ram::PAGE;
use crate::Set;
use crate::symbols::{Change, Executable, changes};

/// Kernels patch and relocate their code. A page that agrees with a file this well is judged further,
/// by its build id or by function. Where neither can be had, it must be `ALIKE`.
const RELATED: f64 = 0.4;
const ALIKE: f64 = 0.9;
/// How often a debug file is compared with the code at its addresses, which may be a boot loader's.
const MOST_TRIES: u32 = 16;
/// The length of the pieces of code that are searched for, and how many different bytes make one
/// worth it.
const NEEDLE: usize = 16;
const NEEDLE_VARIETY: usize = 7;
const MOST_NEEDLES: usize = 12;
const MOST_HITS: usize = 8;
const MOST_REMEMBERED: usize = 1 << 17;

/// A binary where it was loaded. Adding `bias` to its addresses gives run-time ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Placement {
    pub file: usize,
    pub bias: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CodeMatch {
    Known(Placement),
    /// Another build of this file.
    Rebuilt(usize),
    Unknown,
}

impl CodeMatch {
    pub fn placement(self) -> Option<Placement> {
        if let Self::Known(placement) = self { Some(placement) } else { None }
    }
}

/// What is known of a chunk that has been seen before.
#[derive(Clone)]
enum KnownChunk {
    Settled(CodeMatch),
    /// Several files have it at this address, as programs do that share a library.
    Shared(Vec<Placement>),
}

pub struct Locator {
    pub files: Vec<Executable>,
    placements: Set<Placement>,
    /// A kernel's code stays where it is, so these pages are not read again.
    kernel_pages: HashMap<u64, Placement>,
    /// By a chunk's address and content, and whether it ran in user mode.
    chunks: HashMap<(u64, u64, bool), KnownChunk>,
    /// An address at which two placements differ, if there is one.
    differences: HashMap<(Placement, Placement), Option<u64>>,
    /// The files whose build id the machine has, and those that it has another build of.
    is_the_build: HashMap<usize, bool>,
    tries: HashMap<usize, u32>,
}

impl Locator {
    pub fn new(files: Vec<Executable>) -> Self {
        let (placements, kernel_pages, chunks, differences, is_the_build, tries) =
            Default::default();
        Self { files, placements, kernel_pages, chunks, differences, is_the_build, tries }
    }

    /// After a reset, other code may lie where the kernel did.
    pub fn forget_kernel(&mut self) {
        self.kernel_pages.clear();
        self.is_the_build.clear();
    }

    pub fn holds(&self, placement: Placement, address: u64) -> bool {
        self.files[placement.file].has_code_at(address.wrapping_sub(placement.bias))
    }

    /// Whether the code around `address` is that of `placement`, to the byte.
    pub fn is_loaded(&self, memory: &GuestMemory<'_>, placement: Placement, address: u64) -> bool {
        let agrees =
            |chunk: Chunk| self.agreement(placement, address & !(CHUNK - 1), &chunk) == 1.0;
        memory.code(address).is_some_and(agrees)
    }

    pub fn locate(&mut self, memory: &GuestMemory<'_>, address: u64, is_user: bool) -> CodeMatch {
        let page = address & !(PAGE - 1);
        if let Some(&placement) = self.kernel_pages.get(&page).filter(|_| !is_user)
            && self.holds(placement, address)
        {
            return CodeMatch::Known(placement);
        }
        let chunk: Option<Chunk> = if self.files.is_empty() { None } else { memory.code(address) };
        let Some(chunk) = chunk else { return CodeMatch::Unknown };
        let start = address & !(CHUNK - 1);
        let key = (start, FixedState::default().hash_one(chunk), is_user);
        match self.chunks.get(&key).cloned() {
            Some(KnownChunk::Settled(CodeMatch::Known(placement)))
                if !self.holds(placement, address) => {}
            Some(KnownChunk::Settled(code)) => return code,
            Some(KnownChunk::Shared(sharers))
                if sharers.iter().all(|&of| self.holds(of, address)) =>
            {
                let placement = self.tell_apart(memory, sharers);
                self.placements.extend(placement);
                return placement.map_or(CodeMatch::Unknown, CodeMatch::Known);
            }
            Some(KnownChunk::Shared(_)) | None => {}
        }

        let Some(bytes) = memory.code::<{ PAGE as usize }>(address) else {
            return CodeMatch::Unknown;
        };
        if let Some(placement) = self.proven_placement(address, &bytes).filter(|_| !is_user) {
            self.kernel_pages.insert(page, placement);
            return CodeMatch::Known(placement);
        }
        let (candidates, resembled) = self.candidates(address, &bytes, is_user);
        let fitting = self.best_fitting(&candidates, address, &bytes, is_user);
        let best = self.tell_apart(memory, fitting);
        let judged = best.map(|placement| self.judge(memory, placement, address, &bytes));
        let (code, is_whole_page) = match judged {
            Some(known @ (CodeMatch::Known(_), _)) => known,
            _ if !is_user && self.complete_debug_file(memory, address) => {
                return self.locate(memory, address, is_user);
            }
            judged => {
                judged.unwrap_or((resembled.map_or(CodeMatch::Unknown, CodeMatch::Rebuilt), false))
            }
        };

        let file = code.placement().map(|placement| placement.file);
        // A folder may hold hundreds of stale builds of the kernel.
        let counts = |of: &Placement| is_user || !self.is_bystander(of.file);
        let others =
            Vec::from_iter(candidates.into_iter().filter(|of| Some(of.file) != file && counts(of)));
        if let CodeMatch::Known(placement) = code {
            self.placements.insert(placement);
            let is_rival = |other: &Placement| self.placements.contains(other) || other.bias == 0;
            // A module, or a program in the kernel's mode, may make way for another.
            let stays = (placement.bias == 0 && !self.files[placement.file].is_found)
                || Some(placement.file) == self.largest_named_file();
            if !is_user && stays && is_whole_page && !others.iter().any(is_rival) {
                self.kernel_pages.insert(page, placement);
            }
        }
        let has_chunk = |&other: &Placement| self.agreement(other, start, &chunk) == 1.0;
        let rivals = Vec::from_iter(others.into_iter().filter(has_chunk));
        let seen = match code {
            _ if rivals.is_empty() => KnownChunk::Settled(code),
            CodeMatch::Known(placement) if is_user => {
                KnownChunk::Shared([vec![placement], rivals].concat())
            }
            _ => return code,
        };
        if self.chunks.len() >= MOST_REMEMBERED {
            self.chunks.clear();
        }
        self.chunks.insert(key, seen);
        code
    }

    /// The files that have been seen to run.
    pub fn files_seen(&self) -> impl Iterator<Item = &Executable> {
        let seen = Set::from_iter(self.placements.iter().map(|placement| placement.file));
        seen.into_iter().map(|file| &self.files[file])
    }

    /// Whether nothing says that `file` runs: neither the user, nor any sample so far.
    fn is_bystander(&self, file: usize) -> bool {
        let Executable { is_found, is_named, .. } = self.files[file];
        is_found && !is_named && self.placements.iter().all(|seen| seen.file != file)
    }

    /// That of a kernel whose build id has been seen, if it has this `page`, however patched.
    fn proven_placement(&self, address: u64, page: &[u8]) -> Option<Placement> {
        self.placements.iter().copied().find(|&placement| {
            self.is_the_build.get(&placement.file) == Some(&true)
                && self.holds(placement, address)
                && self.agreement(placement, address & !(PAGE - 1), page) >= RELATED
        })
    }

    /// Whether the names of `placement` hold around `address`, and whether they do in all its `page`.
    fn judge(
        &mut self,
        memory: &GuestMemory<'_>,
        placement: Placement,
        address: u64,
        page: &[u8],
    ) -> (CodeMatch, bool) {
        let Placement { file, bias } = placement;
        let start = address & !(PAGE - 1);
        let (agreement, executable) = (self.agreement(placement, start, page), &self.files[file]);
        let is_bystander = self.is_bystander(file);
        let other = if is_bystander { CodeMatch::Unknown } else { CodeMatch::Rebuilt(file) };
        match self.is_the_build.get(&file).copied() {
            Some(false) => return (other, false),
            _ if agreement == 1.0 => return (CodeMatch::Known(placement), true),
            _ => {}
        }
        if let Some(is_it) = executable.has_id_in(memory, bias) {
            self.is_the_build.insert(file, is_it);
            return (if is_it { CodeMatch::Known(placement) } else { other }, is_it);
        }
        let functions = changes(executable.binary(), start.wrapping_sub(bias), page);
        if functions.iter().any(|(_, change)| *change == Change::Moved) {
            // Twins have the same code, so even a page that agrees may have the wrong names.
            self.is_the_build.insert(file, false);
            self.kernel_pages.retain(|_, placement| placement.file != file);
            self.chunks.clear();
            return (other, false);
        }
        let (own, chunk) =
            (address.wrapping_sub(bias), (address & !(CHUNK - 1)).wrapping_sub(bias));
        let rewritten = || functions.iter().filter(|(_, change)| *change == Change::Rewritten);
        let holds = !rewritten()
            .any(|(of, _)| of.start < chunk.saturating_add(CHUNK) && chunk < of.end)
            && (agreement >= ALIKE || functions.iter().any(|(of, _)| of.contains(&own)));
        (if holds { CodeMatch::Known(placement) } else { other }, rewritten().next().is_none())
    }

    /// Gives a debug file the code that lies at `address`, if one describes that.
    fn complete_debug_file(&mut self, memory: &GuestMemory<'_>, address: u64) -> bool {
        self.files.iter_mut().enumerate().any(|(index, file)| {
            let tries = self.tries.entry(index).or_default();
            if *tries == MOST_TRIES || !file.lacks_code_at(address) {
                return false;
            }
            *tries += 1;
            file.with_code_from(memory).map(|whole| *file = whole).is_some()
        })
    }

    fn largest_named_file(&self) -> Option<usize> {
        let size = |file: &Executable| file.code.iter().map(|(_, code)| code.len()).sum::<usize>();
        let named = self.files.iter().enumerate().filter(|(_, file)| file.is_named);
        named.max_by_key(|(_, file)| size(file)).map(|(index, _)| index)
    }

    /// The placements that would put code at `address`, and a file that is expected there and has
    /// some of what its `page` holds.
    fn candidates(
        &self,
        address: u64,
        page: &[u8],
        is_user: bool,
    ) -> (Set<Placement>, Option<usize>) {
        let has_page = |&of: &Placement| {
            self.holds(of, address) && self.agreement(of, address & !(PAGE - 1), page) == 1.0
        };
        let is_explained = !is_user && self.placements.iter().any(has_page);
        let files = (0..self.files.len()).filter(|&of| !(is_explained && self.is_bystander(of)));
        let files = Vec::from_iter(files);
        let as_linked = files.iter().copied().map(|file| Placement { file, bias: 0 });
        let expected = as_linked.chain(self.placements.iter().copied());
        let expected = Set::from_iter(expected.filter(|&of| self.holds(of, address)));

        let mut needles = Vec::from_iter((0..page.len()).step_by(NEEDLE));
        needles.sort_by_key(|&offset| offset.abs_diff((address % PAGE) as usize));
        let needles = needles.into_iter().map(|offset| (offset, &page[offset..offset + NEEDLE]));
        let needles = needles.filter(|(_, bytes)| Set::from_iter(*bytes).len() >= NEEDLE_VARIETY);
        let (mut candidates, mut resembled) = (expected.clone(), None);
        for (offset, needle) in needles.take(MOST_NEEDLES) {
            let at = (address & !(PAGE - 1)) + offset as u64;
            for &file in &files {
                let is_expected = expected.iter().any(|expected| expected.file == file);
                for found in occurrences(&self.files[file], needle, at) {
                    let placement = Placement { file, bias: at.wrapping_sub(found) };
                    resembled =
                        resembled.or((is_expected && !self.is_bystander(file)).then_some(file));
                    // Where a file is expected, code that has shifted is that of another build.
                    let is_shifted = is_expected && !placement.bias.is_multiple_of(PAGE);
                    if self.holds(placement, address) && !is_shifted {
                        candidates.insert(placement);
                    }
                }
            }
        }
        (candidates, resembled)
    }

    /// One placement for each of the files that fit best.
    fn best_fitting(
        &self,
        candidates: &Set<Placement>,
        address: u64,
        page: &[u8],
        is_user: bool,
    ) -> Vec<Placement> {
        let score = |&placement: &Placement| {
            let least = if is_user || !placement.bias.is_multiple_of(PAGE) { 1.0 } else { RELATED };
            let agreement = self.agreement(placement, address & !(PAGE - 1), page);
            (agreement >= least).then_some((placement, agreement))
        };
        let scored = Vec::from_iter(candidates.iter().filter_map(score));
        let best = scored.iter().map(|(_, agreement)| *agreement).fold(0.0, f64::max);
        let mut files = Set::default();
        let best = scored.into_iter().filter(|&(of, score)| score == best && files.insert(of.file));
        best.map(|(placement, _)| placement).collect()
    }

    /// The part of `bytes`, read at `start`, that is as the file has it. Padding proves nothing.
    fn agreement(&self, placement: Placement, start: u64, bytes: &[u8]) -> f64 {
        let (mut same, mut all) = (0_u32, 0_u32);
        for &(address, code) in &self.files[placement.file].code {
            let ahead = address.wrapping_add(placement.bias).wrapping_sub(start) as i64;
            let skip = |distance: i64| usize::try_from(distance.max(0)).unwrap_or(usize::MAX);
            let ours = code.get(skip(ahead.saturating_neg())..).unwrap_or_default();
            let theirs = bytes.get(skip(ahead)..).unwrap_or_default();
            for (ours, theirs) in ours.iter().zip(theirs).filter(|pair| *pair != (&0, &0)) {
                (same, all) = (same + u32::from(ours == theirs), all + 1);
            }
        }
        f64::from(same) / f64::from(all.max(1))
    }

    /// Of files that agree with what has been read, the one that also does where they differ.
    fn tell_apart(
        &mut self,
        memory: &GuestMemory<'_>,
        mut fitting: Vec<Placement>,
    ) -> Option<Placement> {
        while let [.., one, other] = fitting[..] {
            let find = || self.difference(one, other).or_else(|| self.difference(other, one));
            let difference = self.differences.get(&(one, other)).copied().unwrap_or_else(find);
            self.differences.insert((one, other), difference);
            let read = |address| Some((address, memory.code::<{ CHUNK as usize }>(address)?));
            let Some((address, chunk)) = difference.and_then(read) else {
                return self.likeliest_build(&fitting);
            };
            let has_code = |&of: &Placement| self.holds(of, address);
            let agrees = |of: &Placement| {
                has_code(of) && self.agreement(*of, address & !(CHUNK - 1), &chunk) == 1.0
            };
            // A file that has no code there is right only if none of the others is.
            let is_proven = fitting.iter().any(agrees);
            fitting.retain(|of| if is_proven { agrees(of) } else { !has_code(of) });
        }
        fitting.pop()
    }

    /// Of files that cannot be told apart: the only one that the user gave, or else, among builds of
    /// one program, the one that has been seen or is newest.
    fn likeliest_build(&self, fitting: &[Placement]) -> Option<Placement> {
        let file = |of: &Placement| &self.files[of.file];
        let newest = fitting
            .iter()
            .max_by_key(|of| (!self.is_bystander(of.file), file(of).modified_nanos()))?;
        let gives_way = |of: &Placement| {
            of == newest
                || (self.is_bystander(of.file)
                    && (!file(newest).is_found || file(of).is_namesake_of(file(newest))))
        };
        fitting.iter().all(gives_way).then_some(*newest)
    }

    /// The first address at which `one` has code that `other` does not.
    fn difference(&self, one: Placement, other: Placement) -> Option<u64> {
        self.files[one.file].code.iter().find_map(|&(start, code)| {
            let addresses = (0..).map(|offset| start.wrapping_add(one.bias).wrapping_add(offset));
            let mut bytes = code.iter().zip(addresses);
            bytes.find(|&(&byte, at)| self.byte(other, at) != Some(byte)).map(|(_, at)| at)
        })
    }

    fn byte(&self, placement: Placement, address: u64) -> Option<u8> {
        self.files[placement.file].code.iter().find_map(|&(start, code)| {
            let offset = address.wrapping_sub(placement.bias).wrapping_sub(start);
            code.get(usize::try_from(offset).ok()?).copied()
        })
    }
}

/// Where the file has `needle`, which was read at `address`. A folder can hold far more code than a
/// stop has time to search, so its files are tried only whole pages away.
fn occurrences(file: &Executable, needle: &[u8], address: u64) -> Vec<u64> {
    let mut found = Vec::new();
    for &(start, code) in &file.code {
        let at = |offset: usize| start.wrapping_add(offset as u64);
        if file.is_named {
            found.extend(memchr::memmem::find_iter(code, needle).take(MOST_HITS).map(at));
        }
        let first = (address.wrapping_sub(start) % PAGE) as usize;
        let offsets = (first..code.len()).step_by(PAGE as usize);
        found.extend(offsets.filter(|&of| code[of..].starts_with(needle)).take(MOST_HITS).map(at));
    }
    found
}
