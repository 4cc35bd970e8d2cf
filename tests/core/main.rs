//! The core through its public interface, with Rust alone.

mod code;
mod controls;
mod counted;
mod dump;
mod events;
mod format;
mod image;
mod races;
mod randomness;
mod ring;
mod sampler;
mod scripted;
mod specification;
mod stack_words;
mod support;
mod walk;
