//! Profiles in the forms that other tools read. Each holds its own names.

pub mod firefox;
pub mod folded;
mod hot_code;
pub mod html;
pub mod pprof;
pub mod recording;
pub mod svg;

/// A group's name as the root of its stacks.
fn root(name: &str) -> String {
    format!("[{name}]")
}
