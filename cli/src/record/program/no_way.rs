//! Only Linux on x86_64 and aarch64 is recorded from outside.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use tickprof::format::State;

use super::binaries::Keeper;
use crate::record::dumps::Dumps;
use crate::record::{Options, Way};

pub enum Outside {}

impl Outside {
    pub fn follow(&self, _: u32) {}

    pub fn finish(self, _: State, _: Option<Duration>) -> Result<Vec<u32>> {
        match self {}
    }
}

pub fn start(_: &Path, _: &Dumps, _: &Keeper, options: &Options<'_>) -> Result<Option<Outside>> {
    ensure!(
        options.way != Some(Way::Outside),
        "--outside needs Linux on x86_64 or aarch64: leave it out"
    );
    Ok(None)
}

pub fn attach(_: u32, _: &Dumps, _: &Keeper, _: &Options<'_>) -> Result<(Outside, String)> {
    bail!(
        "--pid needs Linux on x86_64 or aarch64: start the program with `tickprof record -- COMMAND`"
    )
}

pub fn preload_catcher(_: &mut Command, _: &Options<'_>) {}
