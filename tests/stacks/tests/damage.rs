//! A damaged binary gives an error or fewer names, and never a panic.

use std::fs;

use stacks::{Dump, Target, Workshop, single_step};

#[test]
fn binaries_with_random_bytes_changed_are_survived() {
    let mut state = 1_u64;
    let mut random = move |limit: usize| {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state >> 33) as usize % limit
    };
    for target in [Target::X86_64, Target::AARCH64, Target::RISCV32] {
        let workshop = Workshop::default();
        let kernel =
            workshop.kernel(target, "kernel", "walked.c library.c -O2 -g -fno-omit-frame-pointer");
        let stops: Vec<_> = single_step(target, &kernel).into_iter().step_by(8).collect();
        let dump = Dump::default().walked(target.architecture, &stops);
        let (mut named, mut refused) = (0, 0);
        for round in 0..300 {
            let mut bytes = kernel.bytes.clone();
            // The stack fills the middle of the file. Headers, code, symbols and DWARF are at its ends.
            for _ in 0..1 + random(200) {
                let (distance, length) = (random(16 << 10), 1 + random(8));
                let at = if random(2) == 0 { distance } else { bytes.len() - distance - length };
                bytes[at..at + length].fill([0, 0xff, random(256) as u8][random(3)]);
            }
            let path = workshop.path(&format!("damaged-{round}"));
            fs::write(&path, bytes).unwrap();
            match dump.try_resolve(&[&path]) {
                Ok(resolved) => named += usize::from(resolved.names().concat().contains("root")),
                Err(_) => refused += 1,
            }
        }
        assert!(named > 30 && refused > 0, "{named} named and {refused} refused");
    }
}
