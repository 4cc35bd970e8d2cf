//! A whole report: the view that was asked for, made of each group.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, ValueEnum, ValueHint};
use serde::Serialize;

use super::flat::{By, Flat};
use super::left_out::LeftOut;
use super::neighbours::{self, Neighbours};
use super::source::Source;
use super::{FUNCTION_COLUMN, Row, header, tree, write_rows};
use crate::print::HEADING;
use crate::print::table::Column;
use crate::print::text::escape;
use crate::print::units::counted;
use crate::profile::filter::Selection;
use crate::profile::group::Group;
use crate::profile::plumbing::is_start_up;
use crate::profile::summary::Summary;
use crate::profile::tally::Share;
use crate::profile::warnings::{self, Warning};
use crate::profile::{Measure, Unit};

const MIN_PERCENT_IN_TEXT: f64 = 0.5;
/// Rows in each of the overview's two tables.
const OVERVIEW_ROWS: usize = 15;
const HOTTEST_ADDRESSES: usize = 10;

#[derive(Args, Default)]
#[command(next_help_heading = "Views")]
pub struct View {
    /// A flat table with a row for each of these [default: an overview by function]
    #[arg(long, value_name = "WHAT", group = "kind")]
    pub by: Option<By>,
    /// The call tree, from the roots down
    #[arg(long, group = "kind")]
    pub tree: bool,
    /// The inverted call tree, from the hot functions up to their callers
    #[arg(long, group = "kind")]
    pub inverted: bool,
    /// One function's callers and callees
    #[arg(long, value_name = "FUNCTION", group = "kind")]
    pub calls: Option<String>,
    /// One function's source with its samples by line, and its hottest addresses
    #[arg(long, value_name = "FUNCTION", group = "kind")]
    pub source: Option<String>,
    /// Where to look for source files that have moved; repeatable
    #[arg(long, value_name = "DIR", requires = "source", value_hint = ValueHint::DirPath)]
    pub source_dir: Vec<PathBuf>,
    /// The order of a flat table
    #[arg(long, value_name = "SHARE", default_value = "self")]
    #[arg(conflicts_with_all = ["tree", "inverted", "calls", "source"])]
    pub sort: Sort,
    /// Leave out rows whose total is smaller [default: 0.5, or 0 with --limit, --calls or --json]
    #[arg(long, value_name = "PERCENT", value_parser = parse_percent, conflicts_with = "source")]
    pub min_percent: Option<f64>,
    /// Show at most this many rows of a table or tree, callers and callees, or hottest addresses
    #[arg(long, value_name = "ROWS")]
    pub limit: Option<usize>,
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
pub enum Sort {
    #[default]
    #[value(name = "self")]
    Own,
    Total,
}

fn parse_percent(text: &str) -> Result<f64, &'static str> {
    let number = text.trim_end_matches('%').parse().ok();
    number.filter(|number| (0.0..=100.0).contains(number)).ok_or("give a number from 0 to 100")
}

#[derive(Serialize)]
pub struct Document<'a> {
    summary: &'a Summary,
    warnings: Vec<Warning>,
    measure: Measure,
    unit: Unit,
    /// Of everything that was measured.
    shown: Share,
    groups: Vec<Section>,
}

