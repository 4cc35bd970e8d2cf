//! Tables of shares.

use std::io::{self, Write};

use anstyle::Style;

use crate::Set;
use crate::analysis::left_out::LeftOut;
use crate::analysis::rows::{Row, Sibling};
use crate::model::tally::Share;
use crate::model::units::{bytes, counted, thousands};
use crate::render::table::{Cell, Column, Table};
use crate::render::{FAINT, HOT, WARM};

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

/// Writes `rows`, with their names in the column `what`, each after its `guides` if it has any.
/// Amounts are those of the share that `amount` picks.
pub fn write_rows(
    out: &mut dyn Write,
    what: (&str, Column),
    rows: &[Row],
    guides: &[String],
    amount: fn(&Row) -> &Share,
    width: Option<usize>,
) -> io::Result<()> {
    let modules: Set<&str> = rows.iter().map(|row| &*row.module).collect();
    let show_modules = modules.iter().filter(|module| !module.is_empty()).count() > 1;
    let amounts = ["samples", "bytes", "allocations"].map(|title| (title, Column::Number));
    let names = [what, FUNCTION_COLUMN, ("module", Column::Name)];
    let mut table = Table::new(SHARE_COLUMNS.into_iter().chain(amounts).chain(names));
    for (index, row) in rows.iter().enumerate() {
        let amount = amount(row);
        let shown = |text: Option<String>| {
            Cell::new(text.filter(|_| amount.samples > 0).unwrap_or_default())
        };
        let module = if show_modules && row.module != row.name { &*row.module } else { "" };
        let rest = [
            shown(Some(thousands(amount.samples))),
            shown(amount.bytes.map(|size| bytes(size as f64))),
            shown(amount.allocations.map(thousands)),
            Cell::new(&row.label).indented(guides.get(index).map_or("", String::as_str)),
            Cell::new(row.function.as_deref().unwrap_or_default()),
            Cell::new(module).styled(FAINT),
        ];
        table.push(share_cells(&row.own).into_iter().chain(share_cells(&row.total)).chain(rest));
    }
    table.write(out, width)
}

/// The lines that lead to each row of a tree.
pub fn tree_guides(rows: &[Row]) -> Vec<String> {
    let mut above: Vec<&str> = Vec::new();
    let guides = |row: &Row| {
        // An only child stands straight below its parent, so that long chains take no width.
        let (own, below) = match row.sibling {
            Sibling::Only => ("", ""),
            Sibling::Last => ("└ ", "  "),
            Sibling::Earlier => ("├ ", "│ "),
        };
        above.truncate(row.depth.unwrap_or(0));
        let guides = above.concat() + own;
        above.push(below);
        guides
    };
    rows.iter().map(guides).collect()
}

/// Names the flags that would show them.
pub fn write_left_out(out: &mut dyn Write, left_out: &LeftOut) -> io::Result<()> {
    let flags = match (left_out.past_limit, left_out.all - left_out.past_limit) {
        (0, 0) => return Ok(()),
        (0, _) => "--min-percent 0",
        (_, 0) => "--limit",
        _ => "--limit and --min-percent 0",
    };
    writeln!(out, "{FAINT}{}: see {flags}{FAINT:#}", counted(left_out.all as u64, "more row"))
}
