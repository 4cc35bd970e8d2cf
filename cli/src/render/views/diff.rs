//! A comparison: the change of the whole, then the functions that changed.

use std::io::{self, Write};

use super::diff_json::{Check, Document};
use super::{diff_counts, header};
use crate::analysis::advice::Advice;
use crate::analysis::diff::programs::{Apart, Reason};
use crate::analysis::diff::{Basis, Change, Comparison, FixedLength, Run};
use crate::analysis::short_names::ShortNames;
use crate::model::measure::Measure;
use crate::model::units::{bytes, counted, duration, three_digits};
use crate::render::table::{Cell, Column, Table};
use crate::render::text::escape;
use crate::render::{COOL, ERROR, FAINT, HEADING, HOT, warnings};

/// How many programs that are set apart are named in text.
const MOST_APART: usize = 6;

pub fn write(
    out: &mut dyn Write,
    comparison: &Comparison<'_>,
    document: &Document<'_>,
    width: Option<usize>,
) -> io::Result<()> {
    let styles = [HEADING].into_iter().chain(std::iter::repeat(Default::default()));
    for (line, style) in headline(comparison).iter().zip(styles) {
        writeln!(out, "{style}{}{style:#}", escape(line))?;
    }
    let sides = [("old", &document.old), ("new", &document.new)];
    for ((name, side), runs) in sides.into_iter().zip(comparison.sides()) {
        for run in runs {
            let line = format!("{}: {}", run.summary().title(), header::one_line(&run.selection));
            writeln!(out, "{HEADING}{name}{HEADING:#}  {}", escape(&line))?;
        }
        warnings::write(out, &side.warnings)?;
    }
    writeln!(out)?;
    match comparison.is_exact() {
        true => diff_counts::write_table(out, comparison, width)?,
        false => write_table(out, comparison, width)?,
    }
    warnings::write(out, &document.warnings)?;
    document.fail_over.as_ref().map_or(Ok(()), |check| write_check(out, comparison, check))
}

/// The change of the whole, and then what is compared if that is not whole runs.
pub fn headline(comparison: &Comparison<'_>) -> Vec<String> {
    let Some(whole) = comparison.whole else {
        let rate = Advice::new(comparison.runs[0].summary()).setting("rate");
        return vec![format!("A run has no rate, so shares are compared. For time, set {rate}.")];
    };
    let [old, new] = [whole.old, whole.new].map(|of| amount(comparison, of));
    let change = signed_amount(comparison, whole.change);
    let verdict = match comparison.measure {
        _ if !whole.significant => ", within the noise",
        Measure::Time if comparison.is_counted() => "",
        Measure::Bytes | Measure::Allocations => "",
        Measure::Time if whole.change > 0.0 => ", slower",
        Measure::Time => ", faster",
    };
    let (percent, noise) = (whole.percent(), whole.noise_percent());
    let verdict = match comparison.basis {
        Basis::Shares => "no verdict".to_owned(),
        _ if comparison.is_exact() => diff_counts::verdict(&whole),
        _ => format!("{change} ({percent:+.1}% ±{noise:.1}){verdict}"),
    };
    let has_losses = |run: &Run<'_>| run.summary().counts(comparison.measure).has_made_up();
    let losses =
        if comparison.runs.iter().any(has_losses) { "; lost samples are made up for" } else { "" };
    let first = format!("{}: {old} → {new}, {verdict}{losses}", subject(comparison));
    let largest = comparison.is_exact().then(|| diff_counts::largest_change(comparison)).flatten();
    let rest = comparison.runs.iter().any(|run| run.has_rested).then(|| {
        "A run that was cut off while it idled counts only until its guest came to rest.".to_owned()
    });
    let is_blind =
        comparison.runs.len() == 2 && !comparison.is_counted() && comparison.basis != Basis::Shares;
    let blind = is_blind.then(|| {
        "With one run a side, nothing is known of the noise between runs: `record --repeat 5` measures it.".to_owned()
    });
    let more = [largest, rest, explanation(comparison), programs_apart(comparison), blind];
    [first].into_iter().chain(more.into_iter().flatten()).collect()
}

