//! Functions, frames and stacks, each kept once and known by its index.

use std::rc::Rc;

use super::function::{self, Binary, Function, Kind};
use crate::{Map, Set};

/// The only frame of time that no sample stands for.
pub const NEVER_SAMPLED: &str = "[never sampled]";
/// Stands for the callers of a function that was counted, and that no sample fell in.
pub const NO_CALLERS: &str = "[callers not sampled]";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct FunctionId(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct FrameId(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct StackId(pub u32);

/// One level of a stack: a place in a function.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct StackFrame {
    pub function: FunctionId,
    pub file: Option<Rc<str>>,
    pub line: Option<u32>,
    pub address: u64,
    /// Inlined into the next frame of its stack.
    pub inlined: bool,
}

#[derive(Default)]
pub struct Catalog {
    functions: Set<Function>,
    /// Other names of the same code. Which of them a function goes by may differ between builds.
    aliases: Map<FunctionId, Set<Rc<str>>>,
    frames: Set<StackFrame>,
    stacks: Set<Box<[FrameId]>>,
    /// What is shown in place of each stack, if frames are hidden.
    shown: Vec<StackId>,
    /// Whether text and flame graphs leave names as long as they are.
    pub has_full_names: bool,
}

impl Catalog {
    pub fn add_function(&mut self, function: Function) -> FunctionId {
        FunctionId(self.functions.insert_full(function).0 as u32)
    }

    pub fn add_aliases(&mut self, function: FunctionId, names: &[Rc<str>]) {
        if !names.is_empty() {
            self.aliases.entry(function).or_default().extend(names.iter().cloned());
        }
    }

    pub fn aliases(&self) -> impl Iterator<Item = (FunctionId, &Rc<str>)> {
        self.aliases.iter().flat_map(|(&id, names)| names.iter().map(move |name| (id, name)))
    }

    pub fn add_frame(&mut self, frame: StackFrame) -> FrameId {
        FrameId(self.frames.insert_full(frame).0 as u32)
    }

    /// A frame for what is not known or not shown, such as `[hidden]`.
    pub fn add_marker(&mut self, name: &str) -> FrameId {
        let marker: Function = Function::named(name.into(), Binary::default());
        let function: FunctionId = self.add_function(Function { kind: Kind::Gap, ..marker });
        self.add_frame(StackFrame { function, file: None, line: None, address: 0, inlined: false })
    }

    pub fn reserve_stacks(&mut self, more: usize) {
        self.stacks.reserve(more);
    }

    /// `frames` are leaf first, and at least one.
    pub fn add_stack(&mut self, frames: &[FrameId]) -> StackId {
        StackId(self.stacks.insert_full(frames.into()).0 as u32)
    }

    /// Labels the functions, once all are there.
    pub fn tell_functions_apart(&mut self) {
        let mut functions: Vec<Function> = self.functions.drain(..).collect();
        function::tell_apart(&mut functions);
        self.functions.extend(functions);
    }

    /// From now on, shows what `change` makes of each stack.
    pub fn change_stacks(&mut self, change: impl Fn(&mut Self, &[FrameId]) -> Vec<FrameId>) {
        let changed = (0..self.stacks.len() as u32).map(|id| {
            let frames = self.stack(StackId(id)).to_vec();
            let frames = change(self, &frames);
            self.add_stack(&frames)
        });
        self.shown = changed.collect();
    }

    pub fn function(&self, id: FunctionId) -> &Function {
        &self.functions[id.0 as usize]
    }

    pub fn frame(&self, id: FrameId) -> &StackFrame {
        &self.frames[id.0 as usize]
    }

    /// The frames that are shown, leaf first.
    pub fn stack(&self, id: StackId) -> &[FrameId] {
        &self.stacks[self.shown.get(id.0 as usize).unwrap_or(&id).0 as usize]
    }

    /// The functions of a stack, leaf first.
    pub fn calls(&self, id: StackId) -> impl DoubleEndedIterator<Item = FunctionId> {
        self.stack(id).iter().map(|&frame| self.frame(frame).function)
    }

    /// The function whose code a stack's instruction lies in, unless that is hidden.
    pub fn physical_function(&self, id: StackId) -> Option<FunctionId> {
        let frames = self.stacks[id.0 as usize].iter().map(|&frame| self.frame(frame));
        let function = frames.into_iter().find(|frame| !frame.inlined)?.function;
        self.calls(id).find(|&shown| shown == function)
    }

    /// Like [`Self::calls`], with those that are hidden.
    pub fn all_calls(&self, id: StackId) -> impl Iterator<Item = FunctionId> {
        self.stacks[id.0 as usize].iter().map(|&frame| self.frame(frame).function)
    }

    /// In the order of their ids.
    pub fn functions(&self) -> impl Iterator<Item = &Function> {
        self.functions.iter()
    }

    /// Those of the functions, in the order of their ids.
    pub fn labels(&self) -> impl Iterator<Item = &str> {
        self.functions.iter().map(|function| &*function.label)
    }

    /// In the order of their ids.
    pub fn frames(&self) -> impl Iterator<Item = &StackFrame> {
        self.frames.iter()
    }
}
