//! Numbers from Apple's headers. `cargo xtask test macos` asserts that each equals the C expression
//! above it, as it does for those of the two architectures.

/// `KERN_INVALID_ARGUMENT`
pub(super) const INVALID_ARGUMENT: i32 = 4;
/// `KERN_TERMINATED`
pub(super) const TERMINATED: i32 = 37;
/// `MACH_SEND_INVALID_DEST`
pub(super) const INVALID_DESTINATION: i32 = 0x1000_0003;
/// `MIG_SERVER_DIED`
pub(super) const SERVER_DIED: i32 = -308;

/// `THREAD_IDENTIFIER_INFO`
pub(super) const IDENTIFIER_INFO: u32 = 4;
/// `sizeof(struct thread_identifier_info)`
pub(super) const IDENTIFIER_INFO_BYTES: usize = 24;
/// `offsetof(struct thread_identifier_info, thread_id)`
pub(super) const THREAD_ID: usize = 0;
/// `offsetof(struct thread_identifier_info, thread_handle)`
pub(super) const THREAD_HANDLE: usize = 8;

/// `THREAD_EXTENDED_INFO`
pub(super) const EXTENDED_INFO: u32 = 5;
/// `sizeof(struct thread_extended_info)`
pub(super) const EXTENDED_INFO_BYTES: usize = 112;
/// `offsetof(struct thread_extended_info, pth_user_time)`
pub(super) const USER_NANOS: usize = 0;
/// `offsetof(struct thread_extended_info, pth_system_time)`
pub(super) const SYSTEM_NANOS: usize = 8;
/// `offsetof(struct thread_extended_info, pth_run_state)`
pub(super) const RUN_STATE: usize = 24;
/// `offsetof(struct thread_extended_info, pth_name)`
pub(super) const NAME: usize = 48;
/// `TH_STATE_RUNNING`
pub(super) const RUNNING: i32 = 1;
