//! What `top` costs at the start of a run and an hour later, on a log that grows in real time.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;
use std::process::{Command, Output};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

/// Samples a second, as of four CPUs at 1 kHz.
pub const RATE: u64 = 4000;
pub const SECONDS: u64 = 3600;
/// How long `top` is given to fill its window, and how long it is then measured.
const SETTLING: u64 = 8;
const MEASURED: u64 = 12;

pub struct Cost {
    pub percent_of_core: f64,
    pub mebibytes: f64,
}

/// A tmux of its own, in this folder.
struct Terminal<'a>(&'a Path);

impl Terminal<'_> {
    fn tmux(&self, arguments: &[&str]) -> Result<String> {
        let mut tmux: Command = Command::new("tmux");
        tmux.current_dir(self.0).env_remove("TMUX").args(["-f", "/dev/null", "-S", "socket"]);
        let ran: Output = tmux.args(arguments).output()?;
        ensure!(ran.status.success(), "tmux: {}", String::from_utf8_lossy(&ran.stderr));
        Ok(String::from_utf8(ran.stdout)?)
    }
}

impl Drop for Terminal<'_> {
    fn drop(&mut self) {
        _ = self.tmux(&["kill-server"]);
    }
}

/// Copies the dump `hour` to a log that `top` follows. All but its two ends arrives at once.
pub fn measure(folder: &Path) -> Result<[Cost; 2]> {
    let (hour, mut log): (File, File) =
        (File::open(folder.join("hour"))?, File::create(folder.join("growing"))?);
    let bytes_a_second: u64 = hour.metadata()?.len() / SECONDS;
    let mut append = |seconds: u64| io::copy(&mut (&hour).take(seconds * bytes_a_second), &mut log);

    let terminal: Terminal<'_> = Terminal(folder);
    let session: [&str; 6] = ["new-session", "-d", "-x120", "-y40", "-PF", "#{pane_pid}"];
    let top: [&str; 5] = [super::TICKPROF, "top", "growing", "--elf", "workload"];
    let process: String = terminal.tmux(&[&session[..], &top].concat())?;
    let number = |file: &str, before: &str| -> Result<f64> {
        let text: String = fs::read_to_string(format!("/proc/{}/{file}", process.trim()))?;
        let (_, rest): (&str, &str) = text.split_once(before).context("Linux is needed")?;
        Ok(rest.split_whitespace().next().unwrap_or_default().parse()?)
    };
    let mut after = |skipped: u64| -> Result<Cost> {
        append(skipped)?;
        let mut run = |seconds: u64| -> Result<(Instant, f64)> {
            for _ in 0..seconds {
                append(1)?;
                sleep(Duration::from_secs(1));
            }
            Ok((Instant::now(), number("schedstat", "")?))
        };
        let [(began, before), (ended, nanos)]: [(Instant, f64); 2] =
            [run(SETTLING + skipped / 1000)?, run(MEASURED)?];
        let screen: String = terminal.tmux(&["capture-pane", "-p"])?;
        ensure!(screen.contains(super::HOT) && !screen.contains("no new"), "top shows:\n{screen}");
        Ok(Cost {
            percent_of_core: 100.0 * (nanos - before) / (ended - began).as_nanos() as f64,
            mebibytes: number("status", "VmRSS:")? / 1024.0,
        })
    };
    Ok([after(0)?, after(SECONDS - 60)?])
}
