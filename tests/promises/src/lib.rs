//! Has rustdoc run the release's examples against today's crate.

#![cfg_attr(doctest, doc = include_str!("../release/examples.md"))]
