//! Inferno lays the frames out and brings the script that zooms and searches.
//!
//! It has one name for a frame, and one line for a header. So it is given numbers for names, which
//! are then replaced, and a tower of frames without width, whose rows the header then takes.

use std::fmt::Write as _;
use std::io::{self, Write};

use inferno::flamegraph::color::{BackgroundColor, Color, PaletteMap, StrokeColor};
use inferno::flamegraph::{self, Options};
use regex_lite::Regex;

use crate::analysis::flame::Flame;
use crate::analysis::short_names::{ShortNames, key_part};
use crate::model::measure::Unit;
use crate::render::text::escape;
use crate::render::warnings::Message;

/// Weights are scaled down to this sum at most, so that adding them cannot overflow.
const HEAVIEST: f64 = (1u64 << 60) as f64;
const SPACER: &str = "spacer";
const STYLE: &str =
    "<style>#search { opacity:0.6 } #frames > g > rect { stroke-width:0.5 }</style>";

// In pixels. All but the last two are inferno's own.
const WIDTH: f64 = 1180.0;
const MARGIN: f64 = 10.0;
const ROW: usize = 16;
const FIRST_BASELINE: usize = 48;
const CHARACTER: f64 = 7.4;
/// The header's lines fit a window of 1,000 pixels.
const HEADER_COLUMNS: usize = 132;

pub struct Page<'a> {
    pub title: String,
    pub facts: Vec<String>,
    pub warnings: &'a [Message],
    pub legend: Vec<(Color, &'static str)>,
    pub unit: Unit,
    pub paper: Color,
    pub names: ShortNames<'a>,
}

pub struct Style {
    pub colour: Color,
    /// What follows the share in its tooltip.
    pub note: String,
}

