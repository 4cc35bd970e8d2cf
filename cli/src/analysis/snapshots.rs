//! Where a thread was when a snapshot was taken.

use std::rc::Rc;

use serde::Serialize;

use super::flat::place;
use crate::model::catalog::Catalog;
use crate::model::profile::Snapshot;

#[derive(Serialize)]
pub struct SnapshotRow {
    pub seconds: Option<f64>,
    pub thread: Option<u64>,
    pub thread_name: Option<Rc<str>>,
    /// Leaf first.
    pub stack: Vec<Call>,
}

#[derive(Serialize)]
pub struct Call {
    pub function: Rc<str>,
    #[serde(skip)]
    pub label: Rc<str>,
    pub module: Rc<str>,
    pub file: Option<Rc<str>>,
    pub line: Option<u32>,
    /// `file:line`, or else the module.
    #[serde(skip)]
    pub place: String,
}

impl SnapshotRow {
    pub fn new(catalog: &Catalog, snapshot: &Snapshot) -> Self {
        let frames = catalog.stack(snapshot.stack).iter().map(|&id| catalog.frame(id));
        let stack = frames
            .map(|frame| {
                let function = catalog.function(frame.function);
                let place = if frame.file.is_some() {
                    place(frame)
                } else {
                    function.binary.name.to_string()
                };
                Call {
                    function: function.name.clone(),
                    label: function.label.clone(),
                    module: function.binary.name.clone(),
                    file: frame.file.clone(),
                    line: frame.line,
                    place,
                }
            })
            .collect();
        let (thread, name) = snapshot.thread.clone().map(|thread| (thread.id, thread.name)).unzip();
        Self { seconds: snapshot.seconds, thread, thread_name: name.flatten(), stack }
    }
}
