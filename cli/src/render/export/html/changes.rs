//! What changed, as a page lists it.

use std::borrow::Cow;

use serde::Serialize;

use crate::Map;
use crate::analysis::diff::{Comparison, Difference};
use crate::analysis::short_names::ShortNames;
use crate::model::catalog::Catalog;
use crate::render::text::escape;
use crate::render::views::diff;

#[derive(Serialize)]
pub struct Changes {
    titles: Vec<&'static str>,
    rows: Vec<Row>,
    footer: String,
    narrowed: &'static str,
    legend: [&'static str; 3],
}

#[derive(Serialize)]
struct Row {
    /// Its id on the page, unless only the old runs have it.
    function: Option<usize>,
    name: String,
    heat: f64,
    cells: Vec<String>,
    tones: Vec<f64>,
}

impl Changes {
    /// `catalog` is the page's, which is of the first new run.
    pub fn new(comparison: &Comparison<'_>, catalog: &Catalog) -> Self {
        let [old, new] = comparison.sides();
        let on_page: Map<&str, usize> = catalog.labels().zip(0..).collect();
        let paired = comparison.pairing.indices[old.len()].iter();
        let paired = paired.zip(new[0].selection.profile.catalog.labels());
        let ids: Map<usize, usize> =
            paired.filter_map(|(&index, label)| Some((index, *on_page.get(label)?))).collect();
        let changed = Vec::from_iter(comparison.changed());
        let names = ShortNames::in_view_of(catalog, changed.iter().map(|row| &*row.label));
        let own = |row: &Difference| row.on(comparison.basis)[0];
        let largest =
            changed.iter().map(|row| own(row).real_size()).fold(f64::MIN_POSITIVE, f64::max);
        let row = |&row: &&Difference| {
            let changes = row.on(comparison.basis);
            let tones =
                changes.map(|of| [0.0, 0.0, of.change.signum() * f64::from(of.significant), 0.0]);
            Row {
                function: ids.get(&row.function).copied(),
                name: Cow::into_owned(escape(names.of(&row.label))),
                heat: own(row).real_size().copysign(own(row).change) / largest,
                cells: changes.iter().flat_map(|change| diff::texts(comparison, change)).collect(),
                tones: tones.concat(),
            }
        };
        Self {
            titles: diff::COLUMNS.iter().map(|&(title, _)| title).collect(),
            rows: changed.iter().map(row).collect(),
            footer: diff::footer(comparison),
            narrowed: "Only those that ran in the chosen part are listed. Their changes are of whole \
                       runs, since the old run may have done other work at that time.",
            legend: ["its own part grew", "shrank", "within the noise"],
        }
    }
}
