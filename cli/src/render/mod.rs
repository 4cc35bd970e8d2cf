//! Tables, JSON and exports: escaped, fitted to the terminal, and never half written.

pub mod export;
pub mod json;
pub mod output;
pub mod table;
pub mod text;
pub mod views;
pub mod warnings;

use anstyle::{AnsiColor, Style};

pub const HEADING: Style = Style::new().bold();
pub const FAINT: Style = Style::new().dimmed();
pub const WARNING: Style = AnsiColor::Yellow.on_default().bold();
pub const ERROR: Style = AnsiColor::Red.on_default().bold();
pub const HOT: Style = AnsiColor::Red.on_default();
pub const WARM: Style = AnsiColor::Yellow.on_default();
pub const COOL: Style = AnsiColor::Green.on_default();
