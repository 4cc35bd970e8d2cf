//! Everything that the command can do with a file, without a process, for fuzzers.

use std::io;

use anyhow::Result;
use clap::ValueEnum;

use super::export::Format;
use crate::analysis::build;
use crate::analysis::events::Line;
use crate::analysis::filter::{Filter, Idle};
use crate::analysis::group::{Grouping, Key};
use crate::analysis::plumbing::Inline;
use crate::analysis::report::View;
use crate::input::{self, Request};
use crate::model::dump::Detail;
use crate::model::measure::Measure;
use crate::model::profile::Profile;
use crate::render::export::folded;
use crate::render::export::recording::Draft;
use crate::render::json;
use crate::render::views::{self, info};
use crate::symbols::Symbolizer;

/// Reads `bytes` as a file, and makes the views and exports of it.
pub fn exercise(bytes: &[u8]) -> Result<()> {
    check_recording(bytes)?;
    let request = Request::of(Detail::Timeline);
    // A fuzzer makes up paths, and each binary that is opened stays mapped for good.
    let mut symbolizer = Symbolizer::without_files();
    let profile =
        build::profile(input::read_bytes(bytes, &request)?, &mut symbolizer, Inline::Own)?;
    info::write(&mut io::sink(), &profile.summary, Some(80))?;
    let lines: Vec<Line> = profile.events.iter().map(Line::new).collect();
    views::events::write(&mut io::sink(), &lines, Some(80))?;

    let by = |group_by| Grouping { group_by, time_step: None };
    let allocations = Filter { measure: Some(Measure::Allocations), ..Filter::default() };
    let slow = Filter { slower_than: Some(0.001), ..Filter::default() };
    // Each may be refused on its own, for want of times or allocations.
    let results = [
        show(&profile, &Filter::default(), &by(vec![])),
        show(&profile, &allocations, &by(vec![Key::Thread, Key::Label])),
        show(&profile, &slow, &by(vec![Key::Time, Key::Cpu])),
    ];
    results.into_iter().reduce(Result::or).expect("there are three")
}

/// Panics unless a recording of `bytes` has the stacks that they have.
fn check_recording(bytes: &[u8]) -> Result<()> {
    let request = Request::of(Detail::Lines);
    let dumps = input::read_bytes(bytes, &request)?;
    let mut recording = Vec::new();
    Draft::new(&dumps, &mut Symbolizer::without_files(), false, true)?.write(&mut recording)?;
    let stacks = |dumps| {
        let profile = build::profile(dumps, &mut Symbolizer::without_files(), Inline::All).ok()?;
        let selection = Filter::default().select(&profile, Idle::Include).ok()?;
        let (groups, mut text) = (Grouping::default().split(&selection).ok()?, Vec::new());
        folded::write(&mut text, &profile.catalog, &groups).ok().map(|()| text)
    };
    let copy = input::read_bytes(&recording, &request).expect("a recording can be read");
    assert_eq!(stacks(copy), stacks(dumps));
    Ok(())
}

fn show(profile: &Profile, filter: &Filter, grouping: &Grouping) -> Result<()> {
    let selection = filter.select(profile, Idle::Include)?;
    let groups = grouping.split(&selection)?;
    for view in [View::default(), View { tree: true, ..View::default() }] {
        let document = view.build(&selection, &groups, false)?;
        views::report::write(&mut io::sink(), &view, &selection, &document, Some(80))?;
        json::write(&mut io::sink(), &document)?;
    }
    selection.require_samples()?;
    for format in Format::value_variants().iter().filter(|&&format| format != Format::Tickprof) {
        format.render(&mut io::sink(), &selection, grouping.grouper(&selection)?, "title")?;
    }
    Ok(())
}
