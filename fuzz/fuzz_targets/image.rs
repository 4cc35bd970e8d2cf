//! The memory of a real profiler with some words overwritten, as a wild kernel would leave it.

#![no_main]

use std::sync::LazyLock;

use tickprof::format::{self, Damage, MemoryImage};
use tickprof::{Code, Config, Frames, Sample, Stamp, StaticProfiler, Store, WhenFull};

/// A ring that has wrapped, one that is full, and a table of counted stacks.
static IMAGES: LazyLock<[Vec<u8>; 3]> = LazyLock::new(|| {
    let config = Config::new().cpus(2).rate(100).clock_hz(1000);
    [config, config.when_full(WhenFull::Refuse), config.store(Store::Counted)].map(image)
});

fn image(config: Config<'_>) -> Vec<u8> {
    let profiler = Box::new(StaticProfiler::<64>::new());
    profiler.init(config).unwrap();
    profiler.name_thread(1.into(), "worker").unwrap();
    profiler.register_code(Code::new("generated", 0x1000..0x1010)).unwrap();
    profiler.mark(Stamp::new().time(5), "mark").unwrap();
    for tick in 0..800 {
        let sample = Sample::new(0x1000 + tick % 31).cpu(tick % 3 / 2).time(tick as u64).thread(1);
        profiler.record_stack(sample, |frames: &mut Frames<'_>| {
            (0..tick % 5).for_each(|depth| _ = frames.push(0x2000 + depth));
        });
    }
    let start = std::ptr::from_ref(&*profiler).cast::<u8>();
    // SAFETY: a profiler is initialized words throughout, and nothing writes to this one any more.
    unsafe { std::slice::from_raw_parts(start, size_of_val(&*profiler)) }.to_vec()
}

libfuzzer_sys::fuzz_target!(|input: (u8, u16, Vec<(u8, u16, u64)>)| {
    let (which, piece, changes) = input;
    let mut bytes = IMAGES[usize::from(which) % IMAGES.len()].clone();
    let words = bytes.as_chunks_mut::<8>().0;
    for (how, at, value) in changes {
        // Half of the changes go to the header, where one word decides the most.
        let word = &mut words[usize::from(at) % if how & 1 == 0 { 256 } else { words.len() }];
        let changed = match how >> 1 & 3 {
            0 => value,
            1 => value % 1024,
            2 => u64::from_le_bytes(*word).wrapping_add_signed((value as i8).into()),
            _ => u64::from_le_bytes(*word) ^ 1 << (value % 64),
        };
        *word = changed.to_le_bytes();
    }

    let mut reader = MemoryImage::new();
    bytes.chunks(usize::from(piece) + 1000).for_each(|piece| reader.feed(piece));
    for dump in reader.finish().into_iter().flatten() {
        assert!(dump.len() < 100 * bytes.len(), "a dump cannot hold much more than its image");
        for (_, line) in format::lines(dump.as_bytes()) {
            assert!(matches!(line, Ok(_) | Err(Damage::Withdrawn)), "{line:?}");
        }
    }
});
