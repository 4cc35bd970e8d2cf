//! macOS: `thread_suspend`, `thread_get_state` and `thread_resume`. No signal is sent.

mod image;
mod kernel;
mod libraries;
mod system;
pub mod thread_word;
mod threads;

pub use system::MacOs;
