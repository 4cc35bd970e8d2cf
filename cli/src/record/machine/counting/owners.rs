//! Telling the plugin whose code a page is, and for how long that holds.

use std::ops::Range;

use foldhash::HashMap;
use tickprof_unwind::arch::Privilege;

use super::super::guest::Observation;
use super::super::modes::Mode;
use super::super::ram::PAGE;
use super::protocol::Answer;
use super::window::Window;
use crate::Set;
use crate::symbols::{Executable, Placement};

/// Code that no other file could take the place of may patch so many bytes, and keep its owner.
const PATCHED: u64 = 16;

pub type Page = [u8; PAGE as usize];

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Owner {
    pub placement: Option<Placement>,
    pub mode: Mode,
    pub privilege: Privilege,
    /// What the plugin's addresses have more than the CPU's, in an x86 segment with a base.
    pub base: u64,
}

/// Their numbers start at 1.
#[derive(Default)]
pub struct Owners {
    all: Set<Owner>,
    /// By file.
    edges: HashMap<usize, [Vec<u64>; 2]>,
}

impl Owners {
    pub fn get(&self, number: u32) -> Owner {
        let known = number.checked_sub(1).and_then(|index| self.all.get_index(index as usize));
        *known.unwrap_or(&Owner {
            placement: None,
            mode: Mode::Kernel,
            privilege: Privilege::Kernel,
            base: 0,
        })
    }

    /// For a CPU that was `seen` in `mode`, at the block that the plugin has at `address`, in `page`.
    pub fn answer(
        &mut self,
        (seen, address, page): (&Observation, u64, Option<&Page>),
        mode: Mode,
        files: &[Executable],
        window: Window<'_>,
    ) -> Answer {
        let (placement, base) = (seen.code.placement(), address.wrapping_sub(seen.cpu.pc));
        let owner = Owner { placement, mode, privilege: seen.cpu.privilege, base };
        let mut answer =
            Answer { owner: self.all.insert_full(owner).0 as u32 + 1, ..Answer::default() };
        let start = address & !(PAGE - 1);
        let whole = start..start.saturating_add(PAGE);
        let own = placement.map(|of| &files[of.file]);
        let is_rival = |file: &&Executable| own.is_none_or(|own| !own.is_namesake_of(file));
        let mut rivals = Vec::from_iter(files.iter().filter(is_rival));
        rivals.retain(|file| code_in(file, base, &whole).next().is_some());

        answer.range = whole.clone();
        if let Some(Placement { file, bias }) = placement {
            let bias = bias.wrapping_add(base);
            let parts = code_in(&files[file], bias, &whole).map(|(part, _)| part);
            answer.range = parts
                .reduce(|all, part| all.start.min(part.start)..all.end.max(part.end))
                .unwrap_or_default();
            let edges = self.edges.entry(file).or_insert_with(|| window.edges_in(&files[file]));
            answer.edges =
                edges.each_ref().map(|all| all.iter().map(|at| at.wrapping_add(bias)).collect());
        } else {
            // A file's code beside it is not this owner's.
            for (part, _) in rivals.iter().flat_map(|file| code_in(file, base, &whole)) {
                if part.end <= address {
                    answer.range.start = answer.range.start.max(part.end);
                } else if part.start > address {
                    answer.range.end = answer.range.end.min(part.start);
                }
            }
        }
        if rivals.is_empty() {
            (answer.is_local, answer.tolerance) = (placement.is_none(), PATCHED);
        }
        // Programs that share this page differ in another, so each block has to be asked about.
        let has_page = |file: &&Executable| {
            let offsets =
                |part: Range<u64>| (part.start - start) as usize..(part.end - start) as usize;
            let mut parts = code_in(file, base, &answer.range).peekable();
            parts.peek().is_some()
                && parts.all(|(part, bytes)| page.is_some_and(|page| page[offsets(part)] == *bytes))
        };
        // A folder may hold stale builds of the kernel, which never run.
        let may_change = |file: &&&Executable| mode == Mode::User || !file.is_found;
        if rivals.iter().filter(may_change).any(has_page) {
            answer.range = 0..0;
        }
        answer
    }
}

/// The addresses and the bytes of the file's code within `range`, if it is loaded at `bias`.
fn code_in<'a>(
    file: &'a Executable,
    bias: u64,
    range: &'a Range<u64>,
) -> impl Iterator<Item = (Range<u64>, &'a [u8])> {
    file.code.iter().filter_map(move |&(start, bytes)| {
        let start = start.wrapping_add(bias);
        let part = start.max(range.start)..start.saturating_add(bytes.len() as u64).min(range.end);
        let offsets = || (part.start - start) as usize..(part.end - start) as usize;
        (!part.is_empty()).then(|| (part.clone(), &bytes[offsets()]))
    })
}
