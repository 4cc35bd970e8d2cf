//! Which code lies where in another process, walking stacks through it, and what names it in a dump.

mod definitions;
mod elf;
mod kernel;
mod memory;
mod perf_map;
mod shelf;
mod space;
mod walk;

pub use self::definitions::Definitions;
pub use self::kernel::KernelNames;
pub use self::memory::LiveMemory;
pub use self::shelf::{Mapped, Shelf};
pub use self::space::Space;
pub use self::walk::{Capture, DEPTH, Stack};
