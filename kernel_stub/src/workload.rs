//! Something to profile, with known shares: `work_60`, `work_30` and `work_10` run six, three and
//! one of the same batch of work.
//!
//! Each function is kept out of line and uses its callees' results, so it has a frame of its own.

use core::hint::black_box;

/// One round of everything. Its result seeds the next.
#[inline(never)]
pub fn round(seed: u32) -> u32 {
    light_phase(heavy_phase(seed)) ^ count_queens(black_box(7), 0, 0, 0)
}

#[inline(never)]
fn heavy_phase(seed: u32) -> u32 {
    work_60(seed).rotate_left(1)
}

#[inline(never)]
fn light_phase(seed: u32) -> u32 {
    finishing_touch(work_30(seed)).rotate_left(2)
}

#[inline(never)]
fn finishing_touch(seed: u32) -> u32 {
    work_10(seed).rotate_left(3)
}

/// The three differ in nothing but their count. Each has a loop of its own as well as callees, so
/// their shares show in a flat profile too.
macro_rules! work {
    ($name:ident, $batches:literal) => {
        #[inline(never)]
        #[unsafe(link_section = ".text.work")]
        fn $name(mut state: u32) -> u32 {
            for index in 0..black_box($batches) {
                state = batch(state, index);
                let mut stirs = 5000;
                while stirs > 0 {
                    state ^= state << 13;
                    state ^= state >> 17;
                    state ^= state << 5;
                    stirs -= 1;
                }
            }
            state
        }
    };
}

work!(work_60, 6);
work!(work_30, 3);
work!(work_10, 1);

/// Sorts random numbers and takes their checksum.
#[inline(never)]
pub fn batch(seed: u32, index: u32) -> u32 {
    let mut numbers = [0; 128];
    fill_randomly(&mut numbers, seed ^ index);
    heap_sort(&mut numbers);
    crc32(&numbers).wrapping_add(numbers[0])
}

#[inline(never)]
fn fill_randomly(numbers: &mut [u32], mut state: u32) {
    for number in numbers {
        state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        *number = state ^ (state >> 15);
    }
}

#[inline(never)]
fn heap_sort(numbers: &mut [u32]) {
    for root in (0..numbers.len() / 2).rev() {
        sift_down(numbers, root);
    }
    for end in (1..numbers.len()).rev() {
        numbers.swap(0, end);
        sift_down(&mut numbers[..end], 0);
    }
}

#[inline(never)]
fn sift_down(heap: &mut [u32], mut parent: usize) {
    while 2 * parent + 1 < heap.len() {
        let left = 2 * parent + 1;
        let child = left + usize::from(left + 1 < heap.len() && heap[left + 1] > heap[left]);
        if heap[parent] >= heap[child] {
            break;
        }
        heap.swap(parent, child);
        parent = child;
    }
}

#[inline(never)]
fn crc32(words: &[u32]) -> u32 {
    let mut crc = u32::MAX;
    for word in words {
        crc ^= word;
        for _ in 0..32 {
            crc = (crc >> 1) ^ (0xedb8_8320 & (crc & 1).wrapping_neg());
        }
    }
    !crc
}

/// The ways to finish placing queens on a board of `size`, given the lines attacked so far.
#[inline(never)]
pub fn count_queens(size: u32, columns: u32, left: u32, right: u32) -> u32 {
    let board = (1 << size) - 1;
    let mut free = board & !(columns | left | right);
    let mut ways = u32::from(columns == board);
    while free != 0 {
        let queen = free & free.wrapping_neg();
        free ^= queen;
        ways += count_queens(size, columns | queen, (left | queen) << 1, (right | queen) >> 1);
    }
    ways
}
