//! A short slice of `cargo xtask soak kernel`, and proof that it can fail.

use xtask::arch::Arch;
use xtask::soak::kernel::soak;

use crate::harness::scratch;

on!(all: no_sample_is_torn_or_uncounted);

fn no_sample_is_torn_or_uncounted(arch: Arch) {
    soak(arch, 20_000, "seed=1", &scratch("serial.log")).unwrap();
}

#[test]
fn planted_faults_are_found() {
    for (fault, complaint) in [("torn", "a torn sample"), ("uncounted", "samples went uncounted")] {
        let outcome =
            soak(Arch::Aarch64, 20_000, &format!("plant={fault}"), &scratch("serial.log"));
        assert!(
            outcome.as_ref().is_err_and(|error| error.to_string().contains(complaint)),
            "{outcome:?}"
        );
    }
}
