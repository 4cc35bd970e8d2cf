//! Which frames of each stack are shown.

use anyhow::Result;

use super::pattern::Matches;
use super::plumbing::{Plumbing, plumbing};
use crate::model::catalog::{Catalog, FrameId, FunctionId, StackFrame};
use crate::model::function::Function;

/// The only frame of a stack whose own are all hidden.
const HIDDEN: &str = "[hidden]";

#[derive(Default)]
pub struct Appearance {
    pub hide: Vec<String>,
    /// These win over `hide` and `folds`.
    pub show: Vec<String>,
    /// Whether to take out plumbing and direct recursion.
    pub folds: bool,
    pub full_names: bool,
}

/// What is done with a function's frames.
#[derive(Clone, Copy, PartialEq)]
enum Rule {
    Show,
    Hide,
    /// Shown once where it calls itself.
    Once,
    Fold(Plumbing),
}

impl Appearance {
    pub fn apply(&self, catalog: &mut Catalog) -> Result<()> {
        catalog.has_full_names = self.full_names;
        let (hide, show) = (Matches::of(catalog, &self.hide)?, Matches::of(catalog, &self.show)?);
        if self.hide.is_empty() && !self.folds {
            return Ok(());
        }
        let rule = |(function, id): (&Function, u32)| match FunctionId(id) {
            // A marker says what a stack lacks, which no flag may hide.
            id if show.contains(id) || function.is_marker() => Rule::Show,
            id if hide.contains(id) => Rule::Hide,
            _ if self.folds => {
                plumbing(&function.name, &function.binary.name).map_or(Rule::Once, Rule::Fold)
            }
            _ => Rule::Show,
        };
        let rules: Vec<Rule> = catalog.functions().zip(0..).map(rule).collect();
        catalog.change_stacks(|catalog, frames| shown_frames(catalog, frames, &rules));
        Ok(())
    }
}

/// Both lists are leaf first.
fn shown_frames(catalog: &mut Catalog, frames: &[FrameId], rules: &[Rule]) -> Vec<FrameId> {
    let rule = |catalog: &Catalog, frame: FrameId| rules[catalog.frame(frame).function.0 as usize];
    let roots = frames.iter().rev().take_while(|&&id| matches!(rule(catalog, id), Rule::Fold(_)));
    let first_root = frames.len() - roots.count();
    let mut shown: Vec<FrameId> = Vec::new();
    for (depth, &id) in frames.iter().enumerate() {
        let StackFrame { function, inlined, .. } = *catalog.frame(id);
        let is_shown = match (rule(catalog, id), shown.last()) {
            (Rule::Hide, _) => false,
            // Plumbing keeps its own time, which is often that of a closure inlined into it.
            (Rule::Show, _) | (_, None) => true,
            (Rule::Fold(Plumbing::Anywhere), _) => false,
            (Rule::Fold(Plumbing::AtRoot), _) if depth >= first_root => false,
            (Rule::Fold(Plumbing::BeforeRustStarts), _)
                if rule(catalog, frames[depth - 1]) == Rule::Fold(Plumbing::RustStart) =>
            {
                false
            }
            (Rule::Fold(Plumbing::RustStart), _) => false,
            (_, Some(&callee)) => catalog.frame(callee).function != function,
        };
        if is_shown {
            shown.push(id);
        } else if let Some(callee) = shown.last_mut().filter(|_| !inlined)
            && catalog.frame(*callee).inlined
        {
            // What it was inlined into is gone.
            *callee =
                catalog.add_frame(StackFrame { inlined: false, ..catalog.frame(*callee).clone() });
        }
    }
    if shown.is_empty() {
        shown.push(catalog.add_marker(HIDDEN));
    }
    shown
}
