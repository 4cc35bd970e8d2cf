//! One line for each stack: its frames from the root, joined by `;`, then its weight.

use std::collections::BTreeMap;
use std::io::{self, Write};

use super::root;
use crate::analysis::group::Group;
use crate::model::code::Code;
use crate::render::text::escape;

/// What stands for the characters of a name that a reader would take as syntax.
#[derive(Clone, Copy)]
pub struct StandIns {
    pub semicolon: char,
    pub space: char,
}

const FOR_FILES: StandIns = StandIns { semicolon: ':', space: '_' };

impl StandIns {
    pub fn frame(self, name: &str) -> String {
        let mut name = escape(name).replace(';', self.semicolon.encode_utf8(&mut [0; 4]));
        // A last word that is a number reads as a second weight, and `# ` starts a comment.
        let is_number = |word: &str| word.chars().all(|c| c.is_ascii_digit() || c == '.');
        let before_number = name.rfind(' ').filter(|&at| is_number(&name[at + 1..]));
        for at in [before_number, name.starts_with("# ").then_some(1)].into_iter().flatten() {
            if name[at..].starts_with(' ') {
                name.replace_range(at..=at, self.space.encode_utf8(&mut [0; 4]));
            }
        }
        if name.trim().is_empty() { "[unnamed]".to_owned() } else { name }
    }
}

/// The weight of each distinct line, in order. `labels` has one for each function.
pub fn lines<'a>(
    code: &Code,
    labels: impl Iterator<Item = &'a str>,
    groups: &[Group],
    stand_ins: StandIns,
) -> BTreeMap<String, f64> {
    let names: Vec<String> = labels.map(|label| stand_ins.frame(label)).collect();
    let mut lines = BTreeMap::new();
    for group in groups {
        let roots: Vec<_> = group.names.iter().map(|name| stand_ins.frame(&root(name))).collect();
        for (&stack, tally) in &group.stacks {
            let calls = code.calls(stack).rev().map(|function| &names[function.0 as usize]);
            let frames: Vec<&str> = roots.iter().chain(calls).map(String::as_str).collect();
            *lines.entry(frames.join(";")).or_default() += tally.weight;
        }
    }
    lines
}

pub fn write(out: &mut dyn Write, code: &Code, groups: &[Group]) -> io::Result<()> {
    let lines = lines(code, code.labels(), groups, FOR_FILES);
    lines.iter().try_for_each(|(line, weight)| writeln!(out, "{line} {}", weight.round() as u64))
}
