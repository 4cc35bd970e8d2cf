//! The table of functions that changed.

use std::io::{self, Write};

use crate::analysis::diff::{Change, Difference};
use crate::model::units::counted;
use crate::render::table::{Cell, Column, Table};
use crate::render::{COOL, FAINT, HOT};

pub fn write(out: &mut dyn Write, all: &[Difference], width: Option<usize>) -> io::Result<()> {
    let real = all.iter().filter(|difference| difference.is_significant()).count();
    if real == 0 {
        return writeln!(out, "No function's share changed by more than sampling noise.");
    }
    let titles = ["self old", "new", "change", "", "total old", "new", "change", ""];
    let columns = titles.map(|title| (title, Column::Number));
    let mut table = Table::new(columns.into_iter().chain([("function", Column::Name)]));
    for difference in &all[..real] {
        let changes = cells(&difference.own).into_iter().chain(cells(&difference.total));
        table.push(changes.chain([Cell::new(&difference.label)]));
    }
    table.write(out, width)?;
    writeln!(
        out,
        "{FAINT}Changes are in points of share; ~ is within the noise (±). Unchanged: {}.{FAINT:#}",
        counted((all.len() - real) as u64, "function")
    )
}

fn cells(of: &Change) -> [Cell; 4] {
    let style = match of.significant {
        true if of.change > 0.0 => HOT,
        true => COOL,
        false => FAINT,
    };
    let change = if of.significant { format!("{:+.1}", of.change) } else { "~".to_owned() };
    [
        Cell::new(format!("{:.1}%", of.old)),
        Cell::new(format!("{:.1}%", of.new)),
        Cell::new(change).styled(style),
        Cell::new(format!("±{:.1}", of.noise)).styled(FAINT),
    ]
}
