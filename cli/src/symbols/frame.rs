//! Named frames, each kept once.

use crate::model::function::Definition;
use std::rc::Rc;

use foldhash::{HashMap, HashSet};

/// Stands for one [`Frame`], in every dump that a [`Symbolizer`](super::Symbolizer) serves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FrameId(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FrameKind {
    Function,
    /// An address outside every symbol, or in a binary that is not at hand.
    Unnamed,
    /// Code that a runtime registered.
    Generated,
    /// An address outside everything that the dump knows of, such as firmware.
    Foreign,
    /// Stands for frames that are missing.
    Marker,
}

/// One level of a stack. Its texts are the user's own, and are not escaped.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Frame {
    pub name: Rc<str>,
    /// The binary's file name, or a word in brackets. Empty for a marker.
    pub module: Rc<str>,
    /// The path of the binary, which tells it from others of that name. Empty where none is known.
    pub binary: Rc<str>,
    /// Whether the name alone finds the function in its binary, whatever file it is written in.
    pub has_unique_name: bool,
    /// `None` where the name has its whole path, or nothing more is known.
    pub definition: Option<Definition>,
    pub file: Option<Rc<str>>,
    pub line: Option<u32>,
    /// As a disassembly of the binary shows it; the run-time address where there is no binary.
    pub address: u64,
    /// Whether it was inlined into the next frame.
    pub inlined: bool,
    pub kind: FrameKind,
}

#[derive(Default)]
pub struct FrameTable {
    pub frames: Vec<Frame>,
    ids: HashMap<Frame, FrameId>,
    texts: HashSet<Rc<str>>,
}

impl FrameTable {
    pub fn text(&mut self, text: &str) -> Rc<str> {
        self.texts.get(text).cloned().unwrap_or_else(|| {
            let text: Rc<str> = text.into();
            self.texts.insert(text.clone());
            text
        })
    }

    /// A frame with no place in the source.
    pub fn plain(&mut self, kind: FrameKind, name: &str, module: &str, address: u64) -> Frame {
        let (name, module) = (self.text(name), self.text(module));
        let (definition, file, line) = (None, None, None);
        let (binary, has_unique_name, inlined) = (self.text(""), false, false);
        Frame {
            name,
            module,
            binary,
            has_unique_name,
            definition,
            file,
            line,
            address,
            inlined,
            kind,
        }
    }

    pub fn add(&mut self, frame: Frame) -> FrameId {
        *self.ids.entry(frame).or_insert_with_key(|frame| {
            self.frames.push(frame.clone());
            FrameId(self.frames.len() as u32 - 1)
        })
    }
}
