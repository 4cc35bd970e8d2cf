//! The command on kernels as people write them, with binaries that GCC builds and exact dumps.

mod advice;
mod aliases;
mod assembly;
mod cut_stacks;
mod functions;
mod idle;
mod programs;
mod recordings;
mod support;
