//! What the symbolizer's tests share: toolchains, a single-stepper, and made-up dumps.

mod dump;
mod stepper;
mod toolchain;

pub use dump::{Dump, Resolved, names};
pub use stepper::{Stop, single_step};
pub use toolchain::{Program, Target, Workshop, run};
