//! Flame graphs, plain and differential: their colours and what their headers say.

mod draw;

use std::hash::BuildHasher;
use std::io::{self, Write};

use foldhash::quality::FixedState;
use inferno::flamegraph::color::Color;

use self::draw::{Page, Style};
use crate::analysis::code_owner::Owner;
use crate::analysis::diff::{Basis, Comparison};
use crate::analysis::filter::Selection;
use crate::analysis::flame::{self, Flame};
use crate::analysis::group::Group;
use crate::analysis::short_names::ShortNames;
use crate::render::views::{diff, header};
use crate::render::warnings::Message;

const WHITE: Color = Color::new(250, 250, 250);
const BEHIND_WHITE: Color = Color::new(222, 222, 222);

/// Light enough for black text, and apart in brightness as well as in hue.
const OWNERS: [(Owner, Color, &str); 4] = [
    (Owner::Own, Color::new(250, 200, 80), "own code"),
    (Owner::Kernel, Color::new(240, 135, 105), "kernel"),
    (Owner::Library, Color::new(160, 198, 235), "libraries"),
    (Owner::Marker, Color::new(212, 212, 212), "markers"),
];

pub fn write(
    out: &mut dyn Write,
    selection: &Selection<'_>,
    groups: &[Group],
    title: &str,
    warnings: &[Message],
) -> io::Result<()> {
    let profile = selection.profile;
    let flames = flame::of_profile(profile, groups);
    let page = Page {
        title: title.to_owned(),
        facts: vec![header::one_line(selection)],
        warnings,
        legend: OWNERS.map(|(_, colour, name)| (colour, name)).into(),
        unit: profile.unit(selection.measure),
        paper: WHITE,
        names: ShortNames::in_view_of(&profile.catalog, flames.iter().map(|flame| &*flame.label)),
    };
    let style = |flame: &Flame<Owner>| Style {
        colour: shade(OWNERS[flame.about as usize].1, &flame.label),
        note: String::new(),
    };
    draw::write(out, &page, &flames, style)
}

/// The new runs' graph, red where a stack's own time grew and blue where it shrank.
pub fn write_differential(
    out: &mut dyn Write,
    comparison: &Comparison<'_>,
    warnings: &[Message],
) -> io::Result<()> {
    let [old, new] = comparison.sides();
    let flames = flame::of_comparison(comparison);
    let profile = new[0].selection.profile;
    let mut facts = diff::headline(comparison);
    facts.push("Widths are the new profile's. Colour is of a frame's own part.".to_owned());
    let page = Page {
        title: format!("{} against {}", diff::title(new), diff::title(old)),
        facts,
        warnings,
        legend: vec![(tint(1.0), "grew"), (tint(-1.0), "shrank"), (WHITE, "within the noise")],
        unit: profile.unit(comparison.measure),
        paper: BEHIND_WHITE,
        names: ShortNames::in_view_of(&profile.catalog, flames.iter().map(|flame| &*flame.label)),
    };
    let largest = flames.iter().map(|flame| flame.about.abs()).fold(0.0, f64::max);
    let style = |flame: &Flame<f64>| Style {
        colour: if flame.about == 0.0 { WHITE } else { tint(flame.about / largest) },
        note: match comparison.basis {
            _ if flame.about == 0.0 => "; 0.00%".to_owned(),
            Basis::Shares => format!("; {:+.2}%", flame.about),
            _ => format!("; {}", diff::signed_amount(comparison, flame.about)),
        },
    };
    draw::write(out, &page, &flames, style)
}

/// A little lighter or darker by name, so that neighbours stand apart.
fn shade(colour: Color, name: &str) -> Color {
    let step = (FixedState::default().hash_one(name) % 21) as i8 - 10;
    let [r, g, b] = [colour.r, colour.g, colour.b].map(|part| part.saturating_add_signed(step));
    Color::new(r, g, b)
}

/// From blue at -1 to red at 1, and never white.
fn tint(change: f64) -> Color {
    let rest = (225.0 - 115.0 * change.abs()) as u8;
    if change > 0.0 { Color::new(255, rest, rest) } else { Color::new(rest, rest, 255) }
}
