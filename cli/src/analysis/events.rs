//! The list of events, marks and frames.

use std::rc::Rc;

use serde::Serialize;

use crate::Map;
use crate::model::dumps::Dumps;
use crate::model::event::{Event, EventKind};

#[derive(Default, Serialize)]
pub struct Line {
    pub kind: &'static str,
    /// On the target's clock.
    pub time: Option<u64>,
    pub seconds: Option<f64>,
    pub thread: Option<u64>,
    pub thread_name: Option<Rc<str>>,
    pub code: Option<u64>,
    /// In hex.
    pub bytes: Option<String>,
    pub text: Option<String>,
    pub duration_seconds: Option<f64>,
}

impl Line {
    pub fn new(event: &Event) -> Self {
        let line = Self {
            time: event.time,
            seconds: event.seconds,
            thread: event.thread.as_ref().map(|thread| thread.id),
            thread_name: event.thread.as_ref().and_then(|thread| thread.name.clone()),
            ..Self::default()
        };
        match &event.kind {
            EventKind::Data { code, bytes } => Self {
                kind: "event",
                code: Some(*code),
                bytes: Some(hex::encode(bytes)),
                text: as_text(bytes).map(String::from),
                ..line
            },
            EventKind::Mark(text) => Self { kind: "mark", text: Some(text.to_string()), ..line },
            EventKind::Frame { seconds } => {
                Self { kind: "frame", duration_seconds: *seconds, ..line }
            }
        }
    }
}

fn as_text(bytes: &[u8]) -> Option<&str> {
    str::from_utf8(bytes).ok().filter(|text| !text.contains(char::is_control))
}

/// An event's bytes as text if they are text, else in hex.
pub fn payload(bytes: &[u8]) -> String {
    as_text(bytes).map_or_else(|| hex::encode(bytes), String::from)
}

/// Each dump's events in the order of their times, with the lengths of frames filled in.
pub fn in_order(dumps: &Dumps) -> Vec<Event> {
    let mut events: Vec<Event> = Vec::new();
    for (index, dump) in dumps.used().enumerate() {
        let process = dump.process();
        let mut sorted = Vec::from_iter(&dump.events);
        sorted.sort_by_key(|event| event.time);
        // Where each thread's current frame is in `events`, and when it began.
        let mut open_frames = Map::default();
        for event in sorted {
            if let (EventKind::Frame { .. }, Some(now)) = (&event.what, event.time)
                && let Some((frame, began)) = open_frames.insert(event.thread, (events.len(), now))
            {
                events[frame].kind = EventKind::Frame { seconds: dump.seconds(now - began) };
            }
            events.push(Event {
                dump: index,
                time: event.time,
                seconds: event.time.and_then(|time| dump.seconds_from_start(time)),
                process: process.clone(),
                thread: dump.thread(event.thread),
                kind: event.what.clone(),
            });
        }
    }
    events
}
