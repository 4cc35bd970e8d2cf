//! Each program's time in its own code, in the kernel and in firmware.

use std::io::{self, Write};

use super::rows::Tables;
use crate::analysis::programs::{ProgramTime, Whose};
use crate::render::FAINT;
use crate::render::table::{Cell, Column, Table};

pub fn write(out: &mut dyn Write, programs: &[ProgramTime], tables: &Tables<'_>) -> io::Result<()> {
    let titles = ["total", "", "time", "own code", "kernel", "firmware"];
    let columns = titles.into_iter().map(|title| (title, Column::Number));
    let mut table = Table::new(columns.chain([("program", Column::Name)]));
    let has_firmware = programs.iter().any(|program| !program.firmware.is_empty());
    for ProgramTime { whose, total, own, kernel, firmware } in programs {
        let [own, kernel, firmware] = [own, kernel, firmware].map(|share| {
            let [percent, ..] = tables.share_cells(share);
            percent
        });
        let name = match whose {
            Whose::Named(name) => Cell::new(name),
            Whose::Unnamed => Cell::new("[unnamed programs]"),
            Whose::Others(count) => Cell::new(format!("[{count} more programs]")).styled(FAINT),
            Whose::Nobody => Cell::new("[no program]").styled(FAINT),
        };
        let firmware = if has_firmware { firmware } else { Cell::default() };
        table.push(tables.share_cells(total).into_iter().chain([own, kernel, firmware, name]));
    }
    writeln!(out)?;
    table.write(out, tables.width)
}
