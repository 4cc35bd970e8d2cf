//! The tables that `report` and `diff` show, as data, and their text.

pub mod diff;
pub mod events;
pub mod flat;
pub mod header;
pub mod info;
mod left_out;
pub mod neighbours;
pub mod report;
pub mod snapshots;
pub mod source;
pub mod tree;

use std::cmp::Ordering;
use std::io::{self, Write};
use std::rc::Rc;

use anstyle::Style;
use serde::Serialize;

use crate::Set;
use crate::print::table::{Cell, Column, Table};
use crate::print::units::{bytes, thousands};
use crate::print::{FAINT, HOT, WARM};
use crate::profile::function::Function;
use crate::profile::tally::{Share, Tally};

/// What ran in something itself, and what ran in it or below it.
#[derive(Clone, Copy, Default)]
pub struct Cost {
    pub own: Tally,
    pub total: Tally,
    /// The last stack that was counted, so that recursion counts once.
    last_stack: Option<usize>,
}

impl Cost {
    /// Counts one frame of the stack numbered `stack`.
    pub fn add(&mut self, stack: usize, is_leaf: bool, tally: Tally) {
        if is_leaf {
            self.own += tally;
        }
        if self.last_stack.replace(stack) != Some(stack) {
            self.total += tally;
        }
    }
}

#[derive(Clone, Serialize)]
pub struct Row {
    pub name: Rc<str>,
    /// The name, with what tells it from other functions of that name.
    pub label: Rc<str>,
    pub module: Rc<str>,
    /// The function that a line or an address is in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub function: Option<Rc<str>>,
    /// In a tree, whose rows are listed parent first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub depth: Option<usize>,
    #[serde(rename = "self")]
    pub own: Share,
    pub total: Share,
    /// The lines that lead to it in a tree.
    #[serde(skip)]
    pub guides: String,
}

impl Row {
    pub fn new(of: &Function, cost: &Cost, whole: &Tally) -> Self {
        Self {
            name: of.name.clone(),
            label: of.label.clone(),
            module: of.binary.name.clone(),
            function: None,
            depth: None,
            own: cost.own.share_of(whole),
            total: cost.total.share_of(whole),
            guides: String::new(),
        }
    }

    pub fn by_self(&self, other: &Self) -> Ordering {
        other.own.percent.total_cmp(&self.own.percent).then_with(|| self.by_total(other))
    }

    pub fn by_total(&self, other: &Self) -> Ordering {
        (other.total.percent.total_cmp(&self.total.percent))
            .then(other.own.percent.total_cmp(&self.own.percent))
            .then_with(|| (&self.label, &self.module).cmp(&(&other.label, &other.module)))
    }
}

/// A share and its error, as two cells; blank where there is nothing.
pub fn share_cells(share: &Share) -> [Cell; 2] {
    if share.is_empty() {
        return [Cell::new("-").styled(FAINT), Cell::default()];
    }
    let heat = match share.percent {
        20.0.. => HOT,
        5.0.. => WARM,
        _ => Style::new(),
    };
    [
        Cell::new(format!("{:.1}%", share.percent)).styled(heat),
        Cell::new(format!("±{:.1}", share.shown_error())).styled(FAINT),
    ]
}

pub const FUNCTION_COLUMN: (&str, Column) = ("function", Column::Name);

pub const SHARE_COLUMNS: [(&str, Column); 4] = [
    ("self", Column::Number),
    ("", Column::Number),
    ("total", Column::Number),
    ("", Column::Number),
];

/// Writes `rows`, with their names in the column `what`. Amounts are those of the share that `amount` picks.
pub fn write_rows(
    out: &mut dyn Write,
    what: (&str, Column),
    rows: &[Row],
    amount: fn(&Row) -> &Share,
    width: Option<usize>,
) -> io::Result<()> {
    let modules: Set<&str> = rows.iter().map(|row| &*row.module).collect();
    let show_modules = modules.iter().filter(|module| !module.is_empty()).count() > 1;
    let amounts = ["samples", "bytes", "allocations"].map(|title| (title, Column::Number));
    let names = [what, FUNCTION_COLUMN, ("module", Column::Name)];
    let mut table = Table::new(SHARE_COLUMNS.into_iter().chain(amounts).chain(names));
    for row in rows {
        let amount = amount(row);
        let shown = |text: Option<String>| {
            Cell::new(text.filter(|_| amount.samples > 0).unwrap_or_default())
        };
        let module = if show_modules && row.module != row.name { &*row.module } else { "" };
        let rest = [
            shown(Some(thousands(amount.samples))),
            shown(amount.bytes.map(|size| bytes(size as f64))),
            shown(amount.allocations.map(thousands)),
            Cell::new(&row.label).indented(&row.guides),
            Cell::new(row.function.as_deref().unwrap_or_default()),
            Cell::new(module).styled(FAINT),
        ];
        table.push(share_cells(&row.own).into_iter().chain(share_cells(&row.total)).chain(rest));
    }
    table.write(out, width)
}
