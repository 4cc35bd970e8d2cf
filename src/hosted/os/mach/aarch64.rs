//! A thread's state on arm64, checked as `abi.rs` is.

/// `ARM_THREAD_STATE64`
pub(super) const FLAVOR: i32 = 6;
/// `sizeof(arm_thread_state64_t)`
pub(super) const STATE_BYTES: usize = 272;
/// `offsetof(arm_thread_state64_t, __pc)`
pub(super) const PC: usize = 256;
/// `offsetof(arm_thread_state64_t, __sp)`
pub(super) const SP: usize = 248;
/// `offsetof(arm_thread_state64_t, __fp)`
pub(super) const FP: usize = 232;
/// `offsetof(arm_thread_state64_t, __lr)`
const LR: usize = 240;

pub(super) const LINK: Option<usize> = Some(LR);
