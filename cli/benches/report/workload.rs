//! A program with varied stacks, for the benchmark to sample. It runs until it is killed.

use std::collections::{BTreeMap, HashMap};
use std::hint::black_box;

fn next(state: &mut u64) -> u64 {
    *state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
    *state >> 33
}

#[inline(never)]
fn words(state: &mut u64) -> Vec<String> {
    (0..500).map(|_| format!("{:x}-{:.3}", next(state) % 999, next(state) as f64 / 7.0)).collect()
}

#[inline(never)]
fn index(words: &[String]) -> usize {
    let ordered: BTreeMap<&str, usize> = words.iter().map(|word| (&word[..], word.len())).collect();
    let hashed: HashMap<String, usize> =
        words.iter().map(|word| (word.to_uppercase(), 1)).collect();
    ordered.len() + hashed.len()
}

#[inline(never)]
fn parse(words: &[String]) -> f64 {
    let mut numbers: Vec<f64> =
        words.iter().filter_map(|w| w.split('-').nth(1)?.parse().ok()).collect();
    numbers.sort_by(f64::total_cmp);
    numbers[numbers.len() / 2]
}

#[inline(never)]
fn descend(depth: u64, state: &mut u64) {
    if depth > 0 {
        descend(depth - 1, state);
    } else {
        let words = words(state);
        black_box((index(&words), parse(&words)));
    }
    black_box(depth);
}

fn main() {
    let mut state = 1;
    loop {
        descend(next(&mut state) % 16, &mut state);
    }
}
