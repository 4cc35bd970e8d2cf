//! The C library's functions that the shared library stands in front of. A static library has none,
//! since there they would replace the originals for good.

#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
mod arch;
mod endings;
mod filters;
#[cfg(target_env = "gnu")]
mod heap;
mod masks;
#[cfg(target_env = "gnu")]
mod musl;
mod namespaces;
mod original;
mod starts;
mod threads;
