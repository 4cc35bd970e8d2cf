//! The cycle counter as the clock, each local APIC's timer, and the PIT as a source of NMIs.

use core::arch::x86_64::_rdtsc;
use core::hint::black_box;

use abi::CLOCK_HZ;
use spin::Once;

use super::traps::{SPURIOUS_VECTOR, TIMER_VECTOR, cpu};
use super::{Register, local_apic, write_port};

// QEMU's rates. A kernel for real machines reads the first and measures the second.
const HPET_HZ: u64 = 100_000_000;
const APIC_HZ: u64 = 1_000_000_000;
const PIT_HZ: u64 = 1_193_182;

const AS_NMI: u32 = 4 << 8;

const APIC_ID: usize = 0x20;
const APIC_END_OF_INTERRUPT: usize = 0xb0;
const APIC_SPURIOUS: usize = 0xf0;
pub(super) const APIC_COMMAND: usize = 0x300;
const APIC_DESTINATION: usize = 0x310;
const APIC_TIMER: usize = 0x320;
const APIC_INITIAL_COUNT: usize = 0x380;
const APIC_DIVIDE: usize = 0x3e0;

// SAFETY: the `pc` machine has these registers.
const HPET_CONFIGURATION: Register<u64> = unsafe { Register::at(0xfed0_0010) };
// SAFETY: as above.
const HPET_COUNTER: Register<u32> = unsafe { Register::at(0xfed0_00f0) };
// SAFETY: as above.
const IOAPIC_SELECT: Register<u32> = unsafe { Register::at(0xfec0_0000) };
// SAFETY: as above.
const IOAPIC_DATA: Register<u32> = unsafe { Register::at(0xfec0_0010) };

/// With 32 bits after the point.
static TICKS_PER_CYCLE: Once<u64> = Once::new();

pub(super) fn init() {
    const PIC_MASKS: [u16; 2] = [0x21, 0xa1];
    const APIC_ENABLED: u32 = 1 << 8;
    const BY_ONE: u32 = 0b1011;
    for port in PIC_MASKS {
        write_port(port, 0xff);
    }
    TICKS_PER_CYCLE.call_once(ticks_per_cycle);
    local_apic(APIC_SPURIOUS).write(APIC_ENABLED | u32::from(SPURIOUS_VECTOR));
    local_apic(APIC_DIVIDE).write(BY_ONE);
    local_apic(APIC_TIMER).write(TIMER_VECTOR.into());
}

/// The time, in ticks of [`CLOCK_HZ`].
pub fn now() -> u64 {
    ((u128::from(cycles()) * u128::from(*TICKS_PER_CYCLE.wait())) >> 32) as u64
}

fn cycles() -> u64 {
    // SAFETY: every x86_64 has the counter.
    unsafe { _rdtsc() }
}

/// Times the cycle counter against the HPET for 20 ms.
fn ticks_per_cycle() -> u64 {
    // Of several readings, the quickest was disturbed least.
    let read_both = || {
        let readings = (0..8).map(|_| (cycles(), HPET_COUNTER.read(), cycles()));
        readings.min_by_key(|(before, _, after)| after - before).expect("there are eight")
    };
    HPET_CONFIGURATION.write(1);
    let (first_cycle, first_count, _) = read_both();
    while u64::from(HPET_COUNTER.read() - first_count) < HPET_HZ / 50 {
        (0..200).for_each(|turn| _ = black_box(turn));
    }
    let (last_cycle, last_count, _) = read_both();
    (u64::from(last_count - first_count) << 32) / (HPET_HZ / CLOCK_HZ) / (last_cycle - first_cycle)
}

/// Interrupts this CPU once, at `deadline`.
pub fn set_timer(deadline: u64) {
    let count = deadline.saturating_sub(now()) * (APIC_HZ / CLOCK_HZ);
    local_apic(APIC_INITIAL_COUNT).write(count.clamp(1, u32::MAX.into()) as u32);
}

/// Tells the APIC that the timer's interrupt has been handled.
pub fn end_of_interrupt() {
    local_apic(APIC_END_OF_INTERRUPT).write(0);
}

/// Routes the PIT to every CPU as an NMI. There is one PIT, so the first CPU sets it for all.
pub(crate) fn start_unmaskable_timer(deadline: u64) {
    const PIT_ROUTE: u32 = 0x10 + 2 * 2;
    const TO_EVERY_CPU: u32 = 0xff << 24;
    if cpu() == 0 {
        for (register, value) in [(PIT_ROUTE + 1, TO_EVERY_CPU), (PIT_ROUTE, AS_NMI)] {
            IOAPIC_SELECT.write(register);
            IOAPIC_DATA.write(value);
        }
        // Last, so that its one edge cannot come before the route is there.
        set_pit(deadline.saturating_sub(now()));
    }
}

/// A CPU whose deadline has come already sends itself the NMI.
pub(super) fn set_unmaskable_timer(deadline: u64) {
    match deadline.saturating_sub(now()) {
        0 => {
            local_apic(APIC_DESTINATION).write(local_apic(APIC_ID).read());
            local_apic(APIC_COMMAND).write(AS_NMI);
        }
        delay if cpu() == 0 => set_pit(delay),
        _ => {}
    }
}

fn set_pit(delay: u64) {
    const PIT_COUNT: u16 = 0x40;
    const PIT_MODE: u16 = 0x43;
    const ONE_SHOT: u8 = 0x30;
    // A count of 0 would mean 65,536.
    let count = (delay * PIT_HZ / CLOCK_HZ).clamp(1, 0xffff) as u16;
    write_port(PIT_MODE, ONE_SHOT);
    for byte in count.to_le_bytes() {
        write_port(PIT_COUNT, byte);
    }
}
