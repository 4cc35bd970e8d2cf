//! Flame graphs, plain and differential.

use std::collections::BTreeMap;
use std::io::{self, Write};

use inferno::flamegraph::{self, Options, TextTruncateDirection};

use super::folded::{self, StandIns};
use crate::Set;
use crate::print::text::escape;
use crate::profile::Unit;
use crate::profile::code::Code;
use crate::profile::group::Group;
use crate::views::diff::Difference;

/// Noncharacters, which escaped names never hold. The real ones are put back in the picture.
const STAND_INS: StandIns = StandIns { semicolon: '\u{fdd0}', space: '\u{fdd1}' };

/// Weights are scaled down to this sum at most, so that adding them cannot overflow.
const HEAVIEST: f64 = (1u64 << 60) as f64;

pub struct Caption {
    pub title: String,
    pub subtitle: String,
    pub unit: Unit,
}

pub fn write(
    out: &mut dyn Write,
    code: &Code,
    groups: &[Group],
    caption: &Caption,
) -> io::Result<()> {
    let lines = folded::lines(code, groups, STAND_INS);
    let whole = whole_numbers(&lines);
    draw(out, lines.iter().map(|(line, &weight)| format!("{line} {}", whole(weight))), caption)
}

/// The new profile's graph, red where a function's own share grew and blue where it shrank.
/// Changes within the noise stay white.
pub fn write_differential(
    out: &mut dyn Write,
    sides: [(&Code, &Group); 2],
    differences: &[Difference],
    caption: &Caption,
) -> io::Result<()> {
    let changed = differences.iter().filter(|difference| difference.own.significant);
    let changed: Set<String> = changed.map(|changed| STAND_INS.frame(&changed.name)).collect();
    let [old, new] =
        sides.map(|(code, group)| folded::lines(code, std::slice::from_ref(group), STAND_INS));
    let to_new_scale = sides[1].1.total.weight / sides[0].1.total.weight;
    let whole = whole_numbers(&new);
    let lines = new.iter().map(|(line, &weight)| {
        let before = match line.rsplit(';').next() {
            Some(leaf) if changed.contains(leaf) => old.get(line).unwrap_or(&0.0) * to_new_scale,
            _ => weight,
        };
        format!("{line} {} {}", whole(before), whole(weight))
    });
    draw(out, lines, caption)
}

fn whole_numbers(lines: &BTreeMap<String, f64>) -> impl Fn(f64) -> u64 {
    let scale = (HEAVIEST / lines.values().sum::<f64>()).min(1.0);
    move |weight| (weight * scale).round() as u64
}

fn draw(
    out: &mut dyn Write,
    lines: impl Iterator<Item = String>,
    caption: &Caption,
) -> io::Result<()> {
    let mut options = Options::default();
    options.title = escape(&caption.title).into_owned();
    options.subtitle = Some(escape(&caption.subtitle).into_owned());
    options.count_name = caption.unit.name().to_owned();
    options.deterministic = true;
    options.text_truncate_direction = TextTruncateDirection::Left;
    let lines: Vec<String> = lines.collect();
    let mut svg = Vec::new();
    flamegraph::from_lines(&mut options, lines.iter().map(String::as_str), &mut svg)?;
    let svg = String::from_utf8_lossy(&svg);
    out.write_all(svg.replace(STAND_INS.semicolon, ";").replace(STAND_INS.space, " ").as_bytes())
}