pub fn write<T>(
    out: &mut dyn Write,
    page: &Page<'_>,
    flames: &[Flame<T>],
    style: impl Fn(&Flame<T>) -> Style,
) -> io::Result<()> {
    // Inferno orders siblings by their names, so the numbers follow the order of the labels.
    let mut order = Vec::from_iter(0..flames.len());
    order.sort_by_key(|&index| &flames[index].label);
    let mut keys = vec![String::new(); flames.len()];
    let mut colours = PaletteMap::default();
    colours.insert("", Color::new(212, 212, 212));
    for (rank, &index) in order.iter().enumerate() {
        keys[index] = format!("f{rank:08}");
        colours.insert(&keys[index], style(&flames[index]).colour);
    }
    let (header, rows) = header(page);
    let svg = lay_out(page, &stacks(flames, &keys, rows), &mut colours)?;

    let (top, frames) = svg.split_once("<svg id=\"frames\"").expect("inferno writes its frames");
    let script = include_str!("names.js");
    write!(out, "{top}{STYLE}{header}<script><![CDATA[{script}]]></script><svg id=\"frames\"")?;
    let parts =
        r#"^<title>(\w+) \((.*)\)</title>(<rect.* width="(.*?)%".*<text.*?>).*?(</text>.*)"#;
    let parts = Regex::new(parts).expect("it is valid");
    for piece in frames.split("<g>") {
        let Some(found) = parts.captures(piece) else {
            out.write_all(piece.as_bytes())?;
            continue;
        };
        let (_, [key, counts, shapes, width, rest]) = found.extract();
        let flame = key.strip_prefix('f').and_then(|rank| order.get(rank.parse::<usize>().ok()?));
        let (label, more) = match flame.map(|&index| &flames[index]) {
            Some(flame) => (&*flame.label, style(flame).note),
            None if key == SPACER => {
                out.write_all(rest.trim_start_matches("</text></g>").as_bytes())?;
                continue;
            }
            None => (key, String::new()),
        };
        let short = escape(page.names.of(label));
        let key = key_part(&short);
        let [text, short, label] = [&fitted(&short, key, width), &*short, label].map(xml);
        write!(out, r#"<g data-name="{short}" data-key="{key}">"#)?;
        write!(out, "<title>{label} ({counts}{more})</title>{shapes}{text}{rest}")?;
    }
    Ok(())
}

/// Folded stacks of `keys`, with a tower that is `rows` higher than all of them.
fn stacks<T>(flames: &[Flame<T>], keys: &[String], rows: usize) -> Vec<String> {
    let roots = flames.iter().filter(|flame| flame.parent.is_none());
    let scale = (HEAVIEST / roots.map(|root| root.weight).sum::<f64>()).min(1.0);
    let mut own = Vec::from_iter(flames.iter().map(|flame| flame.weight));
    for flame in flames {
        flame.parent.inspect(|&parent| own[parent] -= flame.weight);
    }
    let (mut lines, mut deepest) = (Vec::new(), 0);
    for (index, weight) in own.into_iter().enumerate() {
        let weight = (weight * scale).round() as u64;
        if weight > 0 {
            let path = std::iter::successors(Some(index), |&index| flames[index].parent);
            let mut path = Vec::from_iter(path.map(|index| keys[index].as_str()));
            path.reverse();
            deepest = deepest.max(path.len());
            lines.push(format!("{} {weight}", path.join(";")));
        }
    }
    lines.push(format!("{} 0", vec![SPACER; deepest + rows].join(";")));
    lines
}

fn lay_out(page: &Page<'_>, lines: &[String], colours: &mut PaletteMap) -> io::Result<String> {
    let mut options = Options::default();
    options.palette_map = Some(colours);
    options.bgcolors = Some(BackgroundColor::Flat(page.paper));
    options.stroke_color = StrokeColor::Color(page.paper);
    options.min_width = 0.0;
    options.title = escape(&page.title).into_owned();
    options.count_name = page.unit.name().to_owned();
    let mut svg = Vec::new();
    flamegraph::from_lines(&mut options, lines.iter().map(String::as_str), &mut svg)?;
    String::from_utf8(svg).map_err(io::Error::other)
}

/// The facts, the warnings and the legend, and how many rows they need.
fn header(page: &Page<'_>) -> (String, usize) {
    let facts = page.facts.iter().map(|fact| (fact.clone(), "fill=\"#333\""));
    let warnings = page.warnings.iter().map(|warning| {
        (format!("warning: {}", warning.text), "class=\"warning\" fill=\"#a02800\"")
    });
    let (mut svg, mut rows) = (String::from("<g id=\"header\">"), 0);
    for (text, style) in facts.chain(warnings) {
        _ = write!(svg, "<text {style}>");
        for (number, line) in textwrap::wrap(&escape(&text), wrapping()).iter().enumerate() {
            let (gap, y) = (if number > 0 { " " } else { "" }, FIRST_BASELINE + ROW * rows);
            _ = write!(svg, "{gap}<tspan x=\"{MARGIN}\" y=\"{y}\">{}</tspan>", xml(line));
            rows += 1;
        }
        svg += "</text>";
    }
    svg += "</g><g id=\"legend\">";
    let (mut x, y) = (MARGIN, FIRST_BASELINE + ROW * rows + 4);
    for (Color { r, g, b }, name) in &page.legend {
        let (top, after) = (y - 10, x + 16.0);
        _ = write!(
            svg,
            r#"<rect x="{x}" y="{top}" width="12" height="12" fill="rgb({r},{g},{b})"/>"#
        );
        _ = write!(svg, r#"<text x="{after}" y="{y}">{name}</text>"#);
        x = (after + CHARACTER * (name.len() + 2) as f64).round();
    }
    (svg + "</g>", rows + 2)
}

/// At spaces only, so that flags and paths stay whole.
fn wrapping() -> textwrap::Options<'static> {
    textwrap::Options::new(HEADER_COLUMNS).word_splitter(textwrap::WordSplitter::NoHyphenation)
}

/// What fits a frame of `width` percent where no script runs, as in a README. A name loses its
/// start up to the character `key`, and then its end. `names.js` does the same.
fn fitted(name: &str, key: usize, width: &str) -> String {
    let room = ((width.parse().unwrap_or(0.0) * WIDTH / 100.0 - 3.0) / CHARACTER) as usize;
    match name.chars().count() {
        length if length <= room => name.to_owned(),
        _ if room < 4 => String::new(),
        length if length - key + 2 <= room => {
            "..".chars().chain(name.chars().skip(length + 2 - room)).collect()
        }
        length if length - key <= room => name.chars().skip(key).collect(),
        _ => name.chars().skip(key).take(room - 2).chain("..".chars()).collect(),
    }
}

fn xml(text: &str) -> String {
    quick_xml::escape::escape(escape(text)).into_owned()
}
