//! The same costs on the boards, which have other rows. The budgets are a Cortex-M3's, but for
//! the serial bytes, which hold on the others.

use std::fs;
use std::path::Path;

use anyhow::Result;

use super::kernel::{
    Budget, Row, WORD_ROW, code_bytes, link_alone, measure_serial, print_table, section_bytes,
};
use crate::board::Board;
use crate::demo;
use crate::kernel::Image;
use crate::shell::target_dir;

#[rustfmt::skip]
pub const CORTEX_M3_ROWS: &[Row] = &[
    Row("instructions: `record`, a PC", "pc_instructions", Budget::AtMost(80.0)),
    Row("instructions: a whole handler that records a PC", "handler_instructions", Budget::AtMost(80.0)),
    Row("instructions: `record_stack`, 16 frames by frame pointers", "frames_instructions", Budget::None),
    Row("instructions: the same as `StackWords`", "words_instructions", Budget::None),
    WORD_ROW,
    Row("stack bytes: `record_stack` with `StackWords`", "words_stack", Budget::AtMost(512.0)),
    Row("stack bytes: a whole handler that records a stack", "handler_stack", Budget::AtMost(256.0)),
    Row("stack bytes: `dump`", "dump_stack", Budget::AtMost(512.0)),
    Row("flash bytes: `init`, a sample with its stack, and `dump`, at opt-level `s`", "small_code", Budget::AtMost(8192.0)),
    Row("RAM bytes: the least that gives a profile", "ram", Budget::AtMost(2048.0)),
];

pub const WORD_SERIAL_ROWS: &[Row] =
    &[Row("serial bytes a sample, as `StackWords`", "serial", Budget::AtMost(32.0))];

pub fn run() -> Result<()> {
    let columns = Board::ALL.into_iter().map(|board| Ok((board.to_string(), measure(board)?)));
    print_table(&columns.collect::<Result<Vec<_>>>()?, &[CORTEX_M3_ROWS, WORD_SERIAL_ROWS], false)
}

fn measure(board: Board) -> Result<String> {
    let calls = measure_calls(board, &target_dir("bench")?.join(format!("board-{board}.log")))?;
    let log = demo::boot_board(board, &format!("bench/{board}"))?.join("serial.log");
    let serial = measure_serial(&fs::read_to_string(log)?, 4000);
    let is_small = board.is_cortex_m() || board == Board::RISCV32IMC;
    let ram = if is_small { measure_least_ram(board)? } else { String::new() };
    Ok(format!("{calls} {} {ram} {serial}", measure_code(board)?))
}

/// Boots a firmware that counts the instructions and the stack of each call, and prints them to `log`.
pub fn measure_calls(board: Board, log: &Path) -> Result<String> {
    board.machine(&Image::BOARD_BENCH.build_for(board.triple)?, log)?.icount(0).run()?;
    Ok(fs::read_to_string(log)?)
}

pub fn measure_code(board: Board) -> Result<String> {
    Ok(format!("small_code={}", code_bytes(&link_alone(board.triple, "code_size", "s", "")?)?))
}

/// All the statics of the demo with the smallest profiler.
pub fn measure_least_ram(board: Board) -> Result<String> {
    let elf = Image::BOARD_LEAST.build_for(board.triple)?;
    Ok(format!("ram={}", section_bytes(&elf, &[".data", ".bss"])?))
}
