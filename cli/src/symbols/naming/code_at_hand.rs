//! The code of a profile's functions: what its recordings kept, or else what its binaries hold.

use std::rc::Rc;

use crate::Map;
use crate::model::layout::file_name;
use crate::model::machine_code::{Body, MachineCode};
use crate::model::recording::Recording;
use crate::symbols::binary::{Binary, Disassembler};

#[derive(Clone, Default)]
pub struct CodeAtHand {
    recordings: Vec<Rc<Recording>>,
    /// By the path that their frames give.
    binaries: Map<Rc<str>, Rc<Disassembler>>,
}

impl CodeAtHand {
    pub fn add_recording(&mut self, recording: &Rc<Recording>) {
        if !self.recordings.last().is_some_and(|last| Rc::ptr_eq(last, recording)) {
            self.recordings.push(recording.clone());
        }
    }

    pub fn add_binary(&mut self, path: &Rc<str>, binary: &Rc<Binary>) {
        self.binaries
            .entry(path.clone())
            .or_insert_with(|| Disassembler::new(binary.clone()).into());
    }
}

impl MachineCode for CodeAtHand {
    fn body(&self, binary: &str, address: u64) -> Option<Body> {
        // A recording names a binary by where it lay then.
        let has_moved = |path: &&Rc<str>| file_name(path) == file_name(binary);
        let moved = || self.binaries.get(self.binaries.keys().find(has_moved)?);
        let recorded = self.recordings.iter().find_map(|of| of.body(binary, address));
        recorded.or_else(|| self.binaries.get(binary).or_else(moved)?.body(address))
    }
}
