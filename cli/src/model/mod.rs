//! Dumps, stacks and profiles: the data that all other layers pass around.

pub mod address_map;
pub mod architecture;
pub mod catalog;
pub mod dump;
pub mod dumps;
pub mod event;
pub mod function;
pub mod layout;
pub mod losses;
pub mod machine_code;
pub mod measure;
pub mod name_parts;
pub mod process;
pub mod profile;
pub mod recording;
pub mod sampled_addresses;
pub mod source_versions;
pub mod stack;
pub mod summary;
pub mod tally;
pub mod timeline;
pub mod tokens;
pub mod units;
pub mod warning;
