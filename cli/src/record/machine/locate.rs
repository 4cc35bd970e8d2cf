//! Finding which binary the code at an address is of, and where that was loaded, by its bytes.

use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::fast::FixedState;

use super::memory::{CHUNK, Chunk, GuestMemory};
use super::ram::PAGE;
use crate::Set;
use crate::symbols::Executable;

/// The part of a kernel's page that must agree with its file. Kernels patch and relocate their code.
const ALIKE: f64 = 0.9;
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
}

impl Locator {
    pub fn new(files: Vec<Executable>) -> Self {
        let (placements, kernel_pages, chunks, differences) = Default::default();
        Self { files, placements, kernel_pages, chunks, differences }
    }

    /// After a reset, other code may lie where the kernel did.
    pub fn forget_kernel(&mut self) {
        self.kernel_pages.clear();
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
                return self
                    .tell_apart(memory, sharers)
                    .map_or(CodeMatch::Unknown, CodeMatch::Known);
            }
            Some(KnownChunk::Shared(_)) | None => {}
        }

        let Some(bytes) = memory.code::<{ PAGE as usize }>(address) else {
            return CodeMatch::Unknown;
        };
        let (candidates, resembled) = self.candidates(address, &bytes);
        let fitting = self.best_fitting(&candidates, address, &bytes, is_user);
        let code = match self.tell_apart(memory, fitting) {
            Some(placement) => CodeMatch::Known(placement),
            None => resembled.map_or(CodeMatch::Unknown, CodeMatch::Rebuilt),
        };

        let file = code.placement().map(|placement| placement.file);
        let others = Vec::from_iter(candidates.into_iter().filter(|of| Some(of.file) != file));
        if let CodeMatch::Known(placement) = code {
            self.placements.insert(placement);
            let is_rival = |other: &Placement| self.placements.contains(other) || other.bias == 0;
            // A module, or a program in the kernel's mode, may make way for another.
            let stays = placement.bias == 0 || Some(placement.file) == self.largest_named_file();
            if !is_user && stays && !others.iter().any(is_rival) {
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

    fn largest_named_file(&self) -> Option<usize> {
        let size = |file: &Executable| file.code.iter().map(|(_, code)| code.len()).sum::<usize>();
        let named = self.files.iter().enumerate().filter(|(_, file)| file.is_named);
        named.max_by_key(|(_, file)| size(file)).map(|(index, _)| index)
    }

    /// The placements that would put code at `address`, and a file that is expected there and has
    /// some of what its `page` holds.
    fn candidates(&self, address: u64, page: &[u8]) -> (Set<Placement>, Option<usize>) {
        let as_linked = (0..self.files.len()).map(|file| Placement { file, bias: 0 });
        let expected = as_linked.chain(self.placements.iter().copied());
        let expected = Set::from_iter(expected.filter(|&of| self.holds(of, address)));

        let mut needles = Vec::from_iter((0..page.len()).step_by(NEEDLE));
        needles.sort_by_key(|&offset| offset.abs_diff((address % PAGE) as usize));
        let needles = needles.into_iter().map(|offset| (offset, &page[offset..offset + NEEDLE]));
        let needles = needles.filter(|(_, bytes)| Set::from_iter(*bytes).len() >= NEEDLE_VARIETY);
        let (mut candidates, mut resembled) = (expected.clone(), None);
        for (offset, needle) in needles.take(MOST_NEEDLES) {
            let at = (address & !(PAGE - 1)) + offset as u64;
            for (file, executable) in self.files.iter().enumerate() {
                let is_expected = expected.iter().any(|expected| expected.file == file);
                for found in occurrences(executable, needle, at) {
                    let placement = Placement { file, bias: at.wrapping_sub(found) };
                    resembled = resembled.or(is_expected.then_some(file));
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
            let least = if is_user || !placement.bias.is_multiple_of(PAGE) { 1.0 } else { ALIKE };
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
            let address = difference?;
            let chunk: Chunk = memory.code(address)?;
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
