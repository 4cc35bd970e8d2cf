//! The command, run as its users run it, on dumps whose right answers are known.

mod advice;
mod chaos;
mod clocks;
mod diff;
mod errors;
mod exports;
mod fitting;
mod fixtures;
mod hosted;
mod images;
mod input;
mod json;
mod layers;
mod manners;
mod readable;
mod recordings;
mod runtime;
mod support;
mod verdicts;
mod views;
mod warnings;
