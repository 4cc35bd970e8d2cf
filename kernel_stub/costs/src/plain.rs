//! The sampler that one would write by hand, as a yardstick: frame pointers into an array.
//!
//! It has one CPU and no reader beside it, counts no losses, and does not say how a walk ended.

use core::ops::Range;
use core::ptr;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

const WORD: usize = size_of::<usize>();
const DEPTH: usize = 64;
const ROWS: usize = 64;
/// RISC-V and LoongArch keep a frame's record below the frame pointer.
pub const RECORD_BELOW_FP: usize =
    if cfg!(any(target_arch = "riscv32", target_arch = "riscv64", target_arch = "loongarch64")) {
        2 * WORD
    } else {
        0
    };

struct Row {
    depth: AtomicUsize,
    frames: [AtomicUsize; DEPTH],
}

static SAMPLES: [Row; ROWS] =
    [const { Row { depth: AtomicUsize::new(0), frames: [const { AtomicUsize::new(0) }; _] } }; _];
static NEXT: AtomicUsize = AtomicUsize::new(0);

/// # Safety
///
/// All of `stack` is mapped.
#[inline(always)]
pub unsafe fn record(pc: usize, mut fp: usize, stack: Range<usize>) {
    let index = NEXT.load(Relaxed);
    NEXT.store(index.wrapping_add(1), Relaxed);
    let row = &SAMPLES[index % ROWS];
    row.frames[0].store(pc, Relaxed);
    let (mut floor, highest, mut depth) = (stack.start - 1, stack.end - 2 * WORD, 1);
    while depth < DEPTH {
        let record = fp.wrapping_sub(RECORD_BELOW_FP);
        if record <= floor || record > highest || !record.is_multiple_of(WORD) {
            break;
        }
        // SAFETY: the two words are aligned, and lie in `stack`.
        let [caller_fp, return_address] =
            unsafe { ptr::with_exposed_provenance::<[usize; 2]>(record).read() };
        row.frames[depth].store(return_address, Relaxed);
        (floor, fp, depth) = (record, caller_fp, depth + 1);
    }
    row.depth.store(depth, Relaxed);
}

/// How many frames the sample in the first row has.
pub fn first_depth() -> usize {
    SAMPLES[0].depth.load(Relaxed)
}
