//! The page's long lists of numbers. `page/data.js` reads them, in this order.

use crate::Set;
use crate::analysis::events::payload;
use crate::analysis::paths::{Paths, Step};
use crate::analysis::slices::{Row, Slices};
use crate::model::catalog::Catalog;
use crate::model::event::{Event, EventKind};
use crate::render::text::escape;

/// Tallies are in parts of this many.
const FINENESS: f64 = 1024.0;
/// Later events have only their kind for a text, and later threads share a track.
const MOST_TEXTS: usize = 20_000;
const MOST_TRACKS: usize = 32;

/// Each column is its length and then its numbers, seven bits to a byte.
#[derive(Default)]
pub struct Columns {
    pub bytes: Vec<u8>,
    pub event_tracks: Set<String>,
    pub event_texts: Set<String>,
}

impl Columns {
    pub fn new(catalog: &Catalog, paths: &Paths, slices: &Slices, events: &[&Event]) -> Self {
        let mut columns = Self::default();
        // Markers come after the catalog's functions, and after the spots.
        let functions =
            paths.spots.iter().map(|&(frame, _)| catalog.frame(frame).function.0.into());
        let markers = (catalog.functions().count() as u64..).take(paths.markers.len());
        columns.add(functions.chain(markers));
        let nodes = || paths.nodes.iter().zip(0..);
        columns.add(nodes().map(|((parent, _), node)| parent.map_or(0, |of| node - of).into()));
        columns.add(nodes().map(|(&(_, step), _)| match step {
            Step::Spot(spot) => spot.into(),
            Step::Marker(marker) => paths.spots.len() as u64 + u64::from(marker),
        }));
        let tallies =
            slices.tallies().flat_map(|of| [of.weight, of.samples as f64, of.variance.sqrt()]);
        columns.add(tallies.map(|value| (value * FINENESS).round() as u64));

        let mut last = 1;
        let later = |row: &Row| row.slice.max(1) - std::mem::replace(&mut last, row.slice.max(1));
        columns.add(slices.rows.iter().map(later).map(u64::from));
        columns.add(slices.rows.iter().map(|row| paths.leaves[row.stack as usize].into()));
        columns.add(slices.rows.iter().map(|row| row.lane.into()));
        columns.add(slices.rows.iter().map(|row| row.tally.into()));

        let events = Vec::from_iter(events.iter().filter_map(|event| columns.event(event)));
        (0..4).for_each(|field| columns.add(events.iter().map(|event| event[field])));
        columns
    }

    /// Its start and its length in microseconds, its track and its text.
    fn event(&mut self, event: &Event) -> Option<[u64; 4]> {
        let (track, kind, text, length) = match &event.kind {
            EventKind::Data { code, bytes } => {
                ("events", "event", format!("event {code} {}", payload(bytes)), 0.0)
            }
            EventKind::Mark(text) => ("marks", "mark", text.to_string(), 0.0),
            EventKind::Frame { seconds } => ("frames", "frame", "frame".to_owned(), (*seconds)?),
        };
        let [start, length] = [event.seconds?, length].map(|of| (of * 1e6).round() as u64);
        let index = |known: &mut Set<String>, most: usize, text: &str, plain: &str| {
            let text = escape(text).into_owned();
            let has_room = known.len() < most || known.contains(&text);
            known.insert_full(if has_room { text } else { plain.to_owned() }).0 as u64
        };
        let own = event.thread.as_ref().map_or(track.to_owned(), |of| format!("{track} of {of}"));
        let track = index(&mut self.event_tracks, MOST_TRACKS, &own, track);
        Some([start, length, track, index(&mut self.event_texts, MOST_TEXTS, &text, kind)])
    }

    fn add(&mut self, numbers: impl Iterator<Item = u64>) {
        let numbers = Vec::from_iter(numbers);
        for number in [numbers.len() as u64].into_iter().chain(numbers) {
            prost::encoding::encode_varint(number, &mut self.bytes);
        }
    }
}
