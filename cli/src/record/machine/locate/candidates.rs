//! The placements that a chunk of code may be of.

use super::builds::RELATED;
use super::{CodeMatch, Finding, Locator, Page, Placement};
use crate::Set;
use crate::record::machine::memory::{CHUNK, GuestMemory};
use crate::record::machine::ram::PAGE;
use crate::symbols::Executable;

/// Of the placements that the index gives, so many are compared with the page.
const MOST_COMPARED: usize = 64;
/// A module is small and may lie anywhere, so it must agree better than a kernel, and in so many
/// bytes: the first number until it has been seen to run, and then the second.
const MODULE_AGREEMENT: f64 = 0.6;
const FEWEST_BYTES: (u32, u32) = (20, 6);
/// Code that has so much of a file, at whatever distance, is of another build of it.
const RESEMBLING_BYTES: u32 = 96;
/// A shorter section may have no piece in the index.
const SHORT_SECTION: usize = 128;

impl Locator {
    /// For the chunk of `page` that holds `address`.
    pub(super) fn search(
        &mut self,
        memory: &GuestMemory<'_>,
        address: u64,
        page: &Page,
        is_user: bool,
    ) -> Finding {
        let start = address & !(CHUNK - 1);
        let chunk = &page[(start % PAGE) as usize..][..CHUNK as usize];
        let is_module = |of: &Placement| self.files[of.file].is_module();
        let is_here = |of: &Placement| {
            let own = start.wrapping_sub(of.bias);
            let overlaps = |&(first, code): &(u64, &[u8])| {
                own.wrapping_sub(first) < code.len() as u64 || first.wrapping_sub(own) < CHUNK
            };
            self.files[of.file].code.iter().any(overlaps) && !(is_user && is_module(of))
        };
        let is_copy = |of: &Placement| self.narrow_copies.values().any(|&to| to == Some(of.file));
        let as_linked = (0..self.files.len()).map(|file| Placement { file, bias: 0 });
        let as_linked = as_linked.filter(|of| !is_module(of) && !is_copy(of));
        let mut expected =
            Set::from_iter(self.placements.iter().copied().chain(as_linked).filter(is_here));

        // A folder may hold hundreds of stale builds of the kernel.
        let explains = |&of: &Placement| {
            let least = if self.builds.is_proven(memory, of, address) { RELATED } else { 1.0 };
            self.placements.contains(&of)
                && !is_module(&of)
                && self.holds(of, address)
                && self.agreement(of, address, page) >= least
        };
        let mut votes = Vec::new();
        if !is_user && expected.iter().any(explains) {
            expected.retain(|of| !self.is_bystander(of.file));
        } else {
            votes = self.index.search(address & !(PAGE - 1), page);
            expected.extend(self.short_sections(start, chunk).filter(|_| !is_user));
        }

        let expected_files = Set::from_iter(expected.iter().map(|of| of.file));
        let fits = |&of: &Placement| {
            let (same, all) = self.compare(of, address, page);
            let least = match of.bias.is_multiple_of(PAGE) {
                _ if is_module(&of) => {
                    let (first, later) = FEWEST_BYTES;
                    let is_seen = self.seen.contains(&self.files[of.file].file_id());
                    if same < if is_seen { later } else { first } {
                        return false;
                    }
                    MODULE_AGREEMENT
                }
                true if !is_user => RELATED,
                // Where a file is expected, code that has shifted is that of another build.
                false if !expected.contains(&of) && expected_files.contains(&of.file) => {
                    return false;
                }
                _ => 1.0,
            };
            f64::from(same) >= least * f64::from(all.max(1))
        };
        let voted = votes.iter().map(|of| of.0).filter(is_here).take(MOST_COMPARED);
        let all = Set::from_iter(expected.iter().copied().chain(voted));
        let mut candidates = Set::from_iter(all.iter().copied().filter(fits));
        // Programs that share this chunk may differ in the rest of its page, and take turns.
        if is_user && !candidates.is_empty() {
            // Others have their library's code too, at other addresses.
            let has_chunk = |&&of: &&Placement| self.agreement(of, address, chunk) == 1.0;
            let may_share =
                |of: &&Placement| of.bias.is_multiple_of(PAGE) || expected.contains(*of);
            candidates.extend(all.iter().filter(may_share).filter(has_chunk));
        }

        let is_resembled = |of: &&Placement| {
            let mut many = votes.iter().take_while(|(_, bytes)| *bytes >= RESEMBLING_BYTES);
            !self.is_bystander(of.file) && many.any(|(voted, _)| voted.file == of.file)
        };
        let may_scan = !memory.is_slow() || self.files_seen().any(Executable::is_for_firmware);
        let otherwise = match expected.iter().find(is_resembled).copied() {
            _ if is_user => CodeMatch::Unknown,
            Some(placement) => self.other_build(memory, placement, address),
            None if candidates.is_empty() && may_scan && self.drivers.hold(memory, address) => {
                CodeMatch::Firmware
            }
            None => CodeMatch::Unknown,
        };
        Finding { candidates: candidates.into_iter().map(|of| (of, None)).collect(), otherwise }
    }

    /// Of the modules that have been seen: each place at which `chunk` has all of a short section, or
    /// its end or start.
    fn short_sections(&self, start: u64, chunk: &[u8]) -> impl Iterator<Item = Placement> {
        let is_short = |&file: &usize| {
            let file = &self.files[file];
            file.is_module()
                && file.code_bytes() < SHORT_SECTION
                && self.seen.contains(&file.file_id())
        };
        let places = (0..self.files.len()).filter(is_short).flat_map(move |file| {
            let (own, code) = self.files[file].code[0];
            let offsets = 1 - code.len() as i64..CHUNK as i64;
            let bias = move |offset| start.wrapping_add_signed(offset).wrapping_sub(own);
            offsets.map(move |offset| Placement { file, bias: bias(offset) })
        });
        places.filter(move |&of| self.agreement(of, start, chunk) == 1.0)
    }
}
