//! One run of the profiler: its settings, its two threads and its output.

mod collector;
mod keeping;
mod lifecycle;
mod names;
mod output;
mod recording;
mod settings;
mod stage;
mod state;
mod thread_stacks;

pub use lifecycle::{begin, complete_within, end};
pub use names::intern;
pub use output::{Destination, Lineage};
pub use recording::Recording;
pub use settings::{Choices, check_rate};
pub use state::{Session, with};
pub use thread_stacks::ThreadStack;
