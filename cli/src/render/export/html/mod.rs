//! One page to explore a profile in, which needs no server and no network.
//!
//! Its script, in `page/`, only adds up and draws. `page/types.d.ts` describes what it is given.

mod changes;
mod code;
mod columns;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::read::DeflateEncoder;
use serde::Serialize;
use serde_json::json;

use self::changes::Changes;
use self::columns::Columns;
use crate::analysis::diff::Comparison;
use crate::analysis::filter::Selection;
use crate::analysis::flat::{Flat, RowKey};
use crate::analysis::group::{Group, Grouper};
use crate::analysis::parts;
use crate::analysis::paths::Paths;
use crate::analysis::report::View;
use crate::analysis::short_names::ShortNames;
use crate::analysis::slices::Slices;
use crate::analysis::spots::Spots;
use crate::analysis::tracks::{State, Tracks};
use crate::analysis::warnings::about_selection;
use crate::model::catalog::FunctionId;
use crate::model::measure::Measure;
use crate::model::units::percent;
use crate::model::warning::Warning;
use crate::render::text::escape;
use crate::render::views::{diff, header, report};
use crate::render::warnings::{Message, messages};
use crate::{Map, Set};

pub const PAGE_START: &str = "<!doctype html>\n<html lang=\"en\" data-made-by=\"tickprof\">";

/// Each comes after those that it imports.
const SCRIPTS: [&str; 8] = [
    include_str!("page/data.js"),
    include_str!("page/sums.js"),
    include_str!("page/show.js"),
    include_str!("page/flame.js"),
    include_str!("page/timeline.js"),
    include_str!("page/tables.js"),
    include_str!("page/code.js"),
    include_str!("page/main.js"),
];
/// A page adds up this many while the pointer moves.
const MOST_NODES: usize = 600_000;

pub struct Page<'a> {
    pub title: String,
    /// What it shows at first, and the same with the idle samples.
    pub shown: &'a Selection<'a>,
    pub all: &'a Selection<'a>,
    /// Where to look for source files that have moved. `None` leaves all code out.
    pub source_dirs: Option<&'a [PathBuf]>,
    /// One whose first new run this is, with its warnings.
    pub comparison: Option<(&'a Comparison<'a>, Vec<Message>)>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Function<'a> {
    name: Cow<'a, str>,
    label: Cow<'a, str>,
    module: Cow<'a, str>,
    part: Option<usize>,
    is_root: bool,
    counted: Option<Counted>,
}

/// What is known of a function only in the whole run.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Counted {
    calls: Option<u64>,
    total_error: f64,
}

