//! Events, marks and the boundaries of frames.

use std::rc::Rc;

use super::process::{Process, Thread};

pub struct Event {
    pub dump: usize,
    /// On the target's clock.
    pub time: Option<u64>,
    /// From the start of the dump, if the clock's frequency is known.
    pub seconds: Option<f64>,
    pub process: Option<Process>,
    pub thread: Option<Thread>,
    pub kind: EventKind,
}

#[derive(Clone, Debug)]
pub enum EventKind {
    Data {
        code: u64,
        bytes: Box<[u8]>,
    },
    Mark(Rc<str>),
    /// The start of a frame, which lasts until its thread's next one.
    Frame {
        seconds: Option<f64>,
    },
}
