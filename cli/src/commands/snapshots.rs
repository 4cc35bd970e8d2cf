//! `tickprof snapshots`

use std::io::{self, Write};
use std::rc::Rc;

use anyhow::Result;
use clap::Args;
use serde::Serialize;

use super::shared::{Binaries, Files, Presentation};
use crate::input::Detail;
use crate::print::table::{Cell, Column, Table};
use crate::print::text::escape;
use crate::print::{FAINT, HEADING};
use crate::profile::code::Code;
use crate::profile::filter::keeps_thread;
use crate::profile::warnings::Warning;
use crate::profile::{Snapshot, Thread};
use crate::views::flat::place;
use crate::views::header;

const EXAMPLES: &str = "\
Examples:
  tickprof snapshots server.tickprof
  tickprof snapshots serial.log --elf kernel.elf --thread 3";

/// Show where each thread was when the program took a snapshot
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Snapshots {
    #[command(flatten)]
    files: Files,
    #[command(flatten)]
    binaries: Binaries,
    /// Show this thread's; repeatable
    #[arg(long, value_name = "NAME|ID")]
    thread: Vec<String>,
    #[command(flatten)]
    presentation: Presentation,
}

#[derive(Serialize)]
struct Document<'a> {
    warnings: &'a [Warning],
    snapshots: Vec<Shown>,
}

#[derive(Serialize)]
struct Shown {
    seconds: Option<f64>,
    thread: Option<u64>,
    name: Option<Rc<str>>,
    /// Functions, leaf first.
    stack: Vec<Rc<str>>,
    /// The `file:line` of each, or else its module.
    places: Vec<String>,
}

impl Snapshots {
    pub fn run(self) -> Result<()> {
        let profile = self.binaries.load(&[], || self.files.read(Detail::Totals))?;
        let kept =
            profile.snapshots.iter().filter(|of| keeps_thread(&self.thread, of.thread.as_ref()));
        let snapshots = kept.map(|snapshot| Shown::new(&profile.code, snapshot)).collect();
        let document = Document { warnings: &profile.warnings, snapshots };
        self.presentation.show(None, &document, |out, width| {
            header::write_warnings(out, document.warnings)?;
            if document.snapshots.is_empty() {
                let of = if profile.snapshots.is_empty() { "" } else { " of that thread" };
                return writeln!(out, "The dump has no snapshots{of}.");
            }
            document.snapshots.iter().try_for_each(|snapshot| snapshot.write(out, width))
        })
    }
}

impl Shown {
    fn new(code: &Code, snapshot: &Snapshot) -> Self {
        let frames = code.stack(snapshot.stack).iter().map(|&id| code.frame(id));
        let (stack, places) = frames
            .map(|frame| {
                let function = code.function(frame.function);
                let place =
                    if frame.file.is_some() { place(frame) } else { function.module.to_string() };
                (function.name.clone(), place)
            })
            .unzip();
        let (thread, name) = snapshot.thread.clone().map(|thread| (thread.id, thread.name)).unzip();
        Self { seconds: snapshot.seconds, thread, name: name.flatten(), stack, places }
    }

    fn write(&self, out: &mut dyn Write, width: Option<usize>) -> io::Result<()> {
        let thread = self.thread.map(|id| Thread { id, name: self.name.clone() });
        let thread = thread.map_or("a thread".to_owned(), |thread| format!("thread {thread}"));
        let time = self.seconds.map(|seconds| format!(" at {seconds:.6} s")).unwrap_or_default();
        writeln!(out, "{HEADING}{}{HEADING:#}{time}", escape(&thread))?;
        let mut table =
            Table::new([("#", Column::Number), ("function", Column::Name), ("at", Column::Path)]);
        for (depth, (name, place)) in self.stack.iter().zip(&self.places).enumerate() {
            table.push([
                Cell::new(depth.to_string()),
                Cell::new(name),
                Cell::new(place).styled(FAINT),
            ]);
        }
        table.write(out, width)?;
        writeln!(out)
    }
}
