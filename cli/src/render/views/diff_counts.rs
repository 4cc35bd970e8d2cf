//! A comparison of exact counts.

use std::io::{self, Write};

use crate::analysis::diff::{Change, Comparison, Difference};
use crate::analysis::short_names::ShortNames;
use crate::model::units::{counted, thousands};
use crate::render::table::{Cell, Column, Table};
use crate::render::{COOL, FAINT, HOT};

/// Whole, unless it is a mean or was divided by some work.
pub fn count(value: f64) -> String {
    match value.fract() {
        0.0 => thousands(value as u64),
        _ if value < 1000.0 => format!("{value:.2}"),
        _ => thousands(value.round() as u64),
    }
}

fn signed(change: f64) -> String {
    format!("{}{}", if change < 0.0 { '-' } else { '+' }, count(change.abs()))
}

/// With as many decimals as it takes not to read as none.
pub fn percent(value: f64) -> String {
    let decimals =
        if value == 0.0 { 0.0 } else { (1.0 - value.abs().log10().floor()).clamp(2.0, 12.0) };
    format!("{value:.*}%", decimals as usize)
}

/// What follows the old count and the new in the first line.
pub fn verdict(whole: &Change) -> String {
    let sign = if whole.change > 0.0 { "+" } else { "" };
    let change = format!("{} ({sign}{})", signed(whole.change), percent(whole.percent()));
    match whole.significant {
        _ if whole.noise == 0.0 && whole.change == 0.0 => "exactly the same".to_owned(),
        _ if whole.noise == 0.0 => format!("exactly {change}"),
        true => format!("{change}, where runs vary by {}", percent(whole.noise_percent())),
        false => {
            format!("{change}, within the {} by which runs vary", percent(whole.noise_percent()))
        }
    }
}

fn calls(row: &Difference) -> Option<String> {
    row.calls.filter(|calls| calls.old + calls.new > 0.0).map(|calls| match calls.change {
        0.0 => count(calls.old),
        _ => format!("{} → {}", count(calls.old), count(calls.new)),
    })
}

/// Such as `+1,204 instructions in memcpy; calls 12 → 14`.
pub fn largest_change(comparison: &Comparison<'_>) -> Option<String> {
    let row = comparison.rows.first()?;
    let own = Some(row.on(comparison.basis)[0]).filter(|own| own.significant)?;
    let calls = calls(row).map(|calls| format!("; calls {calls}")).unwrap_or_default();
    let noun = if own.change.abs() == 1.0 { "instruction" } else { "instructions" };
    Some(format!("{} {noun} in {}{calls}", signed(own.change), row.label))
}

pub fn write_table(
    out: &mut dyn Write,
    comparison: &Comparison<'_>,
    width: Option<usize>,
) -> io::Result<()> {
    let rows = Vec::from_iter(comparison.changed());
    if rows.is_empty() {
        return writeln!(out, "No function's instructions or calls changed.");
    }
    let catalog = &comparison.runs[0].selection.profile.catalog;
    let names = ShortNames::in_view_of(catalog, rows.iter().map(|row| &*row.label));
    let mut table = Table::new([
        ("self old", Column::Detail(2)),
        ("new", Column::Detail(2)),
        ("change", Column::Number),
        ("", Column::Number),
        ("calls", Column::Number),
        ("total change", Column::Detail(1)),
        ("", Column::Detail(1)),
        ("function", Column::Name),
    ]);
    let cells = |of: &Change, is_shown: bool| {
        let noise = (of.noise > 0.0 && is_shown).then(|| format!("±{}", count(of.noise.ceil())));
        let change = match of.significant {
            _ if !is_shown => Cell::default(),
            true => Cell::new(signed(of.change)).styled(if of.change > 0.0 { HOT } else { COOL }),
            false => Cell::new(if of.change == 0.0 { "0" } else { "~" }).styled(FAINT),
        };
        [change, Cell::new(noise.unwrap_or_default()).styled(FAINT)]
    };
    for row in &rows {
        let [own, total] = row.on(comparison.basis);
        let counts =
            [own.old, own.new].map(|of| Cell::new(count(of))).into_iter().chain(cells(own, true));
        let counts = counts.chain([Cell::new(calls(row).unwrap_or_default())]);
        table.push(
            counts.chain(cells(total, total.significant)).chain([Cell::new(names.of(&row.label))]),
        );
    }
    table.write(out, width)?;
    let unchanged = counted((comparison.rows.len() - rows.len()) as u64, "function");
    writeln!(
        out,
        "{FAINT}Totals rest on samples, and show only past their noise. Unchanged: {unchanged}.{FAINT:#}"
    )
}
