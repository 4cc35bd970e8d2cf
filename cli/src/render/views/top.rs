//! The screen of `top`.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Color, Stylize};
use ratatui::text::{Line, Span, Text};
use unicode_width::UnicodeWidthStr;

use super::rows::{FUNCTION_COLUMN, Tables};
use crate::analysis::recent::{Load, Window};
use crate::analysis::rows::Row;
use crate::analysis::short_names::ShortNames;
use crate::analysis::tracks::State;
use crate::model::catalog::Catalog;
use crate::model::units::{counted, duration};
use crate::render::text::{cut, escape};

/// The least room for one track's name, bar and figure.
const LOAD_WIDTH: u16 = 38;
const LONGEST_TRACK_NAME: usize = 24;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Order {
    #[default]
    Own,
    Total,
    Name,
}

#[derive(Default)]
pub struct Screen {
    pub title: String,
    /// Such as `paused`. Empty while samples come in.
    pub state: String,
    pub warnings: Vec<String>,
    pub window: Window,
    pub order: Order,
    /// How many rows have been scrolled past.
    pub skipped: usize,
    pub has_full_names: bool,
}

impl Screen {
    pub fn draw(&mut self, frame: &mut Frame<'_>) {
        let Rect { width, height, .. } = frame.area();
        let (loads, busy) = (&self.window.loads, &self.window.busy);
        let mut head =
            vec![Line::from(cut(&escape(&self.title), width.into()).into_owned()).bold()];
        let samples = counted(busy.total.samples, "busy sample");
        head.push(Line::from(vec![
            Span::from(match self.window.seconds {
                _ if loads.is_empty() => String::new(),
                0.0 => format!("{samples}  "),
                seconds => format!("last {}: {samples}  ", duration(seconds)),
            }),
            escape(&self.state).into_owned().yellow().bold(),
        ]));
        let room = head.len() + usize::from(height) / 6;
        for (shown, text) in self.warnings.iter().enumerate() {
            let text = textwrap::fill(&format!("warning: {}", escape(text)), usize::from(width));
            if head.len() + text.lines().count() > room {
                let more = counted((self.warnings.len() - shown) as u64, "more warning");
                head.push(Line::from(format!("{more}: see `tickprof report`")).yellow());
                break;
            }
            head.extend(text.lines().map(|line| Line::from(line.to_owned()).yellow()));
        }

        let most_rows = usize::from(height / 4).max(1);
        let across =
            loads.len().div_ceil(most_rows).clamp(1, usize::from(width / LOAD_WIDTH).max(1));
        let load_rows = loads.len().div_ceil(across).min(most_rows);
        let heights = [head.len(), load_rows + 1].map(|rows| Constraint::Length(rows as u16));
        let heights = heights.into_iter().chain([Constraint::Fill(1), Constraint::Length(1)]);
        let [head_area, load_area, table_area, keys_area] =
            Layout::vertical(heights).areas(frame.area());
        frame.render_widget(Text::from(head), head_area);
        let columns =
            Layout::horizontal(vec![Constraint::Fill(1); across]).spacing(2).split(load_area);
        let name_width = loads.iter().map(|load| load.name.width()).max().unwrap_or(0);
        for (area, loads) in columns.iter().zip(loads.chunks(load_rows.max(1))) {
            let lines = loads.iter().map(|load| bar(load, name_width, area.width.into()));
            frame.render_widget(Text::from_iter(lines), *area);
        }
        let hidden = loads.len().saturating_sub(across * load_rows);
        if !loads.is_empty() && load_area.height > 0 {
            let area = Rect { y: load_area.bottom() - 1, height: 1, ..load_area };
            frame.render_widget(legend(loads, hidden), area);
        }
        frame.render_widget(self.table(table_area), table_area);
        let order = ["self", "total", "name"][self.order as usize];
        let keys = format!("q quit   space pause   s sort (by {order})   ↑↓ scroll");
        frame.render_widget(Line::from(keys).dim(), keys_area);
    }

    fn table(&mut self, area: Rect) -> Text<'static> {
        let rows = &mut self.window.rows;
        rows.sort_by(|a, b| match self.order {
            Order::Own => a.by_self(b),
            Order::Total => a.by_total(b),
            Order::Name => a.label.cmp(&b.label),
        });
        let room = usize::from(area.height.saturating_sub(1));
        self.skipped = self.skipped.min(rows.len().saturating_sub(room));
        let rows = &rows[self.skipped..rows.len().min(self.skipped + room)];
        let mut catalog = Catalog::default();
        catalog.has_full_names = self.has_full_names;
        let tables = Tables {
            is_counted: self.window.is_counted,
            width: Some(area.width.into()),
            seconds_per_weight: self.window.busy.seconds_per_weight,
            names: ShortNames::in_view_of(&catalog, rows.iter().map(|row| &*row.label)),
        };
        let amount: fn(&Row) -> &_ =
            if self.order == Order::Total { |row| &row.total } else { |row| &row.own };
        let mut text = Vec::new();
        tables.write_rows(&mut text, FUNCTION_COLUMN, rows, &[], amount).expect("memory takes all");
        let text = anstream::adapter::strip_str(&String::from_utf8_lossy(&text)).to_string();
        let percents = [None].into_iter().chain(rows.iter().map(|row| Some(amount(row).percent)));
        Text::from_iter(text.lines().zip(percents).map(|(line, percent)| {
            let line = Line::from(line.to_owned());
            match percent {
                None => line.bold(),
                Some(20.0..) => line.red(),
                Some(5.0..) => line.yellow(),
                Some(_) => line,
            }
        }))
    }
}

/// Each has a sign of its own too, for terminals without colour.
fn look(state: State) -> (&'static str, Color) {
    match state {
        State::Kernel => ("█", Color::Red),
        State::User => ("▓", Color::Green),
        State::Firmware => ("▒", Color::Magenta),
        State::Idle => ("·", Color::DarkGray),
    }
}

fn bar(load: &Load, name_width: usize, width: usize) -> Line<'static> {
    let name_width = name_width.min(LONGEST_TRACK_NAME).min(width / 2);
    let name = cut(&escape(&load.name), name_width).into_owned();
    let (room, padding) =
        (width.saturating_sub(name_width + 6), name_width.saturating_sub(name.width()));
    let mut line =
        Line::from(format!("{name}{} {:3.0}% ", " ".repeat(padding), 100.0 * load.busy() + 0.0));
    let (mut sum, mut drawn) = (0.0, 0);
    for &(state, part) in load.parts.iter().chain([&(State::Idle, 1.0)]) {
        sum += part;
        let (end, (sign, colour)) = (((sum * room as f64).round() as usize).min(room), look(state));
        line.push_span(
            sign.repeat(end.saturating_sub(std::mem::replace(&mut drawn, end))).fg(colour),
        );
    }
    line
}

fn legend(loads: &[Load], hidden: usize) -> Line<'static> {
    let states = loads.iter().flat_map(|load| &load.parts).map(|&(state, _)| state);
    let entries = std::collections::BTreeSet::from_iter(states).into_iter().flat_map(|state| {
        let (sign, colour) = look(state);
        [sign.fg(colour), format!(" {}  ", state.name()).dim()]
    });
    Line::from_iter(entries.chain((hidden > 0).then(|| format!("and {hidden} more").dim())))
}