impl Page<'_> {
    /// `grouper` gives the graph its roots. Returns the page's warnings.
    pub fn write(&self, out: &mut dyn Write, mut grouper: Grouper<'_>) -> io::Result<Vec<Message>> {
        let profile = self.all.profile;
        let tracks = Tracks::new(self.all);
        let slices = Slices::new(self.all, &mut grouper, &tracks);
        let stacks = slices.stacks.iter();
        let stacks = stacks.map(|(&(group, stack), &weight)| (grouper.names(group), stack, weight));
        let paths = Paths::new(&profile.catalog, &Vec::from_iter(stacks), MOST_NODES);
        let columns = Columns::new(&profile.catalog, &paths, &slices, &self.all.events);

        let percent = percent(paths.rare_weight, self.all.total.weight);
        let rare = (percent > 0.0).then_some(Warning::RareStacks { percent });
        let mut warnings = match &self.comparison {
            Some((_, warnings)) => warnings.clone(),
            None => messages(&about_selection(self.shown), &profile.summary),
        };
        warnings.extend(messages(rare.as_slice(), &profile.summary));

        let group = Group::of(self.shown);
        let document = self.document(&group, &tracks, &slices, paths, &columns)?;
        let script = SCRIPTS.iter().flat_map(|script| script.split_inclusive('\n'));
        let script = String::from_iter(script.filter(|line| !line.starts_with("import ")));
        let (header, report) = (self.header(&warnings), self.report(group)?);
        let mut pieces = include_str!("page/page.html").split("<!--");
        write!(out, "{PAGE_START}{}", pieces.next().unwrap_or_default())?;
        for (slot, rest) in pieces.filter_map(|piece| piece.split_once("-->")) {
            match slot {
                "title" => write!(out, "{}", markup(&self.title)),
                "style" => write!(out, "{}", include_str!("page/page.css")),
                "header" => write!(out, "{header}"),
                "report" => write!(out, "{report}"),
                "document" => write_packed(out, &document),
                "columns" => write_packed(out, &columns.bytes),
                _ => write!(out, "{script}"),
            }?;
            out.write_all(rest.as_bytes())?;
        }
        Ok(warnings)
    }

    fn header(&self, warnings: &[Message]) -> String {
        let summary = &self.shown.profile.summary;
        let verdict = self.comparison.iter().flat_map(|(of, _)| diff::headline(of));
        let verdict = verdict.map(|line| format!("<p class=verdict>{}</p>\n", markup(&line)));
        let old = self.comparison.iter().map(|(of, _)| ("against", diff::title(of.sides()[0])));
        let setting = ("", format!("{}: {}", summary.title(), header::setting(summary)));
        let facts = [setting].into_iter().chain(old).chain(header::facts(self.shown));
        let facts =
            facts.map(|(name, text)| format!("<span><i>{name}</i> {}</span>\n", markup(&text)));
        let mut header = format!(
            "{}<p class=facts>{}</p>",
            String::from_iter(verdict),
            String::from_iter(facts)
        );
        if !warnings.is_empty() {
            let items = warnings.iter().map(|of| format!("<li>{}</li>\n", markup(&of.text)));
            header += &format!(
                "<ul class=warnings aria-label=Warnings>{}</ul>",
                String::from_iter(items)
            );
        }
        header
    }

    /// For a reader who runs no script, such as the preview of an attachment.
    fn report(&self, group: Group) -> io::Result<String> {
        let (view, mut text) = (View::default(), Vec::new());
        let document = view.build(self.shown, &[group], false).map_err(io::Error::other)?;
        report::write_tables(&mut text, &view, self.shown, &document, None)?;
        let plain = anstream::adapter::strip_str(&String::from_utf8_lossy(&text)).to_string();
        Ok(quick_xml::escape::escape(plain).into_owned())
    }

    fn document(
        &self,
        group: &Group,
        tracks: &Tracks,
        slices: &Slices,
        paths: Paths,
        columns: &Columns,
    ) -> io::Result<Vec<u8>> {
        let (profile, catalog) = (self.all.profile, &self.all.profile.catalog);
        let spots = Spots::new(catalog, paths.spots);
        let is_drawn = |id| spots.of_function(id).next().is_some();
        let drawn = catalog.labels().zip(0..).filter(|&(_, id)| is_drawn(FunctionId(id)));
        let names = ShortNames::in_view_of(catalog, drawn.map(|(label, _)| label));
        let (parts, part_of) = parts::of(profile, &Group::of(self.all));
        let counted = group.is_exact.then(|| Flat::new(catalog, RowKey::Function).rows(group));
        let counted: Map<_, _> = counted.iter().flatten().map(|row| (&row.label, row)).collect();
        let functions = catalog.functions().zip(part_of).map(|(function, part)| Function {
            name: escape(names.of(&function.label)),
            label: escape(&function.label),
            module: escape(&function.binary.name),
            part,
            is_root: false,
            counted: counted.get(&function.label).map(|row| Counted {
                calls: row.calls.map(|of| of.calls),
                total_error: row.total.shown_error(),
            }),
        });
        let markers = paths.markers.iter().enumerate().map(|(index, name)| {
            let (name, label, module) = (escape(name), escape(name), "".into());
            Function { name, label, module, part: None, is_root: index > 0, counted: None }
        });

        let mut states = Set::from_iter(tracks.lanes.iter().map(|&(state, _)| state));
        states.sort();
        let lanes = tracks.lanes.iter().map(|(state, tracks)| {
            json!({ "state": states.get_index_of(state), "isIdle": *state == State::Idle, "tracks": tracks })
        });
        let kinds = tracks.kinds.iter().map(|kind| {
            json!({ "name": kind.name, "tracks": Vec::from_iter(kind.tracks.iter().map(|of| escape(of))) })
        });
        let parts =
            parts.iter().map(|of| json!({ "name": escape(&of.name), "isLibrary": of.is_library }));
        let summary = &profile.summary;
        let untimed = slices.rows.partition_point(|row| row.slice == 0);
        let seconds = self.all.seconds_per_weight();
        let code =
            self.source_dirs.map(|folders| code::of_hottest(profile, group, &spots, folders));
        let rest = json!({
            "unit": {
                "seconds": seconds,
                "isBytes": self.all.measure == Measure::Bytes,
                "noun": seconds.map_or(profile.unit(self.all.measure).name(), |_| "time"),
            },
            "isCounted": summary.is_counted(),
            "isExact": group.is_exact,
            "cpus": match summary.is_counted() {
                true => Some(1),
                false => summary.lands_after_blocks().then_some(summary.parts.cpus.len()),
            },
            "showsIdle": self.shown.idle_left_out.is_empty(),
            "parts": Vec::from_iter(parts),
            "step": slices.step,
            "interval": self.interval(slices, untimed),
            "untimed": untimed,
            "states": Vec::from_iter(states.iter().map(|state| state.name())),
            "lanes": Vec::from_iter(lanes),
            "trackKinds": Vec::from_iter(kinds),
            "eventTracks": Vec::from_iter(&columns.event_tracks),
            "eventTexts": Vec::from_iter(&columns.event_texts),
            "noCode": match code {
                Some(_) => "The page has only the code of the hottest functions: `tickprof report --asm` shows any.",
                None => "The page was made with --no-code.",
            },
        });
        Ok(serde_json::to_vec(&Document {
            functions: functions.chain(markers).collect(),
            code: code.unwrap_or_default(),
            changes: self.comparison.as_ref().map(|(of, _)| Changes::new(of, catalog)),
            rest,
        })?)
    }

    /// The seconds between two samples of a busy track, or the most instructions.
    fn interval(&self, slices: &Slices, untimed: usize) -> f64 {
        let summary = &self.all.profile.summary;
        if summary.is_counted() {
            return self.all.timed().map(|(_, sample)| sample.tally.weight).fold(0.0, f64::max);
        }
        let rate = summary.rate_achieved.or(summary.rate_asked.map(f64::from));
        let length = slices.rows.last().map_or(0.0, |last| f64::from(last.slice) * slices.step);
        match rate.filter(|&rate| rate > 0.0 && self.all.seconds_per_weight().is_some()) {
            Some(rate) => 1.0 / rate,
            None => length / (slices.rows.len() - untimed).max(1) as f64,
        }
    }
}

#[derive(Serialize)]
struct Document<'a> {
    functions: Vec<Function<'a>>,
    code: BTreeMap<u32, code::Code>,
    changes: Option<Changes>,
    #[serde(flatten)]
    rest: serde_json::Value,
}

/// `text` as it stands between tags.
fn markup(text: &str) -> String {
    quick_xml::escape::escape(escape(text)).into_owned()
}

fn write_packed(out: &mut dyn Write, bytes: &[u8]) -> io::Result<()> {
    let mut packed = Vec::new();
    DeflateEncoder::new(bytes, Compression::new(4)).read_to_end(&mut packed)?;
    out.write_all(BASE64_STANDARD.encode(packed).as_bytes())
}
