//! The dumps that the processes of one program share, once a family is large. Reading a dump takes
//! 10 KB and more, however little it holds, and a build has many thousands of processes.

use std::cell::RefCell;
use std::rc::Rc;

use tickprof::format::State;

use super::code::{Definitions, Space};
use super::dump::Dump;
use crate::Map;

/// So many processes get a dump of their own first.
pub const UNSHARED: u32 = 200;
/// A dump that nobody has used for this long is ended, since it holds its files open.
const IDLE_NANOS: u64 = 5_000_000_000;

pub struct Output {
    pub dump: Dump,
    pub definitions: Definitions,
    /// How the dump is to end, and when it was last in use.
    pub state: State,
    pub used_at: u64,
}

pub type Shared = Rc<RefCell<Output>>;

#[derive(Default)]
pub struct Pool {
    /// By the name of their processes, which is known before their program is.
    outputs: Map<Vec<u8>, Vec<Shared>>,
}

impl Pool {
    pub fn find(&self, name: &[u8], space: &Space) -> Option<Shared> {
        let fits = |output: &&Shared| output.borrow().definitions.is_of_program(space);
        self.outputs.get(name)?.iter().rfind(fits).cloned()
    }

    pub fn add(&mut self, name: &[u8], output: Shared) {
        self.outputs.entry(name.into()).or_default().push(output);
    }

    /// Adds their new lines to `text`. Returns the microseconds of those that it has ended.
    pub fn flush(&mut self, now: u64, is_last: bool, text: &mut String) -> u64 {
        let mut micros: u64 = 0;
        let mut goes_on = |shared: &Shared| {
            let Output { dump, state, used_at, .. } = &mut *shared.borrow_mut();
            let ends: bool =
                is_last || Rc::strong_count(shared) == 1 && *used_at + IDLE_NANOS < now;
            *text += &dump.take_text(*used_at, if ends { *state } else { State::Running });
            micros += if ends { dump.micros } else { 0 };
            !ends
        };
        self.outputs.retain(|_, all| {
            all.retain(&mut goes_on);
            !all.is_empty()
        });
        micros
    }
}
