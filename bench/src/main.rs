//! `hosted-bench CONTENDER WORKLOAD RATE FILE` takes one measurement, and prints `name=value` lines.

#[cfg(target_os = "linux")]
mod linux;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    #[cfg(target_os = "linux")]
    return linux::measure(&std::env::args().skip(1).collect::<Vec<_>>());
    #[cfg(not(target_os = "linux"))]
    Err("the peers run on Linux only".into())
}
