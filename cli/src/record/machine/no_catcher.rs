//! Windows cannot hand QEMU a socket, so none is caught there.

use std::path::Path;
use std::process::Command;

use anyhow::Result;

use super::Launch;

pub enum Catcher {}

impl Catcher {
    pub fn set(_: &mut Command, _: &Path) -> Result<Option<Self>> {
        Ok(None)
    }

    pub fn sockets(&self) -> Option<()> {
        None
    }

    pub fn has_found_qemu(&self) -> bool {
        match *self {}
    }

    pub fn next(&mut self, _: bool) -> Option<Launch> {
        match *self {}
    }

    pub fn look_for_missed(&mut self, _: u32) -> bool {
        match *self {}
    }

    pub fn has_missed_qemu(&self, _: Option<u32>) -> bool {
        match *self {}
    }
}
