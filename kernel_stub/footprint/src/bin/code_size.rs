//! What a kernel that records stacks and dumps them gets in its image, `init` included.

#![no_std]
#![no_main]

#[unsafe(no_mangle)]
extern "C" fn _start() {
    footprint::port(footprint::frame_pointers);
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    loop {
        core::hint::black_box(());
    }
}
