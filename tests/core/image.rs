//! Reading a profiler out of an image of memory.

use proptest::prelude::*;
use tickprof::format::{ImageError, MemoryImage, lines};
use tickprof::{Config, Sample, Stamp, Store, ThreadId};

use crate::support::*;

const WORD: usize = size_of::<usize>();
const PAGE_BYTES: usize = 512 * WORD;

/// The memory of a profiler that has been drained once, and its own dump.
fn hung(store: Store) -> (Vec<u8>, Dump) {
    let mut memory = Buffer::new(8 * WORD);
    let profiler = memory.profiler(Config::new().cpus(2).store(store).rate(100).build_id(b"id"));
    for index in 0..400 {
        let sample = Sample::new(index % 90).cpu(index % 2).thread(1).time((index as u64) << 30);
        profiler.record_stack(sample, callers_of(index % 90, index % 9).as_slice());
        if index % 50 == 0 {
            profiler.mark(Stamp::new(), "a mark of several words").unwrap();
            profiler.name_thread(ThreadId(index), "worker").unwrap();
        }
        if index == 100 {
            profiler.drain(&mut String::new()).unwrap();
        }
    }
    let dump = Dump::after(400 - 101, profiler);
    (memory.bytes(), dump)
}

fn read(image: &[u8], piece_bytes: usize) -> Vec<Result<String, ImageError>> {
    let mut reader = MemoryImage::new();
    image.chunks(piece_bytes).for_each(|piece| reader.feed(piece));
    reader.finish()
}

fn stores() -> impl Strategy<Value = Store> {
    prop_oneof![Just(Store::Ring), Just(Store::Counted)]
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn pages_are_found_in_any_order_among_other_memory(
        store in stores(),
        order in Just(Vec::from_iter(0..24_usize)).prop_shuffle(),
        header_words in 0..300_usize,
        piece_bytes in prop_oneof![7..100_usize, 100..100_000_usize],
    ) {
        let (memory, expected) = hung(store);
        let mut image = vec![0xee; 4 * header_words];
        for index in order {
            image.extend(memory.chunks(PAGE_BYTES).nth(index).unwrap_or(&memory[..PAGE_BYTES / 2][WORD..]));
        }
        let [dump] = read(&image, piece_bytes).try_into().unwrap();
        let dump = Dump::whole(&dump.unwrap()).accounting_for(400 - 101);
        prop_assert!(!expected.samples.is_empty() && !expected.notes.is_empty());
        prop_assert_eq!((dump.samples, dump.notes), (expected.samples, expected.notes));
        prop_assert_eq!((dump.header, dump.lost), (expected.header, expected.lost));
    }
}

#[test]
fn any_wrong_word_in_the_bookkeeping_gives_a_bounded_dump_or_an_error() {
    for store in [Store::Ring, Store::Counted] {
        let (memory, _) = hung(store);
        let word_at = |index: usize| &memory[index * WORD..][..WORD];
        // The settings and the CPUs' states are in the first page; blocks and queues begin others.
        let in_first_page = (4..36).chain(300..384);
        let in_others = (1..7).flat_map(|page| (4..9).map(move |word| page * 512 + word));
        for (index, turn) in in_first_page.chain(in_others).zip(0..) {
            let old = usize::from_le_bytes(word_at(index).try_into().unwrap());
            let values = [
                0,
                1,
                usize::MAX,
                usize::MAX / 2 + 1,
                old.wrapping_add(1),
                old.wrapping_sub(1),
                old ^ 512,
                old << 1,
            ];
            for value in values.into_iter().skip(turn % 3).step_by(3).filter(|&value| value != old)
            {
                let mut image = memory.clone();
                image[index * WORD..][..WORD].copy_from_slice(&value.to_le_bytes());
                for dump in read(&image, usize::MAX).into_iter().flatten() {
                    assert!(dump.len() < 8 * image.len(), "word {index} at {value:#x}");
                    assert!(lines(dump.as_bytes()).all(|(_, line)| line.is_ok()));
                }
            }
        }
    }
}

#[test]
fn a_store_that_lies_outside_the_image_is_corrupt_and_not_empty() {
    // Of the first CPU's state: where its blocks start, their size and their number.
    const STATE: usize = 352 + 4;
    for (index, value) in [(STATE + 6, 1 << 20), (STATE + 2, 256), (STATE + 7, 1)] {
        let (mut image, _) = hung(Store::Ring);
        image[index * WORD..][..WORD].copy_from_slice(&usize::to_le_bytes(value));
        assert_eq!(read(&image, 4096), [Err(ImageError::Corrupt)], "word {index}");
    }
}