fn programs_apart(comparison: &Comparison<'_>) -> Option<String> {
    let (shown, rest) = comparison
        .programs_apart
        .split_at_checked(MOST_APART)
        .unwrap_or((&comparison.programs_apart, &[]));
    let describe = |of: &Apart| {
        let [old, new] = [of.old, of.new].map(|of| of.map(|of| amount(comparison, of)));
        Some(match (old, new, of.reason) {
            (Some(old), None, _) => format!("{} (old only, {old})", of.name),
            (None, Some(new), _) => format!("{} (new only, {new})", of.name),
            (old, new, Reason::NotInEveryRun) => {
                format!("{} (some runs only, {} → {})", of.name, old?, new?)
            }
            (old, new, Reason::Build) => format!("{} (the build, {} → {})", of.name, old?, new?),
            (old, new, Reason::StartedOne) => {
                format!("{} (started such programs, {} → {})", of.name, old?, new?)
            }
        })
    };
    let more = (!rest.is_empty()).then(|| format!("and {} more", rest.len()));
    let list = header::joined(shown.iter().map(describe).chain([more]))?;
    Some(format!("Not in the verdict: {list}."))
}

fn subject(comparison: &Comparison<'_>) -> String {
    let what = match comparison.measure {
        Measure::Time if comparison.is_counted() => "instructions",
        Measure::Time => "busy time",
        Measure::Bytes => "bytes allocated",
        Measure::Allocations => "allocations",
    };
    let per = match comparison.basis {
        Basis::PerRun | Basis::Shares => "",
        Basis::PerFrame => " per frame",
        Basis::PerUnitOfWork => " per unit of work",
    };
    format!("{what}{per}")
}

fn explanation(comparison: &Comparison<'_>) -> Option<String> {
    let cause = match comparison.fixed_length {
        Some(FixedLength::Limit) => "The runs are of fixed length (stopped at a limit)",
        Some(FixedLength::Memory) => "The runs are of fixed length (what the memory held)",
        Some(FixedLength::Interrupted) => "The runs are of fixed length (cut off while busy)",
        Some(FixedLength::Unknown) => {
            "The runs may be of fixed length (one does not say what ended it)"
        }
        Some(FixedLength::SameLength) => "The runs are of fixed length (the same time or count)",
        None => "The runs did different amounts of work",
    };
    let [old, new] = comparison.sides().map(|runs| {
        let mean = runs.iter().map(|run| run.work.value).sum::<f64>() / runs.len() as f64;
        number(mean)
    });
    match comparison.basis {
        Basis::PerRun => None,
        Basis::PerFrame => Some(format!("{cause}, so frames are compared: {old} → {new} of them.")),
        Basis::PerUnitOfWork => Some(format!("Units of work: {old} → {new}.")),
        Basis::Shares if comparison.is_starved => Some(
            "The host held a guest back, and it is not known for how long that ran, so shares are \
             compared. To compare time, record again with a free core for each guest CPU."
                .to_owned(),
        ),
        Basis::Shares if comparison.is_counted() => Some(format!(
            "{cause}, so shares are compared. For counts, let the guest exit, or end the run with \
             `record --stop-at FUNCTION`."
        )),
        Basis::Shares => Some(format!(
            "{cause}, so shares are compared, and when one shrinks the others grow. To compare \
             time, mark frames, or give --old-work and --new-work (or --same-work)."
        )),
    }
}

