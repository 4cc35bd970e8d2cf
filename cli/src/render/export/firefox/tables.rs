//! One track's stacks, frames, functions and markers, as the format's tables of columns.

use std::rc::Rc;

use serde::ser::{Serialize, SerializeMap, Serializer};
use serde_json::{Value, json};

use crate::analysis::events::payload;
use crate::model::catalog::{Catalog, FrameId, FunctionId, StackId};
use crate::model::event::{Event, EventKind};
use crate::model::function::Binary;
use crate::render::text::escape;
use crate::{Map, Set};

/// A column that is written as it is worked out, since samples are many.
pub struct Column<F>(pub F);

impl<F: Fn() -> I, I: Iterator<Item: Serialize>> Serialize for Column<F> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0())
    }
}

#[derive(PartialEq, Eq, Hash)]
struct Frame {
    function: usize,
    category: usize,
    line: Option<u32>,
    /// `None` for a marker.
    address: Option<u64>,
    inline_depth: u32,
}

/// Its numbers are indices of strings, but for the resource.
#[derive(PartialEq, Eq, Hash)]
struct Function {
    name: usize,
    file: Option<usize>,
    line: Option<u32>,
    resource: Option<usize>,
}

struct Marker {
    name: usize,
    text: usize,
    /// In milliseconds.
    start: f64,
    end: Option<f64>,
}

#[derive(Default)]
pub struct Tables {
    /// Each with the index of its caller's, and of its frame.
    stacks: Set<(Option<u32>, u32)>,
    frames: Set<Frame>,
    functions: Set<Function>,
    /// The index of a library of the whole profile, and of its name.
    resources: Set<(usize, usize)>,
    markers: Vec<Marker>,
    strings: Set<Rc<str>>,
    known_frames: Map<(FrameId, usize, u32), u32>,
    known_functions: Map<FunctionId, usize>,
}

impl Tables {
    /// Returns the index of `stack` below `roots`. Its binaries are added to `libraries`.
    pub fn add_stack(
        &mut self,
        (catalog, libraries): (&Catalog, &mut Set<Binary>),
        roots: impl Iterator<Item = String>,
        stack: StackId,
        category: usize,
    ) -> u32 {
        let mut frames = Vec::from_iter(roots.map(|name| {
            let function =
                Function { name: self.string(&name), file: None, line: None, resource: None };
            let function = self.functions.insert_full(function).0;
            let frame = Frame { function, category, line: None, address: None, inline_depth: 0 };
            self.frames.insert_full(frame).0 as u32
        }));
        let mut inline_depth = 0;
        for &id in catalog.stack(stack).iter().rev() {
            let frame = catalog.frame(id);
            inline_depth = if frame.inlined { inline_depth + 1 } else { 0 };
            if !self.known_frames.contains_key(&(id, category, inline_depth)) {
                let function = self.function(catalog, libraries, id);
                let file = self.functions[function].file.map(|file| &*self.strings[file]);
                // The viewer knows one file for each function.
                let line =
                    frame.line.filter(|_| file == frame.file.as_deref().map(escape).as_deref());
                let address = self.functions[function].resource.map(|_| frame.address);
                let new = self.frames.insert_full(Frame {
                    function,
                    category,
                    line,
                    address,
                    inline_depth,
                });
                self.known_frames.insert((id, category, inline_depth), new.0 as u32);
            }
            frames.push(self.known_frames[&(id, category, inline_depth)]);
        }
        let called = |caller, frame| Some(self.stacks.insert_full((caller, frame)).0 as u32);
        frames.into_iter().fold(None, called).expect("a stack has a frame")
    }

    fn function(
        &mut self,
        catalog: &Catalog,
        libraries: &mut Set<Binary>,
        frame: FrameId,
    ) -> usize {
        let frame = catalog.frame(frame);
        if let Some(&known) = self.known_functions.get(&frame.function) {
            return known;
        }
        let of = catalog.function(frame.function);
        let resource = (!of.is_marker()).then(|| {
            let resource =
                (libraries.insert_full(of.binary.clone()).0, self.string(&of.binary.name));
            self.resources.insert_full(resource).0
        });
        let (name, file) = (self.string(&of.label), frame.file.as_ref().map(|of| self.string(of)));
        let line = of.definition.as_ref().and_then(|definition| definition.line);
        let index = self.functions.insert_full(Function { name, file, line, resource }).0;
        self.known_functions.insert(frame.function, index);
        index
    }

