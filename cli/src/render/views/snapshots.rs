//! A snapshot's stack as a table.

use std::io::{self, Write};

use crate::analysis::short_names::ShortNames;
use crate::analysis::snapshots::SnapshotRow;
use crate::model::catalog::Catalog;
use crate::model::process::Thread;
use crate::render::table::{Cell, Column, Table};
use crate::render::text::escape;
use crate::render::{FAINT, HEADING};

pub fn write(
    out: &mut dyn Write,
    snapshot: &SnapshotRow,
    catalog: &Catalog,
    width: Option<usize>,
) -> io::Result<()> {
    let thread = snapshot.thread.map(|id| Thread { id, name: snapshot.thread_name.clone() });
    let thread = thread.map_or("a thread".to_owned(), |thread| format!("thread {thread}"));
    let time = snapshot.seconds.map(|seconds| format!(" at {seconds:.6} s")).unwrap_or_default();
    writeln!(out, "{HEADING}{}{HEADING:#}{time}", escape(&thread))?;
    let names = ShortNames::in_view_of(catalog, snapshot.stack.iter().map(|call| &*call.label));
    let mut table =
        Table::new([("#", Column::Number), ("function", Column::Name), ("at", Column::Path)]);
    for (depth, call) in snapshot.stack.iter().enumerate() {
        table.push([
            Cell::new(depth.to_string()),
            Cell::new(names.of(&call.label)),
            Cell::new(&call.place).styled(FAINT),
        ]);
    }
    table.write(out, width)?;
    writeln!(out)
}
