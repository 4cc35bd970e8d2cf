//! Finding binaries, and matching each to the code that ran.

mod code_index;
mod debuginfod;
mod executable;
mod library;
mod loaded_code;
mod match_by_code;
mod match_by_function;
mod match_by_samples;
mod matcher;
mod search_paths;
mod second_mappings;
mod user_programs;
mod working_folder;

pub use self::code_index::CodeIndex;
pub use self::debuginfod::Debuginfod;
pub use self::executable::{Executable, Placement};
pub use self::library::{Library, split_program};
pub use self::loaded_code::{LoadedCode, Origin, Place, Region, Space};
pub use self::match_by_function::{Change, changes};
pub use self::matcher::{Image, Matcher, NOT_FOUND, WhyMissing};
pub use self::search_paths::debug_files_beside;
pub use self::second_mappings::Alias;