/// The name of a side's first file, and how many more it has.
pub fn title(runs: &[Run<'_>]) -> String {
    match runs.len() - 1 {
        0 => runs[0].summary().title(),
        more => format!("{} and {}", runs[0].summary().title(), counted(more as u64, "more run")),
    }
}

pub fn write_check(
    out: &mut dyn Write,
    comparison: &Comparison<'_>,
    check: &Check,
) -> io::Result<()> {
    let (what, limit) = (subject(comparison), check.percent);
    let is_exact = comparison.is_exact() && comparison.whole.is_some_and(|of| of.noise == 0.0);
    let noise = if is_exact { "" } else { " and the noise" };
    let growth = |of: f64| {
        if comparison.is_exact() { diff_counts::percent(of) } else { format!("{of:.1}%") }
    };
    match comparison.whole.filter(|_| check.failed) {
        Some(whole) => writeln!(
            out,
            "{ERROR}failed:{ERROR:#} {what} grew by {}, more than {limit}%{noise}",
            growth(whole.percent())
        ),
        None => writeln!(out, "passed: {what} did not grow by more than {limit}%{noise}"),
    }
}

pub const COLUMNS: [(&str, Column); 8] = [
    ("self old", Column::Detail(3)),
    ("new", Column::Detail(3)),
    ("change", Column::Number),
    ("", Column::Detail(4)),
    ("total old", Column::Detail(1)),
    ("new", Column::Detail(1)),
    ("total change", Column::Number),
    ("", Column::Detail(2)),
];

fn write_table(
    out: &mut dyn Write,
    comparison: &Comparison<'_>,
    width: Option<usize>,
) -> io::Result<()> {
    let rows = Vec::from_iter(comparison.changed());
    if rows.is_empty() {
        return writeln!(out, "{}", footer(comparison));
    }
    let catalog = &comparison.runs[0].selection.profile.catalog;
    let names = ShortNames::in_view_of(catalog, rows.iter().map(|row| &*row.label));
    let mut table = Table::new(COLUMNS.into_iter().chain([("function", Column::Name)]));
    for row in &rows {
        let changes = row.on(comparison.basis).iter().flat_map(|change| cells(comparison, change));
        table.push(changes.chain([Cell::new(names.of(&row.label))]));
    }
    table.write(out, width)?;
    writeln!(out, "{FAINT}{}{FAINT:#}", footer(comparison))
}

/// What stands below the table of changes, or in its place.
pub fn footer(comparison: &Comparison<'_>) -> String {
    let (what, unit) = match (comparison.basis, comparison.measure) {
        (Basis::Shares, _) => ("share", "Changes are in points of share; "),
        _ if comparison.is_counted() => ("count", ""),
        (_, Measure::Time) => ("time", ""),
        _ => ("allocation", ""),
    };
    let noise = match comparison.runs.len() {
        2 => "sampling noise",
        _ => "the noise between runs",
    };
    match comparison.changed().count() {
        0 => format!("No function's {what} changed by more than {noise}."),
        changed => {
            let unchanged = counted((comparison.rows.len() - changed) as u64, "function");
            format!("{unit}~ is within {noise} (±). Unchanged: {unchanged}.")
        }
    }
}

fn cells(comparison: &Comparison<'_>, of: &Change) -> [Cell; 4] {
    let style = match of.significant {
        true if of.change > 0.0 => HOT,
        true => COOL,
        false => FAINT,
    };
    let [old, new, change, noise] = texts(comparison, of).map(Cell::new);
    [old, new, change.styled(style), noise.styled(FAINT)]
}

/// The old value, the new one, the change and the noise.
pub fn texts(comparison: &Comparison<'_>, of: &Change) -> [String; 4] {
    let amount = |value| amount(comparison, value);
    let [old, new, change, noise] = match comparison.basis {
        Basis::Shares => [
            format!("{:.1}%", of.old),
            format!("{:.1}%", of.new),
            format!("{:+.1}", of.change),
            format!("{:.1}", of.noise),
        ],
        _ => {
            let change = signed_amount(comparison, of.change);
            [amount(of.old), amount(of.new), change, amount(of.noise)]
        }
    };
    [old, new, if of.significant { change } else { "~".into() }, format!("±{noise}")]
}

/// `value` is in milliseconds, instructions, bytes or allocations.
fn amount(comparison: &Comparison<'_>, value: f64) -> String {
    match comparison.measure {
        Measure::Time if comparison.is_counted() => diff_counts::count(value),
        Measure::Time => duration(value / 1e3),
        Measure::Bytes => bytes(value),
        Measure::Allocations => number(value),
    }
}

pub fn signed_amount(comparison: &Comparison<'_>, change: f64) -> String {
    format!("{}{}", if change < 0.0 { '-' } else { '+' }, amount(comparison, change.abs()))
}

fn number(value: f64) -> String {
    if value.fract() == 0.0 && value < 100.0 { value.to_string() } else { three_digits(value) }
}
