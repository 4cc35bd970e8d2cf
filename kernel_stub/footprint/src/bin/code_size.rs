//! What a kernel that records stacks and dumps them gets in its image, `init` included.

#![no_std]
#![no_main]

#[unsafe(no_mangle)]
extern "C" fn _start() {
    #[cfg(all(target_arch = "arm", target_os = "none", not(target_has_atomic = "64")))]
    footprint::around(|| {
        footprint::handler!();
    });
    #[cfg(not(all(target_arch = "arm", target_os = "none", not(target_has_atomic = "64"))))]
    footprint::port(footprint::frame_pointers);
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    loop {
        core::hint::black_box(());
    }
}
