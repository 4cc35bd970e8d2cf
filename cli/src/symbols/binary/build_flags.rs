//! Telling from a binary how it was built.

use super::Binary;
use crate::model::name_parts::Name;

/// For want of source files. A kernel that links the library for C has Rust functions too.
pub fn is_written_in_rust(binary: &Binary) -> bool {
    let is_rust = |name: &str| Name::parse(name).is_some_and(|name| name.is_rust());
    binary.functions_named("tickprof_core_").next().is_none()
        && binary.functions_named("").any(|(_, name)| is_rust(&name))
}

/// Every `for` loop calls `into_iter` on its iterator, which does nothing. Any optimization removes it.
pub fn has_unoptimized_rust(binary: &Binary) -> bool {
    binary.functions_named("into_iter").any(|(_, name)| {
        name.ends_with(" as core::iter::traits::collect::IntoIterator>::into_iter")
            && (name.starts_with("<I as") || name.starts_with("<core::ops::range::Range<"))
    })
}

/// GCC records its flags, unless told not to. The last `-O` holds.
pub fn is_unoptimized_gcc(producer: &str) -> bool {
    let flags = || producer.split(' ').filter(|word| word.starts_with('-'));
    let level = flags().rfind(|flag| flag.starts_with("-O"));
    producer.starts_with("GNU C")
        && flags().next().is_some()
        && level.is_none_or(|level| level == "-O0")
}
