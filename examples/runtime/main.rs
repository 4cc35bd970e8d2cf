//! A tiny language runtime that tells tickprof what it does: it generates machine code, moves that
//! code when it collects garbage, and marks its frames.
//!
//! ```sh
//! TICKPROF_OUT=runtime.tickprof cargo run --release --features std --example runtime
//! tickprof report runtime.tickprof --group-by phase
//! tickprof events runtime.tickprof
//! ```

#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
mod arch;

use std::error::Error;
use std::hint::black_box;

use memmap2::{Mmap, MmapMut};
use tickprof::hosted::{self, Builder};
use tickprof::{Code, Phase, SourceLine};

/// The script's functions: name, first line, and how much work each does in a frame.
const SCRIPT: [(&str, u32, u64); 3] =
    [("update", 10, 600_000), ("render", 20, 300_000), ("play_audio", 30, 100_000)];
/// The code heap has one slot more than there are functions.
const SLOTS: usize = SCRIPT.len() + 1;
const SLOT_BYTES: usize = 64;

struct Runtime {
    heap: Mmap,
    /// Which slot each function is in.
    slots: [usize; SCRIPT.len()],
}

impl Runtime {
    fn compile() -> Result<Self, Box<dyn Error>> {
        let mut heap = MmapMut::map_anon(SLOTS * SLOT_BYTES)?;
        for (slot, (name, line, _)) in SCRIPT.into_iter().enumerate() {
            let code = &mut heap[slot * SLOT_BYTES..][..arch::COUNTDOWN.len()];
            code.copy_from_slice(arch::COUNTDOWN);
            let start = code.as_ptr().addr();
            let lines = [
                SourceLine { offset: 0, line },
                SourceLine { offset: arch::LOOP_OFFSET, line: line + 1 },
            ];
            hosted::register_code(
                Code::new(name, start..start + code.len()).source("game.script", &lines),
            )?;
        }
        Ok(Self { heap: executable(heap)?, slots: [0, 1, 2] })
    }

    #[inline(never)]
    fn run_frame(&self) {
        for (slot, (_, _, work)) in self.slots.into_iter().zip(SCRIPT) {
            let code = self.heap[slot * SLOT_BYTES..].as_ptr();
            // SAFETY: the slot is executable, and holds a function of this type.
            let function = unsafe { std::mem::transmute::<*const u8, arch::Function>(code) };
            function(work);
        }
        hosted::frame();
    }

    /// Moves every function to the slot that was vacated last, so addresses keep changing hands.
    #[inline(never)]
    fn collect_garbage(mut self) -> Result<Self, Box<dyn Error>> {
        let before = hosted::set_phase(Some(Phase::flagged(hosted::name("collecting garbage"))));
        hosted::mark("collection");
        black_box(trace_objects());
        let mut heap = self.heap.make_mut()?;
        let mut free =
            (0..SLOTS).find(|slot| !self.slots.contains(slot)).expect("one slot is spare");
        for slot in &mut self.slots {
            let (from, to) = (*slot * SLOT_BYTES, free * SLOT_BYTES);
            heap.copy_within(from..from + SLOT_BYTES, to);
            hosted::move_code(heap.as_ptr().addr() + from, heap.as_ptr().addr() + to)?;
            std::mem::swap(slot, &mut free);
        }
        hosted::set_phase(before);
        Ok(Self { heap: executable(heap)?, slots: self.slots })
    }
}

fn executable(heap: MmapMut) -> std::io::Result<Mmap> {
    heap.make_exec().inspect(|heap| arch::flush_instruction_cache(heap))
}

#[inline(never)]
fn trace_objects() -> u64 {
    (0..6_000_000).fold(1, |object: u64, step| black_box(object.wrapping_mul(31) ^ step))
}

fn main() -> Result<(), Box<dyn Error>> {
    Builder::new().stop_after(6000).init()?;
    let mut runtime = Runtime::compile()?;
    let mut frames = 0;
    while hosted::is_running() {
        runtime.run_frame();
        frames += 1;
        if frames % 50 == 0 {
            runtime = runtime.collect_garbage()?;
        }
    }
    println!("{frames} frames");
    Ok(())
}
