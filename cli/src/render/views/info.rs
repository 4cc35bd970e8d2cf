//! Everything that a dump says about itself.

use std::io::{self, Write};

use super::header::{self, joined, write_fact};
use crate::model::catalog::NEVER_SAMPLED;
use crate::model::layout::file_name;
use crate::model::measure::Measure;
use crate::model::summary::Summary;
use crate::model::tokens::{self, Token};
use crate::model::units::{bytes, counted, duration, percent, thousands};
use crate::render::HEADING;
use crate::render::table::Column::{self, Name, Number, Path, Remark, Word};
use crate::render::table::{Cell, Table};
use crate::render::text::escape;

pub fn write(out: &mut dyn Write, summary: &Summary, width: Option<usize>) -> io::Result<()> {
    writeln!(
        out,
        "{HEADING}{}{HEADING:#}: {}",
        escape(&summary.title()),
        header::setting(summary)
    )?;
    facts(summary).into_iter().try_for_each(|(name, text)| write_fact(out, name, text))?;

    // Where there is unsampled time, weights are microseconds too.
    let whole = summary.parts.weight as f64 + summary.parts.unsampled_microseconds as f64;
    let share = |weight: u64| format!("{:.1}%", percent(weight as f64, whole));
    let row = |id: String, samples, weight: u64, unsampled: u64, name: &str| {
        [
            id,
            thousands(samples),
            share(weight.saturating_add(unsampled)),
            if unsampled > 0 { duration(unsampled as f64 / 1e6) } else { String::new() },
            name.to_owned(),
        ]
    };
    let columns = |what| {
        [
            (what, Number),
            ("samples", Number),
            ("share", Number),
            ("unsampled", Number),
            ("name", Name),
        ]
    };
    let processes = summary.parts.processes.iter().map(|part| {
        row(
            part.of.id.to_string(),
            part.samples,
            part.weight,
            part.unsampled_microseconds,
            &part.of.name,
        )
    });
    write_table(out, columns("process"), processes, width)?;

    let threads = summary.parts.threads.iter().map(|part| {
        let name = part.of.name.as_deref().unwrap_or_default();
        row(part.of.id.to_string(), part.samples, part.weight, part.unsampled_microseconds, name)
    });
    let of_threads = summary.parts.threads.iter().map(|thread| thread.unsampled_microseconds);
    let unseen = of_threads.fold(summary.parts.unsampled_microseconds, u64::saturating_sub);
    let threads =
        threads.chain((unseen > 0).then(|| row(String::new(), 0, 0, unseen, NEVER_SAMPLED)));
    write_table(out, columns("thread"), threads, width)?;

    let cpus = summary.parts.cpus.iter().filter(|_| summary.parts.cpus.len() > 1);
    let cpus = cpus.map(|cpu| [cpu.id.to_string(), thousands(cpu.samples), share(cpu.weight)]);
    write_table(out, [("cpu", Number), ("samples", Number), ("share", Number)], cpus, width)?;

    let modules = summary.modules.iter().map(|module| {
        let program = if module.program == 0 { String::new() } else { module.program.to_string() };
        [
            module.start.clone(),
            program,
            module.build_id.clone().unwrap_or_default(),
            module.path.clone(),
        ]
    });
    let columns =
        [("start", Number), ("program", Number), ("build id", Remark(1)), ("module", Path)];
    write_table(out, columns, modules, width)?;

    let dumps = summary.dumps.iter().filter(|_| summary.dumps.len() > 1).map(|dump| {
        [
            dump.number.to_string(),
            thousands(dump.samples),
            header::kind(dump),
            if dump.whole { "whole" } else { "partial" }.to_owned(),
            if dump.used { "shown" } else { "" }.to_owned(),
            dump.file.clone(),
            dump.binary.as_deref().map(file_name).unwrap_or_default().to_owned(),
        ]
    });
    let columns = [
        ("dump", Number),
        ("samples", Number),
        ("kind", Remark(1)),
        ("", Word),
        ("", Word),
        ("file", Path),
        ("binary", Name),
    ];
    write_table(out, columns, dumps, width)
}

fn facts(summary: &Summary) -> [(&'static str, Option<String>); 14] {
    let some = |count: u64, what| (count > 0).then(|| counted(count, what));
    let flags = summary.parts.flags.iter().filter(|(_, count)| **count > 0);
    let allocations = &summary.allocations;
    let allocated = (allocations.counts.taken > 0).then(|| {
        let (size, count) =
            (bytes(allocations.bytes as f64), counted(allocations.count, "allocation"));
        format!(
            "about {size} in {count}; samples: {}",
            header::kept_and_lost(summary, Measure::Bytes)
        )
    });
    let lines = format!(
        "{} read, {} damaged or missing, {} repeated",
        thousands(summary.lines),
        thousands(summary.damaged_lines - summary.repeated_lines),
        thousands(summary.repeated_lines)
    );
    let state = match summary.whole {
        true => "whole",
        false if summary.cut_short => "cut short",
        false => "ended, with lines missing",
    };
    let events = [
        some(summary.events, "event"),
        some(summary.marks, "mark"),
        some(summary.frames, "frame"),
        some(summary.snapshots, "snapshot"),
        (summary.events_refused > 0)
            .then(|| format!("{} refused", thousands(summary.events_refused))),
    ];
    [
        ("taken by", summary.taken_by.map(Token::words)),
        ("source", header::source(summary)),
        ("counted", header::count(summary)),
        ("window", header::window(summary)),
        ("duration", Some(header::length_and_rates(summary))),
        ("samples", Some(header::kept_and_lost(summary, Measure::Time))),
        (
            "flagged",
            joined(flags.map(|(flag, &count)| {
                Some(format!("{} {}", thousands(count), flag.replace('_', " ")))
            })),
        ),
        ("allocated", allocated),
        ("events", joined(events)),
        ("stopped", header::stopped(summary)),
        ("ending", summary.ending.map(tokens::words)),
        ("build id", summary.build_id.clone()),
        ("lines", Some(lines)),
        ("dump", Some(state.to_owned())),
    ]
}

/// Writes nothing for no rows.
fn write_table<const N: usize>(
    out: &mut dyn Write,
    columns: [(&str, Column); N],
    rows: impl Iterator<Item = [String; N]>,
    width: Option<usize>,
) -> io::Result<()> {
    let mut rows = rows.peekable();
    if rows.peek().is_none() {
        return Ok(());
    }
    let mut table = Table::new(columns);
    rows.for_each(|row| table.push(row.map(Cell::new)));
    writeln!(out)?;
    table.write(out, width)
}
