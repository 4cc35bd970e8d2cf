//! What the end-to-end tests share: running programs and reading their profiles with the command.

mod command;
mod folded;
mod process;

pub use command::{cargo_build, repository, tickprof, tickprof_json, tickprof_path};
pub use folded::{Folded, is_named};
pub use process::{Finished, run_within};
