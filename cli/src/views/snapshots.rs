//! Where a thread was when a snapshot was taken.

use std::io::{self, Write};
use std::rc::Rc;

use serde::Serialize;

use super::flat::place;
use crate::print::table::{Cell, Column, Table};
use crate::print::text::escape;
use crate::print::{FAINT, HEADING};
use crate::profile::code::Code;
use crate::profile::{Snapshot, Thread};

#[derive(Serialize)]
pub struct Shown {
    seconds: Option<f64>,
    thread: Option<u64>,
    thread_name: Option<Rc<str>>,
    /// Leaf first.
    stack: Vec<Call>,
}

#[derive(Serialize)]
struct Call {
    function: Rc<str>,
    #[serde(skip)]
    label: Rc<str>,
    module: Rc<str>,
    file: Option<Rc<str>>,
    line: Option<u32>,
    /// `file:line`, or else the module.
    #[serde(skip)]
    place: String,
}

impl Shown {
    pub fn new(code: &Code, snapshot: &Snapshot) -> Self {
        let frames = code.stack(snapshot.stack).iter().map(|&id| code.frame(id));
        let stack = frames
            .map(|frame| {
                let function = code.function(frame.function);
                let place = if frame.file.is_some() {
                    place(frame)
                } else {
                    function.binary.name.to_string()
                };
                Call {
                    function: function.name.clone(),
                    label: function.label.clone(),
                    module: function.binary.name.clone(),
                    file: frame.file.clone(),
                    line: frame.line,
                    place,
                }
            })
            .collect();
        let (thread, name) = snapshot.thread.clone().map(|thread| (thread.id, thread.name)).unzip();
        Self { seconds: snapshot.seconds, thread, thread_name: name.flatten(), stack }
    }

    pub fn write(&self, out: &mut dyn Write, width: Option<usize>) -> io::Result<()> {
        let thread = self.thread.map(|id| Thread { id, name: self.thread_name.clone() });
        let thread = thread.map_or("a thread".to_owned(), |thread| format!("thread {thread}"));
        let time = self.seconds.map(|seconds| format!(" at {seconds:.6} s")).unwrap_or_default();
        writeln!(out, "{HEADING}{}{HEADING:#}{time}", escape(&thread))?;
        let mut table =
            Table::new([("#", Column::Number), ("function", Column::Name), ("at", Column::Path)]);
        for (depth, call) in self.stack.iter().enumerate() {
            table.push([
                Cell::new(depth.to_string()),
                Cell::new(&call.label),
                Cell::new(&call.place).styled(FAINT),
            ]);
        }
        table.write(out, width)?;
        writeln!(out)
    }
}
