//! User programs: profiled by the kernel, and by themselves.

use xtask::arch::Arch;
use xtask::kernel::Image;
use xtask::qemu::ram_start;

use crate::harness::{Profile, SHIFT, assert_near, built, number, percent, prepare};

on!(all:
    the_kernel_tells_programs_at_one_address_apart,
    no_port_reads_the_kernel_for_a_program,
    a_program_profiles_itself,
);

fn run_with(arch: Arch, scenario: &str, programs: &[&'static str]) -> Profile {
    let (mut machine, mut profile) =
        prepare(arch, Image::SCENARIOS, &format!("scenario={scenario}"));
    for (slot, name) in (2..).zip(programs) {
        let elf = built(Image::user(name), arch);
        machine = machine.load(name, &elf, ram_start(arch) + (slot << 24));
        profile.elves.push(elf);
    }
    machine.icount(SHIFT).run().unwrap();
    profile
}

fn the_kernel_tells_programs_at_one_address_apart(arch: Arch) {
    let profile = run_with(arch, "programs", &["collatz", "hostile"]);
    assert_eq!(profile.whole(&[], 6000)["lost"], 0);
    // A kernel thread and the two programs take turns.
    let all = profile.folded(&[]);
    let parts = ["workload::round", "collatz::main", "hostile::*"]
        .map(|name| percent(all.under(&[name]), all.total()));
    assert_near(parts, [33.3; 3], 3.0);

    let kernel = profile.folded(&["--mode", "kernel"]);
    assert_eq!(kernel.under(&["workload::*"]), all.under(&["workload::*"]));
    assert_eq!(kernel.under(&["collatz::*"]) + kernel.under(&["hostile::*"]), 0);

    let collatz = profile.folded(&["--program", "1"]);
    assert_eq!(collatz.under(&["collatz::*"]), all.under(&["collatz::*"]));
    assert_eq!(
        collatz.under(&["main", "longest_chain", "chain_length"]),
        collatz.under(&["chain_length"])
    );
    assert!(collatz.under(&["chain_length"]) * 2 > collatz.total());

    // It points its frame pointer at the kernel, at nothing, and at itself.
    let hostile = profile.folded(&["--program", "2"]);
    assert_eq!(
        hostile.under(&["kernel_stub::*"]) + hostile.under(&["collatz::*"]),
        0,
        "{hostile:?}"
    );
    let broken = profile.folded(&["--program", "2", "--flag", "broken"]);
    assert!(broken.total() * 10 > hostile.total() * 9, "{broken:?}");
}

fn no_port_reads_the_kernel_for_a_program(arch: Arch) {
    const WAYS_TO_WALK: u64 = 6;
    let profile = run_with(arch, "secrets", &["collatz"]);
    assert!(profile.fact("kernel_ticks") >= 10 && profile.fact("user_ticks") >= 10);
    assert_eq!(profile.fact("kernel_told"), WAYS_TO_WALK * profile.fact("kernel_ticks"));
    assert_eq!(profile.fact("user_told"), 0);
}

fn a_program_profiles_itself(arch: Arch) {
    let mut profile = run_with(arch, "self_profile", &["primes"]);
    profile.elves.remove(0);
    assert!(number(&profile.whole(&[], 5000)["samples"]) >= 4000);
    let folded = profile.folded(&[]);
    assert_near(folded.shares(["three_quarters", "one_quarter"]), [75.0, 25.0], 3.0);
    let whole = |part| folded.under(&["primes::main", part, "count_primes", "is_prime"]);
    assert_eq!(whole("three_quarters") + whole("one_quarter"), folded.under(&["is_prime"]));
    assert!(folded.under(&["is_prime"]) * 2 > folded.total());
}
