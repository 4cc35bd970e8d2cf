//! User programs, from `kernel_stub/user`.

use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use kernel_stub::arch::{self, TrapFrame};
use kernel_stub::profiling::{self, PROFILER, TABLES, timer_config};
use kernel_stub::timer::{self, Source};
use kernel_stub::{println, thread, user};
use tickprof::{
    FramePointers, Module, Registers, Sample, StackRange, StackScan, Walker, WithUserStack,
};

use crate::common::{MILLISECOND, rounds_while, sleep};

/// The kernel samples itself and two programs that are linked at one address.
pub fn programs() {
    profiling::start_from_timer(Source::Timer, timer_config().stop_after(6000)).unwrap();
    for name in ["collatz", "hostile"] {
        let program = user::start(name);
        PROFILER
            .add_module(Module::new(name).program(program.id as usize).build_id(program.build_id))
            .unwrap();
    }
    rounds_while(|| PROFILER.is_running());
}

/// The kernel only serves the system calls of a program that has its own profiler.
pub fn self_profile() {
    let program = user::start("primes");
    while thread::all().any(|thread| thread.id == program.main_thread) {
        sleep(100 * MILLISECOND);
    }
}

const SECRET: usize = 0x5ec2_e700;
/// Read as frame records on any architecture, these give the secret as a caller.
#[repr(align(64))]
struct Secrets([usize; 6]);
static SECRETS: Secrets = Secrets([SECRET; 6]);

/// Of the kernel and of a program: the ticks, and the walks that gave the secret away.
static TICKS: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; 2];
static TOLD: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; 2];

/// Walks in each way that a port can, as if the interrupted code had pointed its registers at a secret.
pub fn secrets() {
    PROFILER.init(timer_config()).unwrap();
    user::start("collatz");
    timer::start_sampling(Source::Timer, |frame| {
        point_at_secrets(frame);
        timer::TICK
    });
    rounds_while(|| TICKS.iter().any(|ticks| ticks.load(Relaxed) < 10));
    arch::mask_interrupts();
    for (index, owner) in ["kernel", "user"].into_iter().enumerate() {
        let (ticks, told) = (TICKS[index].load(Relaxed), TOLD[index].load(Relaxed));
        println!("{owner}_ticks={ticks} {owner}_told={told}");
    }
}

fn point_at_secrets(frame: &TrapFrame) {
    const UNMAPPED: usize = 0xffff_ffff_0000_0000;
    let (pc, is_user) = (frame.pc(), frame.registers().is_user());
    let (sp, fp) = (SECRETS.0.as_ptr().addr(), (&raw const SECRETS.0[4]).addr());
    let registers = Registers::new(pc, sp, fp, 0, is_user);
    // A program can be interrupted just as it has jumped to any address.
    let in_kernel = Registers::new((secrets as *const ()).addr(), sp, fp, 0, is_user);
    let unsaid = || FramePointers::new(sp, fp, TABLES.reader(false));
    // SAFETY: that page is the kernel's own.
    let range = unsafe { StackRange::to_boundary(sp + size_of::<usize>(), 64) };
    let of_the_owner = [
        tells(registers.sample(), TABLES.walk(registers)),
        tells(in_kernel.sample(), TABLES.walk(in_kernel)),
        tells(in_kernel.sample(), unsaid()),
        tells(registers.sample(), registers.frame_pointers(range)),
        tells(Sample::new(pc), unsaid()),
        tells(Sample::new(pc), StackScan::new(sp, TABLES.reader(false), |_| true).max_words(4)),
    ];
    assert!(!tells(Sample::new(UNMAPPED), unsaid()));
    assert!(!tells(in_kernel.sample(), WithUserStack::new(&[][..], in_kernel.pc(), unsaid())));
    TICKS[usize::from(is_user)].fetch_add(1, Relaxed);
    TOLD[usize::from(is_user)].fetch_add(of_the_owner.map(usize::from).iter().sum(), Relaxed);
}

#[inline(never)]
fn tells(sample: Sample, walker: impl Walker) -> bool {
    PROFILER.clear().unwrap();
    PROFILER.record_stack(sample, walker);
    let mut told = None;
    PROFILER.read(&mut [0; 8], |kept| told = Some(kept.callers().contains(&SECRET))).unwrap();
    told.expect("the sample is kept")
}
