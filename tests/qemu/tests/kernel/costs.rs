//! The budgets for instructions and stack.

use xtask::arch::Arch;
use xtask::bench::kernel::{CALL_ROWS, check, measure_calls};

use crate::harness::scratch;

on!(all: each_call_is_within_its_budget);
on!(narrow: also_with_32_bits);

fn each_call_is_within_its_budget(arch: Arch) {
    check(arch, CALL_ROWS, &measure_calls(arch, &scratch("serial.log")).unwrap()).unwrap();
}

fn also_with_32_bits(arch: Arch) {
    each_call_is_within_its_budget(arch);
}
