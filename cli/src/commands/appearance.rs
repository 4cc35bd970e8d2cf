//! The flags that choose frames and the length of names.

use anyhow::Result;
use clap::Args;

use crate::analysis::appearance::Appearance;
use crate::model::profile::Profile;

#[derive(Args)]
#[command(next_help_heading = "Frames and names")]
pub struct AppearanceFlags {
    /// Take out the frames of functions that match, and give their time to the caller; repeatable
    #[arg(long, value_name = "REGEX")]
    hide: Vec<String>,
    /// Bring back frames that --hide or folding takes out; `--show .` brings back all; repeatable
    #[arg(long, value_name = "REGEX")]
    pub show: Vec<String>,
    /// Take out start-up code, shims and direct recursion, as trees and flame graphs always do
    #[arg(long)]
    fold: bool,
    /// Keep generic arguments, parameters and whole paths in text and flame graphs
    #[arg(long)]
    pub full_names: bool,
}

impl AppearanceFlags {
    /// `is_tree` is for a tree or a flame graph.
    pub fn apply(&self, profile: &mut Profile, is_tree: bool) -> Result<()> {
        let appearance = Appearance {
            hide: self.hide.clone(),
            show: self.show.clone(),
            folds: self.fold || is_tree,
            full_names: self.full_names,
        };
        appearance.apply(&mut profile.catalog)
    }
}
