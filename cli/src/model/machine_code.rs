//! The instructions of a function, as a binary gives them and as a recording keeps them.

use std::io::Read;
use std::rc::Rc;

use flate2::Compression;
use flate2::read::{DeflateDecoder, DeflateEncoder};
use serde::{Deserialize, Serialize};

/// Bytes that one recorded body may unpack to.
const LARGEST_UNPACKED: u64 = 64 << 20;

/// Where a profile's code can be read. Nothing is decoded before it is asked for.
pub trait MachineCode {
    /// The function at `address` of the binary with this path.
    fn body(&self, binary: &str, address: u64) -> Option<Body>;
}

/// One stretch of code under one symbol. Recordings hold it as JSON, so its fields stay.
#[derive(Default, Serialize, Deserialize)]
pub struct Body {
    pub start: u64,
    pub instructions: Vec<Instruction>,
    pub places: Vec<Place>,
    /// Functions and files, which the others give by index.
    pub texts: Vec<Rc<str>>,
}

#[derive(Serialize, Deserialize)]
pub struct Instruction {
    pub length: u8,
    /// Without its last operand, if that is `to` or `callee`.
    pub text: String,
    pub flow: Flow,
    /// Where it jumps to inside its body, counted from the start of that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub to: Option<u64>,
    /// The other function that it calls or jumps to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub callee: Option<usize>,
    pub place: usize,
}

/// What runs after an instruction.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Flow {
    Next,
    /// The next one, or its target.
    Branch,
    Jump,
    Call,
    /// Nothing in this function.
    Leave,
}

/// A line of a function.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Place {
    pub function: Option<usize>,
    pub file: Option<usize>,
    pub line: Option<u32>,
    /// An earlier place.
    pub inlined_into: Option<usize>,
}

impl Body {
    pub fn end(&self) -> u64 {
        self.start.saturating_add(self.instructions.iter().map(|of| u64::from(of.length)).sum())
    }

    /// Each with its address.
    pub fn in_order(&self) -> impl Iterator<Item = (u64, &Instruction)> {
        self.instructions.iter().scan(self.start, |next, instruction| {
            let after = next.saturating_add(instruction.length.into());
            Some((std::mem::replace(next, after), instruction))
        })
    }

    pub fn text(&self, index: Option<usize>) -> Option<&Rc<str>> {
        self.texts.get(index?)
    }

    /// The innermost inlined one comes first.
    pub fn places_of(&self, instruction: &Instruction) -> impl Iterator<Item = &Place> {
        let outer = |&at: &usize| self.places.get(at)?.inlined_into.filter(|&outer| outer < at);
        std::iter::successors(Some(instruction.place), outer).map_while(|at| self.places.get(at))
    }

    pub fn pack(&self) -> Vec<u8> {
        let (json, mut packed) = (serde_json::to_vec(self).expect("it is plain data"), Vec::new());
        let mut encoder = DeflateEncoder::new(&json[..], Compression::default());
        encoder.read_to_end(&mut packed).expect("memory can be read");
        packed
    }

    pub fn unpack(packed: &[u8]) -> Option<Self> {
        let mut json = Vec::new();
        DeflateDecoder::new(packed).take(LARGEST_UNPACKED).read_to_end(&mut json).ok()?;
        serde_json::from_slice(&json).ok()
    }
}
