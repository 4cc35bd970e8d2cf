//! `tickprof events`

use anyhow::Result;
use clap::Args;
use serde::Serialize;

use super::shared::{Files, Presentation, UnusedBinaries};
use super::values::parse_duration;
use crate::analysis::events::{self, Line};
use crate::analysis::filter::Filter;
use crate::analysis::warnings::about_events;
use crate::input::Subject;
use crate::model::dump::Detail;
use crate::model::event::{Event, EventKind};
use crate::model::summary::Summary;
use crate::render::views;
use crate::render::warnings::{self, Message};

const EXAMPLES: &str = "\
Examples:
  tickprof events game.tickprof
  tickprof events game.tickprof --slower-than 16ms";

/// List the events, marks and frames that the program recorded
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Events {
    #[command(flatten)]
    files: Files,
    #[command(flatten)]
    binaries: UnusedBinaries,
    /// List this process's; repeatable
    #[arg(long, value_name = "NAME|PID")]
    process: Vec<String>,
    /// List this thread's; repeatable
    #[arg(long, value_name = "NAME|ID")]
    thread: Vec<String>,
    /// List only the frames that took longer than this, such as 16ms
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    slower_than: Option<f64>,
    #[command(flatten)]
    presentation: Presentation,
}

#[derive(Serialize)]
struct Document {
    warnings: Vec<Message>,
    events: Vec<Line>,
}

impl Events {
    pub fn run(self) -> Result<()> {
        let dumps = self.files.read(Subject::Events, Detail::Events)?;
        let all = events::in_order(&dumps);
        let (process, thread) = (self.process.clone(), self.thread.clone());
        let filter = Filter { process, thread, ..Filter::default() };
        let kept = all.iter().filter(|event| filter.keeps_event(event) && self.is_slow(event));
        let summary = Summary::new(&dumps)?;
        let document = Document {
            warnings: warnings::messages(&about_events(&summary), &summary),
            events: kept.map(Line::new).collect(),
        };
        self.presentation.show(None, &document, |out, width| {
            warnings::write(out, &document.warnings)?;
            match (all.len(), document.events.len()) {
                (0, _) => writeln!(out, "The dump has no events, marks or frames."),
                (all, 0) => writeln!(out, "None of the dump's {all} events passes the filters."),
                _ => views::events::write(out, &document.events, width),
            }
        })
    }

    /// True also if no limit was given.
    fn is_slow(&self, event: &Event) -> bool {
        let is_slow =
            |limit| matches!(event.kind, EventKind::Frame { seconds } if seconds > Some(limit));
        self.slower_than.is_none_or(is_slow)
    }
}
