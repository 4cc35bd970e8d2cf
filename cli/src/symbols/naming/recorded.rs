//! Stacks as a recording names them, and what binaries that are given later can add.

use std::rc::Rc;

use foldhash::HashMap;
use tickprof::format::{self, Flags, Unmasking};

use super::frame::{
    FrameKind, FrameTable, Location, LocationId, MOST_ALIASES, NamedFrame, NamedPart, NamedStack,
};
use crate::model::function::Definition;
use crate::model::recording::Recorded;
use crate::model::stack::{ENDINGS, RawStack};
use crate::model::units::percent;
use crate::model::warning::Warning;

/// Stands for a function whose line of the recording was lost.
const LOST: &str = "[name lost]";
/// Binaries are loaded at whole pages, so an address has the same offset in one with or without them.
const PAGE: u64 = 4096;
/// How many locations repairing may add or take out in one place.
const MOST_MENDED: usize = 3;

/// Those that the right binaries make untrue.
const ABOUT_NAMES: [&str; 5] =
    ["missing_binary", "wrong_binary", "stripped", "missing_debug_file", "foreign_code"];

pub struct RecordedNames<'a> {
    recorded: &'a Recorded,
    /// Whether the user gave binaries.
    pub has_binaries: bool,
    /// Whether a binary's lines came without some of its inlined calls.
    lacked_debug_file: bool,
    /// By their ids in the recording, each with whether it is whole.
    locations: HashMap<u64, (LocationId, bool)>,
    samples: f64,
    /// Those that lost names to damage.
    damaged_samples: f64,
}

impl<'a> RecordedNames<'a> {
    pub fn new(recorded: &'a Recorded, has_binaries: bool) -> Self {
        let lacked_debug_file =
            recorded.warnings().iter().any(|of| of.kind() == "missing_debug_file");
        let (locations, samples, damaged_samples) = Default::default();
        Self { recorded, has_binaries, lacked_debug_file, locations, samples, damaged_samples }
    }

    /// `None` if its line was lost. `count` is how many samples had it.
    pub fn stack(
        &mut self,
        table: &mut FrameTable,
        stack: &RawStack<'_>,
        count: u64,
    ) -> Option<NamedStack> {
        let recorded = self.recorded.stack(stack).filter(|stack| !stack.locations.is_empty());
        let mut is_whole = recorded.is_some();
        let mut part = |ids: &[u64], ending: u64| {
            let locations = ids.iter().map(|&id| self.location(table, id));
            NamedPart {
                locations: locations.inspect(|of| is_whole &= of.1).map(|of| of.0).collect(),
                ending: Flags::from_bits_truncate(ending as u16) & ENDINGS,
            }
        };
        let named = recorded.map(|stack| NamedStack {
            parts: [
                part(&stack.locations, stack.ending),
                part(&stack.user_locations, stack.user_ending),
            ],
            is_idle: stack.idle != 0,
            follows_unmasking: match stack.unmasking {
                Unmasking::Unknown => None,
                known => Some(known == Unmasking::Yes),
            },
        });
        self.samples += count as f64;
        self.damaged_samples += if is_whole { 0.0 } else { count as f64 };
        named.filter(|_| is_whole || !self.has_binaries)
    }

    fn location(&mut self, table: &mut FrameTable, id: u64) -> (LocationId, bool) {
        let recording = &self.recorded.recording;
        *self.locations.entry(id).or_insert_with(|| {
            let lost = format::Location { frames: vec![0; 3].into(), ..Default::default() };
            let location = recording.locations.get(&id).filter(|of| of.frames.len() >= 3);
            let format::Location { address, handles_traps, ref frames, .. } =
                *location.unwrap_or(&lost);
            let (frames, mut is_whole) = (frames.as_chunks().0, true);
            let frame = |(&[function, file, line], place): (&[u64; 3], usize)| {
                let function = recording.functions.get(&function);
                is_whole &= function.is_some();
                let frame = match function {
                    None => table.plain(FrameKind::Marker, LOST, "", 0),
                    Some(function) => NamedFrame {
                        name: table.text(&String::from_utf8_lossy(&function.name)),
                        aliases: (function.aliases.iter().take(MOST_ALIASES))
                            .filter_map(|&id| recording.text(id))
                            .collect(),
                        module: recording.text(function.module).unwrap_or_default(),
                        binary: recording.text(function.binary).unwrap_or_default(),
                        has_unique_name: function.unique != 0,
                        definition: recording.text(function.file).map(|file| Definition {
                            file,
                            rank: function.rank as u32,
                            line: source_line(function.line),
                        }),
                        file: recording.text(file),
                        line: source_line(line),
                        address,
                        inlined: place < frames.len(),
                        kind: function.kind,
                    },
                };
                table.add(frame)
            };
            let frames = frames.iter().zip(1..).map(frame).collect();
            (table.add_location(Location { frames, handles_traps: handles_traps != 0 }), is_whole)
        })
    }

