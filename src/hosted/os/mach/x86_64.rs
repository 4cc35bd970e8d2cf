//! A thread's state on x86_64, checked as `abi.rs` is.

/// `x86_THREAD_STATE64`
pub(super) const FLAVOR: i32 = 4;
/// `sizeof(x86_thread_state64_t)`
pub(super) const STATE_BYTES: usize = 168;
/// `offsetof(x86_thread_state64_t, __rip)`
pub(super) const PC: usize = 128;
/// `offsetof(x86_thread_state64_t, __rsp)`
pub(super) const SP: usize = 56;
/// `offsetof(x86_thread_state64_t, __rbp)`
pub(super) const FP: usize = 48;

pub(super) const LINK: Option<usize> = None;
