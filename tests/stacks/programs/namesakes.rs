//! Functions that share their names. Each stores a number that says which it is.

#![no_std]
#![no_main]

#[path = "elsewhere.rs"]
mod elsewhere;

macro_rules! log {
    () => {
        store(0x5ca1_ab00)
    };
}

macro_rules! log_poll {
    () => {
        store(0x5ca1_ab00)
    };
}

#[inline(always)]
fn store(value: u32) {
    // SAFETY: the program is never run.
    unsafe { core::ptr::write_volatile(0x1000 as *mut u32, value) }
}

struct Disk;
struct Keyboard;

impl Disk {
    #[inline(always)]
    fn poll() {
        log!();
        store(0x5ca1_ab01);
        log_poll!();
    }
}
impl Keyboard {
    #[inline(always)]
    fn poll() {
        log_poll!();
        store(0x5ca1_ab02);
        log!();
    }
}

#[inline(always)]
fn both_ways() {
    store(0x5ca1_ab04);
}

#[inline(never)]
fn call(work: &dyn Fn()) {
    core::hint::black_box(work)();
}

#[inline(never)]
fn idle() {
    log!();
    Keyboard::poll();
    elsewhere::poll();
    Disk::poll();
}

#[unsafe(no_mangle)]
extern "C" fn root() {
    Disk::poll();
    Keyboard::poll();
    elsewhere::poll();
    idle();
    both_ways();
    core::hint::black_box(both_ways as fn())();
    call(&|| store(0x5ca1_ab05));
    call(&|| store(0x5ca1_ab06));
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    loop {}
}
