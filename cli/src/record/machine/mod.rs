//! Sampling an emulated machine through its debugger stub.

use std::ffi::OsString;

use anyhow::{Result, bail};

use super::{Options, Outcome};

pub fn is_emulator(command: &[OsString]) -> bool {
    command[0].to_string_lossy().contains("qemu-system-")
}

pub fn launch(_command: &[OsString], _options: &Options<'_>) -> Result<Outcome> {
    bail!("recording an emulator is not built yet")
}

pub fn attach(_address: &str, _options: &Options<'_>) -> Result<Outcome> {
    bail!("recording an emulator is not built yet")
}
