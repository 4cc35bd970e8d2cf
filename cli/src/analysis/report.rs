//! A whole report: the view that was asked for, made of each group.

use std::path::PathBuf;

use anyhow::Result;
use serde::Serialize;

use super::calls::{self, Calls};
use super::filter::Selection;
use super::flat::{Flat, RowKey};
use super::group::{Group, Grouping};
use super::pattern::Matches;
use super::plumbing::{Plumbing, plumbing};
use super::programs::{self, ProgramTime};
use super::rows::{LeftOut, Row};
use super::source::{Listing, Sources};
use super::{tree, warnings};
use crate::Set;
use crate::model::catalog::FunctionId;
use crate::model::measure::{Measure, Unit};
use crate::model::summary::Summary;
use crate::model::tally::Share;
use crate::model::warning::Warning;

const MIN_PERCENT_IN_TEXT: f64 = 0.5;
/// Rows in each of the overview's two tables.
const OVERVIEW_ROWS: usize = 15;
const OVERVIEW_PROGRAMS: usize = 5;
const HOTTEST_ADDRESSES: usize = 10;

/// Which table to make. With nothing chosen, an overview by function.
#[derive(Default)]
pub struct View {
    pub by: Option<RowKey>,
    pub tree: bool,
    pub inverted: bool,
    pub calls: Option<String>,
    pub source: Option<String>,
    pub asm: Option<String>,
    pub source_dir: Vec<PathBuf>,
    pub sort: Sort,
    pub min_percent: Option<f64>,
    pub limit: Option<usize>,
    /// Patterns of plumbing that the overview keeps.
    pub show: Vec<String>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Sort {
    #[default]
    Own,
    Total,
}

#[derive(Serialize)]
pub struct Document<'a> {
    pub summary: &'a Summary,
    #[serde(skip)]
    pub warnings: Vec<Warning>,
    pub measure: Measure,
    pub unit: Unit,
    /// Of everything that was measured.
    pub shown: Share,
    /// Of a kernel that has run any. In text, only the overview has them.
    pub programs: Vec<ProgramTime>,
    pub groups: Vec<Section>,
}

#[derive(Serialize)]
pub struct Section {
    pub name: Option<String>,
    /// The parts of the name, which may themselves hold commas.
    pub keys: Vec<String>,
    /// Of all groups. The shares in its body are of this group alone.
    pub share: Share,
    #[serde(flatten)]
    pub body: Body,
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum Body {
    Rows {
        rows: Vec<Row>,
        /// The overview's second table.
        #[serde(skip)]
        by_total: Vec<Row>,
        #[serde(flatten)]
        left_out: LeftOut,
    },
    Calls(Calls),
    Listing(Listing),
}

/// One screen: the functions with the most time of their own, then those that hold the most.
fn overview(mut rows: Vec<Row>, shown: &Set<&str>) -> Body {
    let all = rows.len();
    rows.sort_by(Row::by_self);
    // In a profile with no hot spot, the top rows stay however small they are.
    let is_hot = |(place, row): &(usize, &Row)| {
        row.own.percent >= MIN_PERCENT_IN_TEXT || (*place < 5 && !row.own.is_empty())
    };
    let hot = rows.iter().take(OVERVIEW_ROWS).enumerate().take_while(is_hot).count();
    let mut by_total = rows.split_off(hot);
    let is_plumbing = |row: &Row| {
        let kind = plumbing(&row.name, &row.module);
        matches!(kind, Some(Plumbing::Anywhere | Plumbing::RustStart))
            && !shown.contains(&*row.label)
    };
    by_total.retain(|row| row.total.percent >= MIN_PERCENT_IN_TEXT && !is_plumbing(row));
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
        let (profile, catalog) = (selection.profile, &selection.profile.catalog);
        let mut warnings = warnings::about_selection(selection);
        let mut function = None;
        warnings.extend(
            (selection.is_exact && groups.iter().any(|of| !of.is_exact))
                .then_some(Warning::Estimated),
        );
        if let Some(pattern) = self.calls.as_ref().or(self.source.as_ref()).or(self.asm.as_ref()) {
            let (chosen, doubt) = calls::choose(selection, pattern)?;
            function = Some(chosen);
            warnings.extend(doubt);
        }
        if self.source.is_some() || self.asm.is_some() || self.by == Some(RowKey::Line) {
            warnings.extend(warnings::about_lines(&profile.summary));
        }
        let wants_all = for_json || self.limit.is_some() || self.calls.is_some();
        let min_percent =
            self.min_percent.unwrap_or(if wants_all { 0.0 } else { MIN_PERCENT_IN_TEXT });
        let flat = Flat::new(catalog, self.by.unwrap_or_default());
        let show = Matches::of(catalog, &self.show)?;
        let shown = catalog.labels().zip(0..).filter(|&(_, id)| show.contains(FunctionId(id)));
        let shown = Set::from_iter(shown.map(|(label, _)| label));
        let programs = match groups {
            [all] if self.tree && all.names.is_empty() => {
                Grouping::default().or_by_program(selection).split(selection)?
            }
            _ => Vec::new(),
        };
        let body = |group: &Group| match function {
            Some(function) if self.calls.is_some() => {
                Body::Calls(Calls::new(catalog, group, function, min_percent, self.limit))
            }
            Some(function) => {
                let most = self.limit.unwrap_or(HOTTEST_ADDRESSES);
                let sources = &mut Sources::new(profile, &self.source_dir);
                Body::Listing(Listing::new(sources, group, function, most, self.asm.is_some()))
            }
            None if self.is_overview() && !for_json => overview(flat.rows(group), &shown),
            None => {
                let (mut rows, all) = if self.tree || self.inverted {
                    tree::rows(catalog, group, &programs, self.inverted, min_percent)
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
            share: group.total.share_of(&selection.total).exact_if(group.is_exact),
            body: body(group),
        };
        Ok(Document {
            summary: &profile.summary,
            warnings,
            measure: selection.measure,
            unit: profile.unit(selection.measure),
            shown: selection.total.share_of(&selection.unfiltered).exact_if(selection.is_exact),
            programs: match (function, groups) {
                _ if for_json => programs::times(selection, usize::MAX),
                (None, [all]) if self.is_overview() && all.names.is_empty() => {
                    programs::times(selection, OVERVIEW_PROGRAMS)
                }
                _ => Vec::new(),
            },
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
}
