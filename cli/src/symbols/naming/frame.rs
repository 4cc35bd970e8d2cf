//! Named frames, each kept once.

use std::rc::Rc;

use foldhash::HashSet;
pub use tickprof::format::FrameKind;
use tickprof::format::{Flags, Marker};

use crate::Set;
use crate::model::function::Definition;
use crate::model::stack::marker_name;

/// A linker can fold thousands of empty functions into one.
pub const MOST_ALIASES: usize = 32;

/// Stands for one [`NamedFrame`], in every dump that a [`Symbolizer`](super::Symbolizer) serves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FrameId(pub u32);

/// Stands for one [`Location`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LocationId(pub(crate) u32);

/// What one address of a stack, or one marker, stands for.
#[derive(PartialEq, Eq, Hash)]
pub struct Location {
    /// At least one. The innermost inlined one comes first.
    pub frames: Box<[FrameId]>,
    /// Whether it is in a function that returns from a trap.
    pub handles_traps: bool,
}

/// A stack, and what the code says of it. It is what a recording keeps.
#[derive(Default)]
pub struct NamedStack {
    /// The second is the user's stack below a system call, or empty.
    pub parts: [NamedPart; 2],
    pub is_idle: bool,
    /// Whether a kernel had just turned interrupts on. `None` where its code is not at hand.
    pub follows_unmasking: Option<bool>,
}

impl NamedStack {
    /// Leaf first.
    pub fn locations(&self) -> impl Iterator<Item = LocationId> {
        self.parts[0].locations.iter().chain(&self.parts[1].locations).copied()
    }
}

#[derive(Clone, Default)]
pub struct NamedPart {
    /// Leaf first.
    pub locations: Vec<LocationId>,
    /// Why they do not reach the root, or empty.
    pub ending: Flags,
}

/// One level of a stack. Its texts are the user's own, and are not escaped.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct NamedFrame {
    pub name: Rc<str>,
    /// Other names of the same code, up to [`MOST_ALIASES`].
    pub aliases: Vec<Rc<str>>,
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
    pub frames: Set<NamedFrame>,
    texts: HashSet<Rc<str>>,
    locations: Set<Location>,
    /// The few that are the marker of one. It is asked of every stack.
    system_calls: Set<LocationId>,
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
    pub fn plain(&mut self, kind: FrameKind, name: &str, module: &str, address: u64) -> NamedFrame {
        let (name, module, binary) = (self.text(name), self.text(module), self.text(""));
        NamedFrame { name, module, binary, address, kind, ..NamedFrame::default() }
    }

    pub fn add_location(&mut self, location: Location) -> LocationId {
        let id: LocationId = LocationId(self.locations.insert_full(location).0 as u32);
        if *self.outermost(id).name == *marker_name(Marker::SystemCall) {
            self.system_calls.insert(id);
        }
        id
    }

    pub fn is_system_call(&self, id: LocationId) -> bool {
        self.system_calls.contains(&id)
    }

    pub fn location(&self, id: LocationId) -> &Location {
        &self.locations[id.0 as usize]
    }

    /// The frame of the function that the others at a location were inlined into.
    pub fn outermost(&self, id: LocationId) -> &NamedFrame {
        let frames = &self.location(id).frames;
        &self.frames[frames[frames.len() - 1].0 as usize]
    }

    pub fn add(&mut self, frame: NamedFrame) -> FrameId {
        FrameId(self.frames.insert_full(frame).0 as u32)
    }
}
