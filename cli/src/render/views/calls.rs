//! A function between its callers and its callees.

use std::io::{self, Write};
use std::slice;

use super::rows::{FUNCTION_COLUMN, Tables, write_left_out};
use crate::analysis::calls::Calls;
use crate::analysis::rows::Row;

pub fn write(out: &mut dyn Write, of: &Calls, tables: &Tables<'_>) -> io::Result<()> {
    let parts = [
        (&of.callers[..], "  from   "),
        (slice::from_ref(&of.function), ""),
        (&of.callees, "  calls  "),
    ];
    let led = parts
        .iter()
        .flat_map(|&(rows, guide)| rows.iter().map(move |row| (row.clone(), guide.to_owned())));
    let (rows, guides): (Vec<Row>, Vec<String>) = led.unzip();
    tables.write_rows(out, FUNCTION_COLUMN, &rows, &guides, |row| &row.total)?;
    write_left_out(out, &of.left_out)
}