#[derive(Serialize)]
struct Section {
    name: Option<String>,
    /// The parts of the name, which may themselves hold commas.
    keys: Vec<String>,
    /// Of all groups. The shares in its body are of this group alone.
    share: Share,
    #[serde(flatten)]
    body: Body,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Body {
    Rows {
        rows: Vec<Row>,
        /// The overview's second table.
        #[serde(skip)]
        by_total: Vec<Row>,
        #[serde(flatten)]
        left_out: LeftOut,
    },
    Neighbours(Neighbours),
    Source(Source),
}

/// One screen: the functions with the most time of their own, then those that hold the most.
fn overview(mut rows: Vec<Row>) -> Body {
    let all = rows.len();
    rows.sort_by(Row::by_self);
    // In a profile with no hot spot, the top rows stay however small they are.
    let is_hot = |(place, row): &(usize, &Row)| {
        row.own.percent >= MIN_PERCENT_IN_TEXT || (*place < 5 && !row.own.is_empty())
    };
    let hot = rows.iter().take(OVERVIEW_ROWS).enumerate().take_while(is_hot).count();
    let mut by_total = rows.split_off(hot);
    by_total.retain(|row| row.total.percent >= MIN_PERCENT_IN_TEXT && !is_start_up(&row.name));
    by_total.sort_by(Row::by_total);
    // Callers of nearly everything take no place from those that divide it.
    let roots = by_total.partition_point(|row| row.total.percent > 99.0);
    by_total.truncate(roots + OVERVIEW_ROWS + (OVERVIEW_ROWS - hot));
    Body::Rows { left_out: LeftOut::small(all - rows.len() - by_total.len()), rows, by_total }
}

impl View {
    pub fn build<'a>(
        &self,
        selection: &Selection<'a>,
        groups: &[Group],
        for_json: bool,
    ) -> Result<Document<'a>> {
        let (profile, code) = (selection.profile, &selection.profile.code);
        let mut warnings = warnings::about_selection(selection);
        let mut function = None;
        if let Some(pattern) = self.calls.as_ref().or(self.source.as_ref()) {
            let (chosen, doubt) = neighbours::choose(selection, pattern)?;
            function = Some(chosen);
            warnings.extend(doubt);
        }
        let wants_all = for_json || self.limit.is_some() || self.calls.is_some();
        let min_percent =
            self.min_percent.unwrap_or(if wants_all { 0.0 } else { MIN_PERCENT_IN_TEXT });
        let flat = Flat::new(code, self.by.unwrap_or_default());
        let body = |group: &Group| match function {
            Some(function) if self.calls.is_some() => {
                Body::Neighbours(Neighbours::new(code, group, function, min_percent, self.limit))
            }
            Some(function) => {
                let most = self.limit.unwrap_or(HOTTEST_ADDRESSES);
                Body::Source(Source::new(code, group, function, &self.source_dir, most))
            }
            None if self.is_overview() && !for_json => overview(flat.rows(group)),
            None => {
                let (mut rows, all) = if self.tree || self.inverted {
                    tree::rows(code, group, self.inverted, min_percent)
                } else {
                    self.sorted(flat.rows(group), min_percent)
                };
                let mut left_out = LeftOut::small(all - rows.len());
                left_out.limit(&mut rows, self.limit);
                Body::Rows { left_out, rows, by_total: Vec::new() }
            }
        };
        let section = |group: &Group| Section {
            name: (!group.names.is_empty()).then(|| group.names.join(", ")),
            keys: group.names.clone(),
            share: group.total.share_of(&selection.total),
            body: body(group),
        };
        Ok(Document {
            summary: &profile.summary,
            warnings,
            measure: selection.measure,
            unit: profile.unit(selection.measure),
            shown: selection.total.share_of(&selection.unfiltered),
            groups: groups.iter().map(section).collect(),
        })
    }

    /// Whether nothing in particular was asked for.
    fn is_overview(&self) -> bool {
        let is_flat = !self.tree && !self.inverted && self.by.is_none();
        is_flat && self.sort == Sort::Own && self.min_percent.is_none() && self.limit.is_none()
    }

    /// The rows worth showing, in order, and how many there were in all.
    fn sorted(&self, mut rows: Vec<Row>, min_percent: f64) -> (Vec<Row>, usize) {
        let all = rows.len();
        rows.sort_by(if self.sort == Sort::Own { Row::by_self } else { Row::by_total });
        // Unless a least share was asked for, a table is never empty.
        let always = if self.min_percent.is_none() { 10 } else { 0 };
        let shown = rows.into_iter().enumerate();
        let shown =
            shown.filter(|(place, row)| *place < always || row.total.percent >= min_percent);
        (shown.map(|(_, row)| row).collect(), all)
    }

    pub fn write(
        &self,
        out: &mut dyn Write,
        selection: &Selection<'_>,
        document: &Document<'_>,
        width: Option<usize>,
    ) -> io::Result<()> {
        header::write(out, selection)?;
        header::write_warnings(out, &document.warnings)?;
        for Section { name, share, body, .. } in &document.groups {
            writeln!(out)?;
            if let Some(name) = name {
                let (name, samples) = (escape(name), counted(share.samples, "sample"));
                writeln!(out, "{HEADING}{name}{HEADING:#}: {share}, {samples}")?;
            }
            match body {
                Body::Neighbours(neighbours) => neighbours.write(out, width)?,
                Body::Source(source) => source.write(out, width)?,
                Body::Rows { rows, by_total, left_out } => {
                    self.write_rows(out, rows, width)?;
                    if !by_total.is_empty() {
                        writeln!(out)?;
                        let what = ("other functions, by total", Column::Name);
                        write_rows(out, what, by_total, |row| &row.total, width)?;
                    }
                    left_out.write(out)?;
                }
            }
        }
        Ok(())
    }

    fn write_rows(
        &self,
        out: &mut dyn Write,
        rows: &[Row],
        width: Option<usize>,
    ) -> io::Result<()> {
        let what = match self.by.unwrap_or_default() {
            By::Function if self.inverted => ("function, then its callers", Column::Name),
            By::Function => FUNCTION_COLUMN,
            By::Line => ("line", Column::Path),
            By::Module => ("module", Column::Name),
        };
        if self.tree || self.inverted || self.sort == Sort::Total {
            write_rows(out, what, rows, |row| &row.total, width)
        } else {
            write_rows(out, what, rows, |row| &row.own, width)
        }
    }
}