    pub fn add_marker(&mut self, event: &Event, seconds: f64) {
        let (name, text, length) = match &event.kind {
            EventKind::Data { code, bytes } => (format!("event {code}"), payload(bytes), None),
            EventKind::Mark(text) => (text.to_string(), text.to_string(), None),
            EventKind::Frame { seconds } => ("frame".to_owned(), String::new(), *seconds),
        };
        let milliseconds = |seconds: f64| (seconds * 1e9).round() / 1e6;
        let (start, end) = (milliseconds(seconds), length.map(|of| milliseconds(seconds + of)));
        let (name, text) = (self.string(&name), self.string(&text));
        self.markers.push(Marker { name, text, start, end });
    }

    fn string(&mut self, text: &str) -> usize {
        self.strings.insert_full(escape(text).into()).0
    }

    /// Adds them to their thread's object.
    pub fn write<M: SerializeMap>(&self, thread: &mut M) -> Result<(), M::Error> {
        let Self { stacks, frames, functions, resources, markers, .. } = self;
        // The viewer's numbers hold 53 bits, and a kernel in the upper half differs only in the lower 32.
        let address = |of: &Frame| of.address.map_or(-1, |at| i64::from(at as u32));
        let frame_table = table(
            frames,
            &[
                ("address", &|of| address(of).into()),
                ("inlineDepth", &|of| of.inline_depth.into()),
                ("category", &|of| of.category.into()),
                ("subcategory", &|_| 0.into()),
                ("func", &|of| of.function.into()),
                ("nativeSymbol", &|_| Value::Null),
                ("innerWindowID", &|_| 0.into()),
                ("line", &|of| of.line.into()),
                ("column", &|_| Value::Null),
            ],
        );
        thread.serialize_entry("frameTable", &frame_table)?;
        let function_table = table(
            functions,
            &[
                ("name", &|of| of.name.into()),
                ("isJS", &|_| false.into()),
                ("relevantForJS", &|_| false.into()),
                ("resource", &|of| of.resource.map_or((-1).into(), Value::from)),
                ("fileName", &|of| of.file.into()),
                ("lineNumber", &|of| of.line.into()),
                ("columnNumber", &|_| Value::Null),
            ],
        );
        thread.serialize_entry("funcTable", &function_table)?;
        let resource_table = table(
            resources,
            &[
                ("lib", &|of| of.0.into()),
                ("name", &|of| of.1.into()),
                ("host", &|_| Value::Null),
                ("type", &|_| 1.into()),
            ],
        );
        thread.serialize_entry("resourceTable", &resource_table)?;
        let marker_table = table(
            markers,
            &[
                ("category", &|_| 0.into()),
                ("data", &|of| json!({ "type": "tickprof", "text": of.text })),
                ("name", &|of| of.name.into()),
                ("phase", &|of| u8::from(of.end.is_some()).into()),
                ("startTime", &|of| of.start.into()),
                ("endTime", &|of| of.end.unwrap_or(0.0).into()),
            ],
        );
        thread.serialize_entry("markers", &marker_table)?;
        let (prefix, frame) = stacks.iter().copied().unzip();
        thread
            .serialize_entry("stackTable", &StackTable { length: stacks.len(), prefix, frame })?;
        thread.serialize_entry("stringArray", &Column(|| self.strings.iter()))
    }
}

#[derive(serde::Serialize)]
struct StackTable {
    length: usize,
    prefix: Vec<Option<u32>>,
    frame: Vec<u32>,
}

type Cell<'a, T> = &'a dyn Fn(&T) -> Value;

fn table<'a, T: 'a>(
    rows: impl IntoIterator<Item = &'a T> + Copy,
    columns: &[(&str, Cell<'_, T>)],
) -> Value {
    let column = |cell| Value::from_iter(rows.into_iter().map(cell));
    let columns = columns.iter().map(|&(name, cell)| (name, column(cell)));
    columns.chain([("length", rows.into_iter().count().into())]).collect()
}
