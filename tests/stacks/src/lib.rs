//! What the symbolizer's tests share: toolchains, a single-stepper, and made-up dumps.

mod dump;
mod machine;
mod named;
mod stepper;
mod toolchain;
mod unwinder;
mod words;

pub use dump::{Dump, Resolved, names};
pub use machine::Machine;
pub use named::{LOADED_AT, has_inlined_call, loaded, process, process_with, split_library};
pub use stepper::{Stop, single_step};
pub use toolchain::{BuildFolder, Program, Target, run, zig};
pub use unwinder::Unwound;
pub use words::check_words;
