//! Flame graphs, plain and differential.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::io::{self, Write};

use foldhash::quality::FixedState;
use inferno::flamegraph::color::{BackgroundColor, Color, PaletteMap, StrokeColor};
use inferno::flamegraph::{self, Options, TextTruncateDirection};
use regex_lite::{Captures, Regex};

use super::folded::{self, StandIns};
use crate::Set;
use crate::analysis::diff::Difference;
use crate::analysis::group::Group;
use crate::analysis::pairing::Pairing;
use crate::model::code::Code;
use crate::model::profile::Unit;
use crate::render::text::escape;

/// Noncharacters, which escaped names never hold. The real ones are put back in the picture.
const STAND_INS: StandIns = StandIns { semicolon: '\u{fdd0}', space: '\u{fdd1}' };

/// Weights are scaled down to this sum at most, so that adding them cannot overflow.
const HEAVIEST: f64 = (1u64 << 60) as f64;

const LIGHT: Color = Color::new(250, 250, 250);
const BEHIND_WHITE: Color = Color::new(215, 215, 215);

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
    let lines = folded::lines(code, code.labels(), groups, STAND_INS);
    let whole = whole_numbers(&lines);
    draw(out, &lines, |_, weight| whole(weight).to_string(), caption, LIGHT)
}

/// The new profile's graph, red where a stack's own share grew and blue where it shrank.
/// Functions whose own share changed within the noise stay white.
pub fn write_differential(
    out: &mut dyn Write,
    sides: [(&Code, &Group); 2],
    pairing: &Pairing,
    differences: &[Difference],
    caption: &Caption,
) -> io::Result<()> {
    let changed = differences.iter().filter(|difference| difference.own.significant);
    let changed: Set<String> = changed.map(|changed| STAND_INS.frame(&changed.label)).collect();
    let [old, mut new] = [0, 1].map(|side| {
        let (code, group) = sides[side];
        folded::lines(code, pairing.labels(side), std::slice::from_ref(group), STAND_INS)
    });
    // A frame that lost all of its own time is still drawn if it has callees, and must be blue.
    old.keys().for_each(|line| _ = new.entry(line.clone()).or_default());
    let to_new_scale = sides[1].1.total.weight / sides[0].1.total.weight;
    let whole = whole_numbers(&new);
    let weights = |line: &str, weight: f64| {
        let before = match line.rsplit(';').next() {
            Some(leaf) if changed.contains(leaf) => old.get(line).unwrap_or(&0.0) * to_new_scale,
            _ => weight,
        };
        format!("{} {}", whole(before), whole(weight))
    };
    draw(out, &new, weights, caption, BEHIND_WHITE)
}

fn whole_numbers(lines: &BTreeMap<String, f64>) -> impl Fn(f64) -> u64 {
    let scale = (HEAVIEST / lines.values().sum::<f64>()).min(1.0);
    move |weight| (weight * scale).round() as u64
}

/// Light enough for black text: warm for the program, blue for Rust's own library, grey for
/// markers and groups.
fn colour(name: &str) -> Color {
    let [a, b, ..] = FixedState::default().hash_one(name).to_le_bytes();
    let path = name.trim_start_matches('<');
    if name.is_empty() || name.starts_with('[') {
        Color::new(215, 215, 215)
    } else if ["core::", "alloc::", "std::"].iter().any(|library| path.starts_with(library)) {
        Color::new(165 + a % 30, 195 + a % 25, 225 + b % 20)
    } else {
        Color::new(245 + a % 10, 135 + b % 85, 70 + a % 45)
    }
}

/// Inferno's script keeps the end of a name that does not fit, which is the part that tells. Where
/// scripts do not run, as in a README, it would show the start: this puts the end there too.
fn with_ends_of_names(svg: &str) -> String {
    let frame = r"(<title>([^<]*) \([^(<]*\)</title><rect[^>]*><text[^>]*>)([^<]*)\.\.</text>";
    let [frame, character] = [frame, r"&\w+;|."].map(|of| Regex::new(of).expect("it is valid"));
    let relabel = |found: &Captures<'_>| {
        let name: Vec<&str> = character.find_iter(&found[2]).map(|of| of.as_str()).collect();
        let cut = name.len().saturating_sub(character.find_iter(&found[3]).count());
        format!("{}..{}</text>", &found[1], name[cut..].concat())
    };
    let (script, frames) = svg.split_at(svg.find("<g>").unwrap_or(0));
    format!("{script}{}", frame.replace_all(frames, relabel))
}

/// `weights` gives what follows each stack on its line.
fn draw(
    out: &mut dyn Write,
    stacks: &BTreeMap<String, f64>,
    weights: impl Fn(&str, f64) -> String,
    caption: &Caption,
    paper: Color,
) -> io::Result<()> {
    let line = |(stack, &weight): (&String, &f64)| format!("{stack} {}", weights(stack, weight));
    let lines: Vec<String> = stacks.iter().map(line).collect();
    let mut colours = PaletteMap::default();
    for name in Set::from_iter(stacks.keys().flat_map(|stack| stack.split(';')).chain([""])) {
        colours.insert(name, colour(name));
    }

    let mut options = Options::default();
    options.palette_map = Some(&mut colours);
    options.bgcolors = Some(BackgroundColor::Flat(paper));
    options.stroke_color = StrokeColor::Color(paper);
    options.font_width = 0.64;
    options.title = escape(&caption.title).into_owned();
    options.subtitle = Some(escape(&caption.subtitle).into_owned());
    options.count_name = caption.unit.name().to_owned();

    options.text_truncate_direction = TextTruncateDirection::Left;
    let mut svg = Vec::new();
    flamegraph::from_lines(&mut options, lines.iter().map(String::as_str), &mut svg)?;
    let svg = with_ends_of_names(&String::from_utf8_lossy(&svg));
    out.write_all(svg.replace(STAND_INS.semicolon, ";").replace(STAND_INS.space, " ").as_bytes())
}
