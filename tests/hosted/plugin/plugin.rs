//! A library that is built twice, alike but for one name, so that the two load at one address.

#![no_std]

#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    loop {}
}

#[inline(never)]
#[cfg_attr(red, unsafe(export_name = "spin_in_red"))]
#[cfg_attr(not(red), unsafe(export_name = "spin_in_tan"))]
extern "C" fn spin(steps: u64) -> u64 {
    (0..steps).fold(1, |state: u64, step| core::hint::black_box(state.wrapping_mul(31) ^ step))
}

#[unsafe(no_mangle)]
extern "C" fn plugin_entry(steps: u64) -> u64 {
    core::hint::black_box(spin(steps))
}

#[cfg_attr(target_vendor = "apple", link(name = "System"))]
unsafe extern "C" {}
