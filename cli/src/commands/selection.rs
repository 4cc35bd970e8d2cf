//! The flags that choose and group samples.

use clap::Args;

use super::values::parse_duration;
use crate::analysis::filter::{Filter, Flag, Idle};
use crate::analysis::group::{Grouping, Key};
use crate::model::measure::Measure;
use crate::model::profile::Mode;

#[derive(Args, Clone)]
#[command(next_help_heading = "Choosing samples")]
pub struct FilterFlags {
    /// What shares are shares of [default: time, or bytes in a dump of allocations alone]
    #[arg(long, value_name = "WHAT")]
    measure: Option<Measure>,
    /// Keep stacks with a function that matches; repeatable
    #[arg(long, value_name = "REGEX")]
    focus: Vec<String>,
    /// Drop stacks with a function that matches; repeatable
    #[arg(long, value_name = "REGEX")]
    ignore: Vec<String>,
    /// Keep this process, or all of this name; repeatable
    #[arg(long, value_name = "NAME|PID")]
    process: Vec<String>,
    /// Keep this thread; repeatable
    #[arg(long, value_name = "NAME|ID")]
    thread: Vec<String>,
    /// Keep these CPUs
    #[arg(long, value_name = "N", value_delimiter = ',')]
    cpu: Vec<u64>,
    /// Keep a kernel's own samples, those of its user programs, or those of firmware
    #[arg(long)]
    mode: Option<Mode>,
    /// Keep the samples of these user programs, as the kernel numbers or names them, or of these
    /// processes
    #[arg(long, value_name = "ID|NAME", value_delimiter = ',')]
    program: Vec<String>,
    /// Keep samples with this label; repeatable
    #[arg(long, value_name = "TEXT")]
    label: Vec<String>,
    /// Keep samples taken in this phase; repeatable
    #[arg(long, value_name = "TEXT")]
    phase: Vec<String>,
    /// Keep samples that have this flag
    #[arg(long)]
    flag: Option<Flag>,
    /// What to do with idle samples [default: include for export, else exclude; a page has a switch]
    #[arg(long, value_name = "HOW")]
    idle: Option<Idle>,
    /// Keep samples from this time on, counted from the start of the dump, such as 1.5s
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    from: Option<f64>,
    /// Keep samples before this time
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    to: Option<f64>,
    /// Keep samples taken during frames that took longer than this, such as 16ms
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    slower_than: Option<f64>,
}

impl From<FilterFlags> for Filter {
    fn from(flags: FilterFlags) -> Self {
        Self {
            measure: flags.measure,
            focus: flags.focus,
            ignore: flags.ignore,
            process: flags.process,
            thread: flags.thread,
            cpu: flags.cpu,
            mode: flags.mode,
            program: flags.program,
            label: flags.label,
            phase: flags.phase,
            flag: flags.flag,
            idle: flags.idle,
            from: flags.from,
            to: flags.to,
            slower_than: flags.slower_than,
        }
    }
}

#[derive(Args, Clone)]
#[command(next_help_heading = "Grouping")]
pub struct GroupingFlags {
    /// Give each thread, CPU and so on its own table, or its own root in an export
    #[arg(long, value_name = "KEY", value_delimiter = ',')]
    group_by: Vec<Key>,
    /// How long a group of `--group-by time` is [default: about a tenth of the profile]
    #[arg(long, value_name = "TIME", value_parser = parse_duration, requires = "group_by")]
    time_step: Option<f64>,
}

impl From<GroupingFlags> for Grouping {
    fn from(flags: GroupingFlags) -> Self {
        Self { group_by: flags.group_by, time_step: flags.time_step }
    }
}
