//! State of a CPU that the stub leaves out, and that QEMU's monitor prints: the bases of x86's
//! segments, and before QEMU 10 whether a RISC-V CPU runs a hypervisor's guest.
//!
//! Printing is slow and few kernels need it. So a stop asks only while the state is known to matter,
//! or to check segments that are new.

use tickprof_unwind::arch::Cpu;

use super::stub::monitor;
use crate::Set;

/// For so many writes it is asked: after it has mattered, and to meet new segments again.
const WHILE_IT_MATTERS: u32 = 4096;
const FOR_NEW_SEGMENTS: u32 = 32;
/// After so many, segments are new again, since a kernel may have changed their descriptors.
const RECHECK: u32 = 512;

#[derive(Default)]
pub struct Hidden {
    writes: u32,
    /// The writes before which it is asked, for the two reasons.
    matters_until: u32,
    checks_until: u32,
    /// The selectors of code and stack that have been seen with their bases.
    checked: Set<[u64; 2]>,
}

impl Hidden {
    /// What the next write is to ask, if anything.
    pub fn request(&mut self) -> Option<String> {
        self.writes = self.writes.saturating_add(1);
        if self.writes.is_multiple_of(RECHECK) {
            self.checked.clear();
        }
        let is_due = self.writes <= self.matters_until.max(self.checks_until);
        is_due.then(|| monitor("info registers -a"))
    }

    /// Takes a CPU whose reading has wanted such state, and whether it has had that.
    pub fn note(&mut self, cpu: &Cpu, had_it: bool) {
        match cpu.x86 {
            Some(x86) if !x86.is_segmented() || cpu.is_in_bios() => {
                if had_it && self.checked.insert(x86.selectors) {
                    self.checks_until = 0;
                } else if !self.checked.contains(&x86.selectors) {
                    self.checks_until = self.writes.saturating_add(FOR_NEW_SEGMENTS);
                }
            }
            _ => self.matters_until = self.writes.saturating_add(WHILE_IT_MATTERS),
        }
    }
}

/// The part of the monitor's answer that is on the CPU `index`.
pub fn of_cpu(answer: &[u8], index: usize) -> Option<&str> {
    let is_it = |part: &&str| part.split_whitespace().next() == Some(&index.to_string());
    str::from_utf8(answer).ok()?.split("CPU#").find(is_it)
}

/// The label of the line that has the register `name`, and its place among the numbers there.
pub fn place(name: &str) -> Option<(&'static str, usize)> {
    Some(match name {
        "cs_base" => ("CS =", 1),
        "cs_flags" => ("CS =", 3),
        "ss_base" => ("SS =", 1),
        "virtualized" => (" V ", 1),
        _ => return None,
    })
}

pub fn value(printed: &str, (label, index): (&str, usize)) -> Option<u64> {
    let line = printed.lines().find_map(|line| line.strip_prefix(label))?;
    u64::from_str_radix(line.split_whitespace().nth(index)?, 16).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_cpu_s_state_is_found_in_what_the_monitor_prints() {
        let answer = b"\r\nCPU#0\r\n V      =   0\r\nCPU#10\r\n V      =   1\r\nCPU#1\r\n\
                       CS =0008 40000000 ffffffff 00cf9a00 DPL=0 CS32 [-R-]\r\n";
        let get = |cpu, name| value(of_cpu(answer, cpu)?, place(name)?);
        assert_eq!([0, 10, 1].map(|cpu| get(cpu, "virtualized")), [Some(0), Some(1), None]);
        assert_eq!([get(1, "cs_base"), get(1, "cs_flags")], [Some(0x4000_0000), Some(0xcf_9a00)]);
    }
}
