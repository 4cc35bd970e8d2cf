//! What the preloaded C library needs of this crate. It is not a stable interface.

use super::Builder;

/// Has the profiler write a file of its own beside the named one, which an ancestor has.
pub fn as_descendant(mut builder: Builder, descendant: bool) -> Builder {
    builder.descendant = descendant;
    builder
}

/// The signal of the profiler that is running.
#[cfg(target_os = "linux")]
pub fn sampling_signal() -> Option<i32> {
    super::session::with(|session| (!session.is_closing()).then_some(session.settings.signal))?
}
