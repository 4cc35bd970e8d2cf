//! Any file, through the readers, views and exports. It may be refused, but nothing may crash.

#![no_main]

use tickprof_fuzz::with_checksums;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = tickprof_cli::exercise(&with_checksums(bytes));
});
