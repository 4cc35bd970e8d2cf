//! Whose time a kernel's is: each program's, in its own code, in the kernel and in firmware.

use serde::Serialize;

use super::filter::Selection;
use crate::Map;
use crate::model::profile::{Context, Mode};
use crate::model::tally::{Share, Tally};

/// Shares are of all that was chosen.
#[derive(Serialize)]
pub struct ProgramTime {
    #[serde(flatten)]
    pub whose: Whose,
    pub total: Share,
    pub own: Share,
    pub kernel: Share,
    pub firmware: Share,
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
#[serde(tag = "is", content = "program", rename_all = "snake_case")]
pub enum Whose {
    Named(String),
    /// Those that have no binary, or that the kernel has not told apart.
    Unnamed,
    /// Those past a limit, together.
    Others(usize),
    /// Interrupts, the kernel's own threads, and the boot.
    Nobody,
}

/// The heaviest `most`, and then the rest. Empty unless a kernel has run programs.
pub fn times(selection: &Selection<'_>, most: usize) -> Vec<ProgramTime> {
    let whose = |context: &Context| match context.program_name.as_deref() {
        Some(name) if !name.is_empty() => Whose::Named(name.into()),
        _ if context.program != 0 => Whose::Named(context.program.to_string()),
        _ if context.process.is_some() || context.mode(false) == Mode::User => Whose::Unnamed,
        _ => Whose::Nobody,
    };
    if selection.profile.summary.is_hosted() {
        return Vec::new();
    }
    let mut sums: Map<Whose, [Tally; 3]> = Map::default();
    for chosen in &selection.chosen {
        let context = &chosen.entry.context;
        let column = match context.mode(false) {
            Mode::User => 0,
            Mode::Kernel => 1,
            Mode::Firmware => 2,
        };
        sums.entry(whose(context)).or_default()[column] += chosen.tally;
    }
    let nobody = sums.shift_remove_entry(&Whose::Nobody).filter(|_| !sums.is_empty());
    let total = |parts: &[Tally; 3]| parts.iter().copied().sum::<Tally>();
    sums.sort_by(|_, a, _, b| total(b).weight.total_cmp(&total(a).weight));
    // A row for one other program might as well be its own.
    let rest = sums.split_off(if sums.len() > most.saturating_add(1) { most } else { sums.len() });
    let others = [0, 1, 2].map(|column| rest.values().map(|parts| parts[column]).sum());
    let others = (!rest.is_empty()).then_some((Whose::Others(rest.len()), others));
    let row = |(whose, parts): (Whose, [Tally; 3])| {
        let [own, kernel, firmware] = parts.map(|part| part.share_of(&selection.total));
        ProgramTime {
            whose,
            total: total(&parts).share_of(&selection.total),
            own,
            kernel,
            firmware,
        }
    };
    sums.into_iter().chain(others).chain(nobody).map(row).collect()
}