#[test]
fn a_kernel_that_hung_inside_a_sample_or_a_drain_is_read() {
    let mut memory = Buffer::new(64);
    let profiler = memory.profiler(Config::new());
    record_pcs(profiler, 1..4);
    let mut image = Vec::new();
    let mut out = Tap(String::new(), |_: &str| {
        record_interrupted(profiler, 9, || {
            if image.is_empty() {
                let start = std::ptr::from_ref(profiler).cast::<u8>();
                // SAFETY: these are the profiler's own bytes, and no other thread writes them.
                image =
                    unsafe { std::slice::from_raw_parts(start, size_of_val(profiler)) }.to_vec();
            }
        });
        Ok(())
    });
    profiler.drain(&mut out).unwrap();
    assert_eq!(
        Dump::whole(read(&image, 4096)[0].as_ref().unwrap()).accounting_for(3).pcs(),
        [1, 2, 3]
    );
}

#[test]
fn two_profilers_are_told_apart() {
    let mut memories = [Buffer::new(20), Buffer::new(20)];
    for (memory, pc) in memories.iter_mut().zip(1..) {
        memory.profiler(Config::new()).record(Sample::new(pc));
    }
    let image = memories.each_mut().map(Buffer::bytes).concat();
    let dumps = read(&image, 4096)
        .into_iter()
        .map(|dump| Dump::whole(&dump.unwrap()).accounting_for(1).pcs());
    let mut pcs: Vec<_> = dumps.collect();
    pcs.sort();
    assert_eq!(pcs, [[1], [2]]);
}

#[test]
fn an_image_that_cannot_be_read_says_why() {
    let (memory, _) = hung(Store::Ring);
    let error = |image: &[u8]| read(image, 4096).remove(0).unwrap_err();
    assert_eq!(read(&[0; 10_000], 4096), []);
    assert_eq!(
        error(&memory[..5 * PAGE_BYTES]),
        ImageError::Incomplete { found: 5, pages: Some(15) }
    );
    assert_eq!(error(&memory[PAGE_BYTES..]), ImageError::Incomplete { found: 14, pages: None });

    let with_depth = |depth| {
        let mut memory = Buffer::new(64);
        memory.profiler(Config::new().depth(depth));
        memory.bytes()
    };
    assert!(read(&with_depth(480), 4096)[0].is_ok());
    assert_eq!(error(&with_depth(512)), ImageError::TooDeep);
}

#[test]
#[cfg(target_pointer_width = "64")]
fn an_image_of_the_first_release_opens() {
    use tickprof::format::Flags;

    // The words of its nine pages that are not zero, as `index:value`. It was paused between the
    // first two samples, and the first has a root that holds a bootloader's frame pointer.
    const WORDS: &str = "
        0:9f7074c5 1:2538 3:c0a31b02 4:9 5:1 6:2 7:1 8:8 9:9 a:1 e:3e8 f:3e8 11:40 13:491f89
        14:47b9c0 16:1 21:2 24:1 25:3e8 133:200 134:200 135:4 136:4 137:4 139:400 13a:200
        13b:7 13c:4 13d:4 165:600 166:200 167:3f 168:2 16a:600 16b:3 16c:3 185:c00 186:200
        187:3f 188:1 18a:c00 18b:3 18c:3 193:3101a8c7 200:9f7074c5 201:2538 202:1
        203:ae7fbf2c 400:9f7074c5 401:2538 402:2 403:3af964e5 404:a 405:1a16052d04070809
        406:12e 600:9f7074c5 601:2538 602:3 603:38b0265d 606:b 607:80350006 608:1040 609:5
        60a:7 60c:2010 60d:80901005 60e:1044 60f:9 610:3 800:9f7074c5 801:2538 802:4
        803:c4c14396 a00:9f7074c5 a01:2538 a02:5 a03:f5a48b5e c00:9f7074c5 c01:2538 c02:6
        c03:6d78d46d c06:5 c07:98080005 c08:1048 c09:40 c0a:40 e00:9f7074c5 e01:2538 e02:7
        e03:594ec7c5 1000:9f7074c5 1001:2538 1002:8 1003:4d4c5583";
    let mut image = vec![0; 9 * PAGE_BYTES];
    for (index, value) in WORDS.split_whitespace().map(|word| word.split_once(':').unwrap()) {
        let [index, value] = [index, value].map(|hex| usize::from_str_radix(hex, 16).unwrap());
        image[index * WORD..][..WORD].copy_from_slice(&value.to_le_bytes());
    }
    let dump = Dump::whole(&read(&image, PAGE_BYTES).remove(0).unwrap()).accounting_for(2);
    let samples = dump.samples.iter().map(|it| (it.head.pc, it.head.flags, &it.callers[..]));
    assert!(samples.eq([
        (0x1040, Flags::FRAME_POINTERS | Flags::LOOSE_END, &[0x2010][..]),
        (0x1044, Flags::USER, &[]),
        (0x1048, Flags::ALLOCATION, &[]),
    ]));
    assert_eq!((dump.status.interruptions, dump.header.unwrap().marks_gaps), (1, 0));
}
