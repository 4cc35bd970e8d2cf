//! Standard error, for as long as descriptor 2 is that. A daemon may reuse it for a data file.

use std::sync::OnceLock;

use super::file::identity;

static ORIGINAL: OnceLock<Option<u64>> = OnceLock::new();

/// Before `main`, since the program may have reused the descriptor by the time it calls `init`.
#[used]
#[cfg_attr(target_vendor = "apple", unsafe(link_section = "__DATA,__mod_init_func"))]
#[cfg_attr(not(target_vendor = "apple"), unsafe(link_section = ".init_array"))]
static ON_LOAD: extern "C" fn() = remember;

pub(super) extern "C" fn remember() {
    // SAFETY: reads a static. A linker leaves out a library's objects that nothing refers to.
    unsafe { core::ptr::read_volatile(&ON_LOAD) };
    ORIGINAL.get_or_init(|| identity(libc::STDERR_FILENO));
}

pub(super) fn is_unchanged() -> bool {
    remember();
    ORIGINAL.get() == Some(&identity(libc::STDERR_FILENO))
}
