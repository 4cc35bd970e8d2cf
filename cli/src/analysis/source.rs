//! One function's source with its samples by line, and its hottest addresses.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::rc::Rc;

use serde::Serialize;

use super::flat::place;
use super::group::Group;
use super::rows::{Cost, Row};
use crate::Map;
use crate::input::source_code::{self, Found};
use crate::model::catalog::{FrameId, FunctionId};
use crate::model::profile::Profile;
use crate::model::tally::{Share, Tally};

/// Lines shown on each side of one with samples.
const CONTEXT: u32 = 3;

#[derive(Serialize)]
pub struct Listing {
    pub function: Row,
    pub files: Vec<File>,
    pub addresses: Vec<Address>,
}

#[derive(Serialize)]
pub struct File {
    pub path: Rc<str>,
    pub found: bool,
    /// Only another version of it was found, so its lines have no text.
    pub edited: bool,
    pub lines: Vec<Line>,
}

#[derive(Serialize)]
pub struct Line {
    pub line: u32,
    pub text: Option<String>,
    #[serde(rename = "self")]
    pub own: Share,
    pub total: Share,
}

/// An instruction of the function, or of something inlined into it.
#[derive(Serialize)]
pub struct Address {
    pub address: String,
    pub place: String,
    pub function: Rc<str>,
    #[serde(rename = "self")]
    pub own: Share,
}

impl Listing {
    /// `folders` are searched for source files that have moved.
    pub fn new(
        profile: &Profile,
        group: &Group,
        function: FunctionId,
        folders: &[PathBuf],
        most_addresses: usize,
    ) -> Self {
        let catalog = &profile.catalog;
        let mut itself = Cost::default();
        let mut files: BTreeMap<Rc<str>, BTreeMap<u32, Cost>> = BTreeMap::new();
        let mut leaves: Map<FrameId, Tally> = Map::default();
        for (number, (&stack, &tally)) in group.stacks.iter().enumerate() {
            let frames = catalog.stack(stack);
            let mut at_the_pc = true;
            for (depth, frame) in frames.iter().map(|&id| catalog.frame(id)).enumerate() {
                if frame.function == function {
                    itself.add(number, depth == 0, tally);
                    if let (Some(file), Some(line)) = (&frame.file, frame.line) {
                        let lines = files.entry(file.clone()).or_default();
                        lines.entry(line).or_default().add(number, depth == 0, tally);
                    }
                    if std::mem::take(&mut at_the_pc) {
                        *leaves.entry(frames[0]).or_default() += tally;
                    }
                }
                at_the_pc &= frame.inlined;
            }
        }
        leaves.sort_by(|&a, a_tally, &b, b_tally| {
            let earlier = catalog.frame(a).address.cmp(&catalog.frame(b).address);
            b_tally.weight.total_cmp(&a_tally.weight).then(earlier)
        });
        let address = |(&leaf, tally): (&FrameId, &Tally)| {
            let frame = catalog.frame(leaf);
            Address {
                address: format!("{:#x}", frame.address),
                place: place(frame),
                function: catalog.function(frame.function).label.clone(),
                own: tally.share_of(&group.total),
            }
        };
        let binary = &catalog.function(function).binary.path;
        let file = |(path, lines): (Rc<str>, BTreeMap<u32, Cost>)| {
            let version = source_code::expected(&profile.source_versions, &path, binary);
            let found = source_code::read(&path, folders, version);
            File::new(path, &lines, &found, &group.total)
        };
        Self {
            function: Row::new(catalog.function(function), &itself, group),
            files: files.into_iter().map(file).collect(),
            addresses: leaves.iter().take(most_addresses).map(address).collect(),
        }
    }
}

impl File {
    fn new(path: Rc<str>, costs: &BTreeMap<u32, Cost>, found: &Found, whole: &Tally) -> Self {
        let source = match found {
            Found::Text(text) => Some(String::from_utf8_lossy(text)),
            Found::Missing | Found::Edited => None,
        };
        let edited = matches!(found, Found::Edited);
        let texts: Vec<&str> = source.iter().flat_map(|source| source.lines()).collect();
        let around = |&line: &u32| {
            line.saturating_sub(CONTEXT).max(1)
                ..=line.saturating_add(CONTEXT).min(texts.len() as u32)
        };
        let shown: BTreeSet<u32> =
            costs.keys().flat_map(around).chain(costs.keys().copied()).collect();
        let line = |line: u32| {
            let cost = costs.get(&line).copied().unwrap_or_default();
            let text = texts.get((line as usize).wrapping_sub(1)).map(|&text| text.to_owned());
            Line { line, text, own: cost.own.share_of(whole), total: cost.total.share_of(whole) }
        };
        Self { path, found: source.is_some(), edited, lines: shown.into_iter().map(line).collect() }
    }
}
