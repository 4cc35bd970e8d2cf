//! Judging whether code that differs from a file is that build, patched, or another.
//!
//! A hypervisor's guest may be another build of its host, at the same addresses. So a verdict is on
//! one copy of a file, which is known by where it physically lies.

use foldhash::HashMap;

use super::{CodeMatch, Locator, Page, Placement};
use crate::record::machine::memory::{CHUNK, GuestMemory};
use crate::record::machine::ram::PAGE;
use crate::symbols::{Change, changes};

/// Kernels patch and relocate their code. A page that agrees with a file this well is judged further,
/// by its build id or by function. Where neither can be had, it must be `ALIKE`.
pub const RELATED: f64 = 0.4;
const ALIKE: f64 = 0.9;

#[derive(Clone, Copy, PartialEq)]
enum Verdict {
    /// Nothing has spoken against it.
    Fits,
    Proven,
    Refuted,
}

/// By file, and by what its addresses lack to be physical ones.
#[derive(Default)]
pub struct Builds(HashMap<(usize, u64), Verdict>);

fn copy(memory: &GuestMemory<'_>, placement: Placement, address: u64) -> (usize, u64) {
    let physical = memory.physical(address).unwrap_or(address);
    (placement.file, physical.wrapping_sub(address).wrapping_add(placement.bias))
}

impl Builds {
    pub fn prove(&mut self, memory: &GuestMemory<'_>, placement: Placement, address: u64) {
        self.0.insert(copy(memory, placement, address), Verdict::Proven);
    }

    pub fn is_proven(&self, memory: &GuestMemory<'_>, placement: Placement, address: u64) -> bool {
        self.0.get(&copy(memory, placement, address)) == Some(&Verdict::Proven)
    }
}

impl Locator {
    /// Whether the names of `placement` hold in the chunk at `address`.
    pub(super) fn judge(
        &mut self,
        memory: &GuestMemory<'_>,
        placement: Placement,
        address: u64,
        is_user: bool,
    ) -> CodeMatch {
        let Some::<Page>(page) = memory.code(address) else { return CodeMatch::Unknown };
        let agreement = self.agreement(placement, address, &page);
        if is_user {
            return if agreement == 1.0 { CodeMatch::Known(placement) } else { CodeMatch::Unknown };
        }
        let (copy, file) = (copy(memory, placement, address), &self.files[placement.file]);
        let verdict = match self.builds.0.get(&copy) {
            Some(&verdict @ (Verdict::Proven | Verdict::Refuted)) => Some(verdict),
            _ if agreement == 1.0 => Some(Verdict::Fits),
            _ => match file.has_id_in(memory, placement.bias) {
                Some(is_it) => Some(if is_it { Verdict::Proven } else { Verdict::Refuted }),
                None => self.judge_functions(placement, address, page, agreement),
            },
        };
        // A module's place may hold its next build a moment later.
        if let Some(verdict) = verdict.filter(|_| !file.is_module())
            && self.builds.0.insert(copy, verdict) != Some(verdict)
            && verdict == Verdict::Refuted
        {
            // Twins have the same code, so even a page that agrees may have the wrong names.
            self.forget_findings();
        }
        match verdict {
            Some(Verdict::Fits | Verdict::Proven) => CodeMatch::Known(placement),
            Some(Verdict::Refuted) | None => self.other_build(memory, placement, address),
        }
    }

    /// `None` if only this chunk is not the file's.
    fn judge_functions(
        &self,
        placement: Placement,
        address: u64,
        mut page: Page,
        agreement: f64,
    ) -> Option<Verdict> {
        let file = &self.files[placement.file];
        let start = (address & !(PAGE - 1)).wrapping_sub(placement.bias);
        file.lay_over(start, page.len(), |offset, own, is_relocated| {
            if is_relocated {
                page[offset] = own;
            }
        });
        let mut functions = changes(file.binary(), start, &page);
        functions.retain(|(function, _)| file.has_code_at(function.start));
        if functions.iter().any(|(_, change)| *change == Change::Moved) {
            return Some(Verdict::Refuted);
        }
        let chunk = (address & !(CHUNK - 1)).wrapping_sub(placement.bias);
        functions.retain(|(of, _)| of.start < chunk.saturating_add(CHUNK) && chunk < of.end);
        let is_rewritten = functions.iter().any(|(_, change)| *change == Change::Rewritten);
        (!is_rewritten && (agreement >= ALIKE || !functions.is_empty())).then_some(Verdict::Fits)
    }

    /// For code that resembles `placement`, and is not it.
    pub(super) fn other_build(
        &self,
        memory: &GuestMemory<'_>,
        placement: Placement,
        address: u64,
    ) -> CodeMatch {
        let (file, place) = copy(memory, placement, address);
        let runs_elsewhere = (self.builds.0.iter())
            .any(|(&(of, at), &verdict)| of == file && at != place && verdict != Verdict::Refuted);
        match runs_elsewhere || self.is_bystander(file) || self.files[file].is_module() {
            true => CodeMatch::Unknown,
            false => CodeMatch::Rebuilt(file),
        }
    }
}
