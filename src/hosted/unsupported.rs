//! Stands in for `hosted` where there is no adapter, so that the build fails with one clear error.

compile_error!(
    "tickprof's feature `std` needs Linux or macOS on x86_64 or aarch64, or Windows on x86_64; \
     elsewhere, turn it off and implement `tickprof::Sys`"
);

/// Keeps the crate's own re-export from being a second error.
pub fn init() {}
