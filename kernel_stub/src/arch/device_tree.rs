//! The command line, on machines that are described by a device tree.

use fdt::Fdt;

use crate::memory::direct_map;

/// # Safety
///
/// A device tree lies at the physical address `tree`, and stays there.
pub unsafe fn command_line(tree: usize) -> &'static str {
    // SAFETY: the caller's promise.
    let tree = unsafe { Fdt::from_ptr(direct_map(tree)) }.expect("QEMU provides a device tree");
    tree.chosen().bootargs().unwrap_or_default()
}
