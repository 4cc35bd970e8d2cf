//! The same as `code_size`, for a kernel that reads its stacks through the page tables.

#![no_std]
#![no_main]

#[unsafe(no_mangle)]
extern "C" fn _start() {
    footprint::port(footprint::paged_frame_pointers);
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    loop {
        core::hint::black_box(());
    }
}
