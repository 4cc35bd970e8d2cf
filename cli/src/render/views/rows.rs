//! Tables of shares.

use std::io::{self, Write};

use anstyle::Style;

use crate::Set;
use crate::analysis::rows::{LeftOut, Row, Sibling};
use crate::analysis::short_names::ShortNames;
use crate::model::tally::Share;
use crate::model::units::{bytes, counted, duration, thousands};
use crate::render::table::{Cell, Column, Table};
use crate::render::{FAINT, HOT, WARM};

/// What the tables of one report have in common.
pub struct Tables<'a> {
    pub width: Option<usize>,
    pub seconds_per_weight: Option<f64>,
    pub is_counted: bool,
    pub names: ShortNames<'a>,
}

const CALL_COLUMNS: [(&str, Column); 3] = [
    ("calls", Column::Detail(5)),
    ("self/call", Column::Detail(4)),
    ("total/call", Column::Detail(2)),
];
pub const FUNCTION_COLUMN: (&str, Column) = ("function", Column::Name);

impl Tables<'_> {
    /// Those of [`Tables::share_cells`], for each of `titles`. The first keeps its details longest.
    pub fn share_columns<'t, const N: usize>(
        &self,
        titles: [&'t str; N],
    ) -> impl Iterator<Item = (&'t str, Column)> + use<'t, N> {
        let amount = if self.is_counted { "instructions" } else { "time" };
        titles.into_iter().enumerate().flat_map(move |(index, title)| {
            let [error, time] = if index == 0 { [6, 5] } else { [3, 1] }.map(Column::Detail);
            [(title, Column::Number), ("", error), (amount, time)]
        })
    }

    /// A share, its error and its time; blank where there is nothing.
    pub fn share_cells(&self, share: &Share) -> [Cell; 3] {
        if share.is_empty() {
            return [Cell::new("-").styled(FAINT), Cell::default(), Cell::default()];
        }
        let heat = match share.percent {
            20.0.. => HOT,
            5.0.. => WARM,
            _ => Style::new(),
        };
        let time = self.seconds_per_weight.map(|seconds| duration(share.weight as f64 * seconds));
        let error = (!share.exact).then(|| format!("±{:.1}", share.shown_error()));
        [
            Cell::new(format!("{:.1}%", share.percent)).styled(heat),
            Cell::new(error.unwrap_or_default()).styled(FAINT),
            Cell::new(
                time.or(self.is_counted.then(|| thousands(share.weight))).unwrap_or_default(),
            ),
        ]
    }

    /// Writes `rows`, with their names in the column `what`, each after its `guides` if it has any.
    /// Amounts are those of the share that `amount` picks.
    pub fn write_rows(
        &self,
        out: &mut dyn Write,
        what: (&str, Column),
        rows: &[Row],
        guides: &[String],
        amount: fn(&Row) -> &Share,
    ) -> io::Result<()> {
        let modules: Set<&str> = rows.iter().map(|row| &*row.module).collect();
        let show_modules = modules.iter().filter(|module| !module.is_empty()).count() > 1;
        let amounts = [("samples", 2), ("bytes", 5), ("allocations", 3)];
        let amounts = amounts.map(|(title, rank)| (title, Column::Detail(rank)));
        let names = [what, FUNCTION_COLUMN, ("module", Column::Remark(4))];
        let mut table = Table::new(
            self.share_columns(["self", "total"]).chain(amounts).chain(CALL_COLUMNS).chain(names),
        );
        for (index, row) in rows.iter().enumerate() {
            let amount = amount(row);
            let shown = |text: Option<String>| {
                Cell::new(
                    text.filter(|_| amount.samples > 0 && !self.is_counted).unwrap_or_default(),
                )
            };
            let module = if show_modules && row.module != row.name { &*row.module } else { "" };
            let guide = guides.get(index).map_or("", String::as_str);
            let calls = row.calls.filter(|of| of.calls > 0);
            let per_call = |each: Option<f64>, mark: &str| {
                let number = |each: f64| {
                    if each < 100.0 && each.fract() != 0.0 {
                        format!("{each:.1}")
                    } else {
                        thousands(each.round() as u64)
                    }
                };
                Cell::new(each.map(|each| format!("{mark}{}", number(each))).unwrap_or_default())
            };
            let rest = [
                shown(Some(thousands(amount.samples))),
                shown(amount.bytes.map(|size| bytes(size as f64))),
                shown(amount.allocations.map(thousands)),
                Cell::new(calls.map(|of| thousands(of.calls)).unwrap_or_default()),
                per_call(calls.and_then(|of| of.self_per_call), ""),
                per_call(calls.and_then(|of| of.total_per_call), "~"),
                Cell::new(self.names.of(&row.label)).indented(guide),
                Cell::new(self.names.of(row.function.as_deref().unwrap_or_default())),
                Cell::new(module).styled(FAINT),
            ];
            let shares = [&row.own, &row.total].into_iter().flat_map(|of| self.share_cells(of));
            table.push(shares.chain(rest));
        }
        table.write(out, self.width)
    }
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
