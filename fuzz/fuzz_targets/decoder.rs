//! Any text, through the decoder alone. Each record that it gives must survive being written again.

#![no_main]

use tickprof::format::{self, Record, Writer};
use tickprof_fuzz::with_checksums;

fn assert_round_trip(record: Record<'_>) {
    let mut writer = Writer::new(1);
    writer.write(std::slice::from_ref(&record));
    let mut copies = 0;
    for (_, line) in format::lines(writer.take().as_bytes()) {
        let read = line.expect("the line is whole").records(|copy| {
            assert_eq!(copy, record);
            copies += 1;
        });
        read.expect("the record is well formed");
    }
    assert_eq!(copies, 1);
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for line in format::lines(&with_checksums(bytes)).filter_map(|(_, line)| line.ok()) {
        let _ = line.records(assert_round_trip);
    }
});
