//! Rust firmware on the boards, sampled without frame pointers.

use xtask::bench::boards::{CORTEX_M3_ROWS, WORD_SERIAL_ROWS, measure_least_ram};
use xtask::bench::kernel::{check, measure_serial};
use xtask::board::Board;
use xtask::kernel::Image;

use crate::harness::{Profile, WORK, assert_whole, assert_workload, run_demo, scratch};

fn run(board: Board, image: Image, shift: u32) -> Profile {
    let (elf, log) = (image.build_for(board.triple).unwrap(), scratch("serial.log"));
    board.machine(&elf, &log).unwrap().icount(shift).run().unwrap();
    Profile { input: log, elves: vec![elf] }
}

#[track_caller]
fn assert_demo(profile: &Profile) {
    assert_eq!(profile.whole(&[], 4000)["lost"], 0);
    assert_workload(&profile.folded(&[]), 3000);
}

fn assert_board(board: Board, profile: &Profile) {
    assert_demo(profile);
    assert_whole(&profile.folded(&[]));
    assert_eq!(profile.warnings(), [""; 0]);
    // Thumb code has a frame pointer in each frame, and its lines are shorter.
    if !board.is_cortex_m() {
        check(board, WORD_SERIAL_ROWS, &measure_serial(&profile.text(), 4000)).unwrap();
    }
    let folded = profile.folded(&[]);
    for below in ["kernel_main", "task"].into_iter().filter(|_| board.is_cortex_m()) {
        let in_handler = folded.under(&[below, "in_thread_and_handler", "in_handler", WORK[0]]);
        assert!(in_handler > 30, "{in_handler} samples of a handler above {below}: {folded:?}");
    }
}

macro_rules! on_each_board {
    ($($name:ident $board:ident),*) => {
        mod the_workload_has_its_shares_and_whole_stacks {
            use super::*;
            $(#[test]
            fn $name() {
                assert_board(Board::$board, &run(Board::$board, Image::BOARD_DEMO, xtask::demo::ICOUNT_SHIFT));
            })*
        }
    };
}

on_each_board!(
    cortex_m0 CORTEX_M0, cortex_m4f CORTEX_M4F, cortex_m33 CORTEX_M33, armv7a ARMV7A,
    riscv32imc RISCV32IMC, loongarch64 LOONGARCH64
);

#[test]
fn the_demo_of_a_cortex_m3_prints_a_report_and_leaves_a_flame_graph() {
    assert_board(Board::CORTEX_M3, &run_demo("cortex-m"));
}

#[test]
fn a_cortex_m3_is_within_its_budgets() {
    let board = Board::CORTEX_M3;
    // It keeps 32 words, too few for the stacks that go through a handler.
    let least = run(board, Image::BOARD_LEAST, 3);
    assert_demo(&least);
    let folded = least.folded(&[]);
    assert!(folded.under(&["[truncated]"]) <= folded.under(&["in_handler"]) + 100, "{folded:?}");
    let calls = xtask::bench::boards::measure_calls(board, &scratch("bench.log")).unwrap();
    let code = xtask::bench::boards::measure_code(board).unwrap();
    let facts = format!("{calls} {code} {}", measure_least_ram(board).unwrap());
    check(board, CORTEX_M3_ROWS, &facts).unwrap();
}
