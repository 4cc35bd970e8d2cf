//! One function's source with its samples by line, and its hottest addresses or its assembly.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::rc::Rc;

use serde::Serialize;

use super::assembly::Assembly;
use super::flat::place;
use super::group::Group;
use super::rows::{Cost, Counted, Row};
use super::spots::{Role, Spots, Sums};
use crate::Map;
use crate::input::source_code::{self, Found};
use crate::model::catalog::FunctionId;
use crate::model::profile::Profile;
use crate::model::tally::{Share, Tally};

/// Lines shown on each side of one with samples.
const CONTEXT: u32 = 3;

#[derive(Serialize)]
pub struct Listing {
    pub function: Row,
    pub files: Vec<File<Share>>,
    pub addresses: Vec<Address>,
    #[serde(flatten)]
    pub assembly: Assembly<Share>,
}

/// `T` is a figure.
#[derive(Serialize)]
pub struct File<T> {
    pub path: Rc<str>,
    pub found: bool,
    /// Only another version of it was found, so its lines have no text.
    pub edited: bool,
    pub lines: Vec<Line<T>>,
}

#[derive(Default, Serialize)]
pub struct Line<T> {
    pub line: u32,
    pub text: Option<String>,
    #[serde(rename = "self")]
    pub own: T,
    pub total: T,
    /// The part of `total` that is in calls which were not inlined.
    pub in_calls: T,
    /// That of all blocks with code of this line, where the assembly has blocks.
    pub at_most: T,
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

/// Reads each source file once.
pub struct Sources<'a> {
    profile: &'a Profile,
    /// Searched for files that have moved.
    folders: &'a [PathBuf],
    read: Map<Rc<str>, Found>,
}

impl Listing {
    /// `lists_all` adds the lines that have instructions and no samples.
    pub fn new(
        sources: &mut Sources<'_>,
        group: &Group,
        function: FunctionId,
        most_addresses: usize,
        lists_all: bool,
    ) -> Self {
        let (profile, catalog) = (sources.profile, &sources.profile.catalog);
        let sums = Sums::new(catalog, group, function);
        let is_own = |spot: &u32| sums.spots.all[*spot as usize].1 != Role::Caller;
        let share = |spots: &[u32]| {
            sums.over(spots)
                .share_of(&group.total)
                .exact_if(group.is_exact && spots.iter().all(is_own))
        };
        let mut itself = Cost::default();
        let mut leaves: Map<_, Tally> = Map::default();
        for (number, (&stack, &tally)) in group.stacks.iter().enumerate() {
            let own = super::spots::of_stack(catalog, stack);
            let mut own = own.filter(|&(frame, _)| catalog.frame(frame).function == function);
            let Some((_, role)) = own.next() else { continue };
            itself.add(number, role == Role::Leaf, tally);
            if role != Role::Caller {
                *leaves.entry(catalog.stack(stack)[0]).or_default() += tally;
            }
        }
        leaves.sort_by(|&a, a_tally, &b, b_tally| {
            let earlier = catalog.frame(a).address.cmp(&catalog.frame(b).address);
            b_tally.weight.total_cmp(&a_tally.weight).then(earlier)
        });
        let addresses = leaves.iter().take(most_addresses).map(|(&leaf, tally)| {
            let frame = catalog.frame(leaf);
            Address {
                address: format!("{:#x}", frame.address),
                place: place(frame),
                function: catalog.function(frame.function).label.clone(),
                own: group.own_share(*tally),
            }
        });
        let assembly = Assembly::new(profile, &sums.spots, function);
        Self {
            function: Counted::of(catalog, group).row(
                catalog.function(function),
                Some(function),
                &itself,
                group,
            ),
            files: sources.files(&sums.spots, function, &assembly, lists_all, share),
            addresses: addresses.collect(),
            assembly: assembly.summed(share),
        }
    }
}

impl<'a> Sources<'a> {
    pub fn new(profile: &'a Profile, folders: &'a [PathBuf]) -> Self {
        Self { profile, folders, read: Map::default() }
    }

    /// The function's lines that have samples, or with `lists_all` instructions, and those around.
    pub fn files<T>(
        &mut self,
        spots: &Spots,
        function: FunctionId,
        assembly: &Assembly<Vec<u32>>,
        lists_all: bool,
        sum: impl Fn(&[u32]) -> T,
    ) -> Vec<File<T>> {
        let catalog = &self.profile.catalog;
        let mut files: BTreeMap<Rc<str>, BTreeMap<u32, Line<Vec<u32>>>> = BTreeMap::new();
        for (spot, (frame, role)) in spots.of_function(function) {
            let frame = catalog.frame(frame);
            let Some((file, line)) = frame.file.clone().zip(frame.line) else { continue };
            let line = files.entry(file).or_default().entry(line).or_default();
            line.total.push(spot);
            line.own.extend((role == Role::Leaf).then_some(spot));
            line.in_calls.extend((role == Role::Caller).then_some(spot));
        }
        let places = assembly.instructions.iter().map(|of| (&of.file, of.line, of.block));
        for (file, line, block) in BTreeSet::from_iter(places) {
            let at_most = block.map_or(&[][..], |block| &assembly.blocks[block].at_most);
            let place = file.clone().zip(line).filter(|_| lists_all || !at_most.is_empty());
            let Some((file, line)) = place else { continue };
            files.entry(file).or_default().entry(line).or_default().at_most.extend(at_most);
        }
        let binary = &catalog.function(function).binary.path;
        let file = |(path, lines): (Rc<str>, _)| {
            let found = self.read.entry(path.clone()).or_insert_with(|| {
                let version = source_code::expected(&self.profile.source_versions, &path, binary);
                source_code::read(&path, self.folders, version)
            });
            File::new(path, &lines, found, &sum)
        };
        files.into_iter().map(file).collect()
    }
}

impl<T> File<T> {
    fn new(
        path: Rc<str>,
        spots: &BTreeMap<u32, Line<Vec<u32>>>,
        found: &Found,
        sum: impl Fn(&[u32]) -> T,
    ) -> Self {
        let source = match found {
            Found::Text(text) => Some(String::from_utf8_lossy(text)),
            Found::Missing | Found::Edited => None,
        };
        let edited = matches!(found, Found::Edited);
        let texts = source.iter().flat_map(|source| source.trim_start_matches('\u{feff}').lines());
        let texts = Vec::from_iter(texts);
        let around = |&line: &u32| {
            line.saturating_sub(CONTEXT).max(1)
                ..=line.saturating_add(CONTEXT).min(texts.len() as u32)
        };
        let shown: BTreeSet<u32> =
            spots.keys().flat_map(around).chain(spots.keys().copied()).collect();
        let none = Line::default();
        let line = |line: u32| {
            let of = spots.get(&line).unwrap_or(&none);
            let [own, total, in_calls, at_most] =
                [&of.own, &of.total, &of.in_calls, &of.at_most].map(|spots| sum(spots));
            let text = texts.get((line as usize).wrapping_sub(1)).map(|&text| text.to_owned());
            Line { line, text, own, total, in_calls, at_most }
        };
        Self { path, found: source.is_some(), edited, lines: shown.into_iter().map(line).collect() }
    }
}
