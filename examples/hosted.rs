//! Profiles an ordinary program with one call.
//!
//! ```sh
//! TICKPROF_OUT=hosted.tickprof cargo run --release --features std --example hosted
//! tickprof report hosted.tickprof
//! ```

use std::collections::HashMap;
use std::hint::black_box;
use std::thread;

fn main() -> Result<(), tickprof::hosted::Error> {
    tickprof::init()?;

    let indexer = thread::Builder::new().name("indexer".into()).spawn(index_words);
    let mut checksum = 0;
    for round in 0..60 {
        checksum ^= work_60(round) ^ work_30(round) ^ work_10(round);
    }
    let distinct = indexer.expect("a thread can be started").join().expect("it does not panic");
    println!("checksum {checksum:x}, {distinct} distinct words");
    Ok(())
}

#[inline(never)]
fn work_60(seed: u64) -> u64 {
    black_box(sort_batches(seed, 60))
}

#[inline(never)]
fn work_30(seed: u64) -> u64 {
    black_box(sort_batches(seed, 30))
}

#[inline(never)]
fn work_10(seed: u64) -> u64 {
    black_box(sort_batches(seed, 10))
}

#[inline(never)]
fn sort_batches(seed: u64, batches: u64) -> u64 {
    (0..batches).fold(0, |checksum, batch| {
        let mut numbers: Vec<u64> = random_numbers(seed * 100 + batch).take(20_000).collect();
        numbers.sort_unstable();
        checksum ^ numbers[numbers.len() / 2]
    })
}

fn index_words() -> usize {
    let mut counts: HashMap<String, u32> = HashMap::new();
    for number in random_numbers(1).take(3_000_000) {
        *counts.entry(format!("word{}", (number >> 33) % 50_000)).or_default() += 1;
    }
    counts.len()
}

fn random_numbers(mut state: u64) -> impl Iterator<Item = u64> {
    std::iter::repeat_with(move || {
        state = state.wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(1);
        state
    })
}
