//! Finding which files have some of a page's code, wherever it was loaded and however it was patched.
//!
//! Short pieces of each file are kept by their hash, and every piece of the page is looked up. Each
//! hit is a vote for one placement. So a search takes the same time however many files there are.

use std::cmp::Reverse;
use std::iter::successors;

use foldhash::HashMap;

use super::executable::{Executable, Placement};

const PIECE: usize = 12;
/// With fewer different bytes, a piece is padding or a table.
const VARIETY: u32 = 5;
/// A section has about so many pieces, as long as they lie this far apart.
const PIECES: usize = 256;
const DISTANCES: (usize, usize) = (4, 128);
/// One piece alone may agree by chance, however far the next is.
const HEAVIEST: usize = 32;
/// Every compiler's prologue is in thousands of places.
const MOST_HITS: usize = 256;

struct Piece {
    address: u64,
    file: u32,
    /// How many bytes it stands for.
    weight: u8,
    /// The one before it that has its hash.
    earlier: Option<u32>,
}

#[derive(Default)]
pub struct CodeIndex {
    pieces: Vec<Piece>,
    latest: HashMap<u64, u32>,
}

impl CodeIndex {
    pub fn add(&mut self, file: usize, executable: &Executable) {
        for &(start, code) in &executable.code {
            let distance = (code.len() / PIECES).clamp(DISTANCES.0, DISTANCES.1);
            let mut offset = 0;
            while let Some(bytes) = code[offset.min(code.len())..].first_chunk() {
                let address = start.wrapping_add(offset as u64);
                if is_varied(bytes) && executable.relocated_in(address, PIECE).next().is_none() {
                    let earlier = self.latest.insert(hash(bytes), self.pieces.len() as u32);
                    let weight = distance.min(HEAVIEST) as u8;
                    self.pieces.push(Piece { address, file: file as u32, weight, earlier });
                    offset += distance;
                } else {
                    offset += if distance < PIECE { 1 } else { PIECE };
                }
            }
        }
    }

    /// The placements that put some of `bytes` at `start`, each with about how many, the most first.
    pub fn search(&self, start: u64, bytes: &[u8]) -> Vec<(Placement, u32)> {
        let mut votes: HashMap<Placement, u32> = HashMap::default();
        for (offset, bytes) in (0..).zip(bytes.array_windows()) {
            let piece = |index: u32| &self.pieces[index as usize];
            let latest = self.latest.get(&hash(bytes)).copied().map(piece);
            for hit in successors(latest, |hit| hit.earlier.map(piece)).take(MOST_HITS) {
                let bias = start.wrapping_add(offset).wrapping_sub(hit.address);
                *votes.entry(Placement { file: hit.file as usize, bias }).or_default() +=
                    u32::from(hit.weight);
            }
        }
        let mut votes = Vec::from_iter(votes);
        votes.sort_unstable_by_key(|&(placement, votes)| (Reverse(votes), placement));
        votes
    }
}

fn hash(bytes: &[u8; PIECE]) -> u64 {
    let word = |bytes: Option<&[u8; 8]>| bytes.copied().map_or(0, u64::from_le_bytes);
    word(bytes.first_chunk()).wrapping_mul(0x9e37_79b9_7f4a_7c15) ^ word(bytes.last_chunk())
}

fn is_varied(bytes: &[u8]) -> bool {
    bytes.iter().fold(0_u64, |seen, byte| seen | 1 << (byte % 61)).count_ones() >= VARIETY
}