    /// Whether the binary at `path` has nothing to add to its recorded names.
    pub fn is_complete(&self, path: &str) -> bool {
        !self.lacked_debug_file && self.recorded.recording.has_lines_of(path)
    }

    /// Whether `found`, from a binary that was given now, is to replace `recorded`.
    fn gives_way(&self, recorded: &NamedFrame, found: &NamedFrame) -> bool {
        let is_named = |frame: &NamedFrame| frame.kind == FrameKind::Function;
        let is_open = match recorded.kind {
            FrameKind::Function | FrameKind::Unnamed => !self.is_complete(&recorded.binary),
            FrameKind::Foreign => true,
            FrameKind::Generated | FrameKind::Marker => false,
        };
        is_open
            && is_named(found) >= is_named(recorded)
            && found.line.is_some() >= recorded.line.is_some()
    }

    /// Leaves the better of each location in `found`, which the binaries gave. `has_image` says
    /// which of its locations were in one. Returns which of them keep a recorded name.
    pub fn merge(
        &self,
        table: &FrameTable,
        recorded: &NamedPart,
        found: &mut NamedPart,
        has_image: &[bool],
        was_mended: bool,
    ) -> Vec<bool> {
        let [old, new] = [recorded, &*found]
            .map(|part| Vec::from_iter(part.locations.iter().map(|&id| table.outermost(id))));
        let pairs = pair(&old, &new);
        let takes_new = |&(from, to): &(usize, usize)| match new[to].kind {
            // Without the kernel, it could not be told what lies outside it.
            FrameKind::Foreign => {
                old[from].kind == FrameKind::Unnamed && old[from].binary.is_empty()
            }
            _ => has_image[to] && self.gives_way(old[from], new[to]),
        };
        let mut is_recorded = vec![false; new.len()];
        for pair @ &(from, to) in &pairs {
            is_recorded[to] = !takes_new(pair) && old[from].kind == FrameKind::Function;
        }
        // Repairing needs the leaf's code most. Other stacks differ only in a marker at the root.
        let keeps_shape =
            if was_mended { pairs.first().is_some_and(takes_new) } else { new.len() < old.len() };
        let mut merged = if keeps_shape { found.clone() } else { recorded.clone() };
        for pair @ &(from, to) in &pairs {
            merged.locations[if keeps_shape { to } else { from }] =
                if takes_new(pair) { found.locations[to] } else { recorded.locations[from] };
        }
        *found = merged;
        is_recorded
    }

    /// The name and the path of the kernel, or of the main program.
    pub fn main_binary(&self) -> Option<(Rc<str>, Rc<str>)> {
        let (member, recording) = (self.recorded.member()?, &self.recorded.recording);
        Some((recording.text(member.module)?, recording.text(member.binary).unwrap_or_default()))
    }

    /// The recording's warnings, brought up to date with those that were `found` now.
    pub fn finish(self, mut found: Vec<Warning>) -> Vec<Warning> {
        let mut warnings = self.recorded.warnings().to_vec();
        let is_of_flag = |of: &Warning| matches!(of, Warning::NoIdleFunction { .. });
        if self.has_binaries {
            warnings.retain(|warning| !ABOUT_NAMES.contains(&&*warning.kind()));
            found
                .retain(|new| is_of_flag(new) || warnings.iter().all(|of| of.kind() != new.kind()));
            // Names that the recording has whole are not taken from such a file.
            found.retain(|new| match new {
                Warning::NewerBinary { path } | Warning::CodeDiffers { path, .. } => {
                    !self.is_complete(path)
                }
                _ => true,
            });
            return [found, warnings].concat();
        }
        warnings.extend(found.into_iter().filter(is_of_flag));
        let percent = percent(self.damaged_samples, self.samples).ceil() as u64;
        warnings.extend((percent > 0).then_some(Warning::LostNames { percent }));
        warnings
    }
}

fn source_line(number: u64) -> Option<u32> {
    u32::try_from(number).ok().filter(|&line| line != 0)
}

/// The indices of the frames that stand for one address, in two namings of a stack.
fn pair(old: &[&NamedFrame], new: &[&NamedFrame]) -> Vec<(usize, usize)> {
    let mut pairs = Vec::new();
    let mut next = 0;
    for (from, old) in old.iter().enumerate().filter(|(_, of)| of.kind != FrameKind::Marker) {
        let is_same = |&to: &usize| {
            let is_leaf = (from, to) == (0, 0);
            new[to].kind != FrameKind::Marker
                && (is_leaf || new[to].address % PAGE == old.address % PAGE)
        };
        if let Some(to) = (next..new.len()).take(MOST_MENDED + 1).find(is_same) {
            pairs.push((from, to));
            next = to + 1;
        }
    }
    pairs
}
