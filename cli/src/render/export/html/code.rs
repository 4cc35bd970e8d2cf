//! The source and the assembly that a page holds.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Serialize;

use crate::analysis::assembly::Assembly;
use crate::analysis::code_owner::{Owner, owners};
use crate::analysis::group::Group;
use crate::analysis::source::{File, Sources};
use crate::analysis::spots::Spots;
use crate::analysis::warnings::about_lines;
use crate::model::catalog::FunctionId;
use crate::model::profile::Profile;
use crate::render::text::escape;
use crate::render::views::source::{NO_CODE, NO_LINES, missing, shown_line};
use crate::render::warnings::messages;

/// In all, of source and of assembly.
const MOST_LINES: usize = 40_000;
const MOST_FUNCTIONS: usize = 1000;
/// A function's own weight counts so many times what it has in its callees.
const OWN_WEIGHT: f64 = 5.0;

/// Its figures are lists of spots.
#[derive(Serialize)]
pub struct Code {
    note: String,
    files: Vec<File<Vec<u32>>>,
    headings: Vec<String>,
    #[serde(flatten)]
    assembly: Assembly<Vec<u32>>,
}

/// That of the hottest functions, by their ids. `folders` hold source files that have moved.
pub fn of_hottest(
    profile: &Profile,
    group: &Group,
    spots: &Spots,
    folders: &[PathBuf],
) -> BTreeMap<u32, Code> {
    let catalog = &profile.catalog;
    let mut heats =
        Vec::from_iter(catalog.functions().zip(0..).map(|(_, id)| (0.0, FunctionId(id))));
    for (&stack, tally) in &group.stacks {
        for (depth, id) in catalog.calls(stack).enumerate() {
            heats[id.0 as usize].0 += tally.weight * if depth == 0 { OWN_WEIGHT } else { 1.0 };
        }
    }
    let owners: Vec<Owner> = owners(profile);
    heats.retain(|&(_, id)| {
        spots.of_function(id).next().is_some() && owners[id.0 as usize] != Owner::Marker
    });
    heats.sort_by(|a, b| b.0.total_cmp(&a.0));
    let (mut sources, mut lines) = (Sources::new(profile, folders), 0);
    let all = heats.into_iter().take(MOST_FUNCTIONS).map(|(_, function)| {
        let assembly = Assembly::new(profile, spots, function);
        let files = sources.files(spots, function, &assembly, true, <[u32]>::to_vec);
        (function.0, Code::new(profile, files, assembly))
    });
    all.take_while(|(_, code)| {
        let own: usize = code.files.iter().map(|file| file.lines.len()).sum();
        let has_room = lines < MOST_LINES;
        lines += own + code.assembly.instructions.len();
        has_room
    })
    .collect()
}

impl Code {
    fn new(
        profile: &Profile,
        mut files: Vec<File<Vec<u32>>>,
        mut assembly: Assembly<Vec<u32>>,
    ) -> Self {
        for text in files.iter_mut().flat_map(|file| &mut file.lines).flat_map(|of| &mut of.text) {
            *text = escape(&shown_line(Some(text))).into_owned();
        }
        for instruction in &mut assembly.instructions {
            let texts = instruction.inlined.iter_mut().chain([&mut instruction.text]);
            texts.for_each(|text| *text = escape(text).into_owned());
        }
        let summary = &profile.summary;
        let blocks = messages(about_lines(summary).as_slice(), summary).into_iter();
        let lacks = [(files.is_empty(), NO_LINES), (assembly.instructions.is_empty(), NO_CODE)];
        let lacks = lacks.into_iter().filter(|of| of.0).map(|(_, text)| text.to_owned());
        let note = Vec::from_iter(lacks.chain(blocks.map(|of| format!("Note: {}.", of.text))));
        let headings = files.iter().map(|of| format!("{}{}", escape(&of.path), missing(of)));
        Self { note: note.join(" "), headings: headings.collect(), files, assembly }
    }
}
