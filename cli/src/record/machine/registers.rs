//! Asking for a CPU's registers, and reading the answers.

use std::cell::Cell;
use std::collections::HashMap;

use anyhow::anyhow;
use tickprof_unwind::Memory as _;
use tickprof_unwind::arch::{Cpu, CpuModel, Paging, Registers};

use super::connection::Fault;
use super::hidden::{self, Hidden};
use super::stub::monitor;
use crate::model::architecture;

/// The longest document of a target description, and the most documents.
const LONGEST_DOCUMENT: usize = 1 << 20;
const MOST_DOCUMENTS: usize = 64;
/// How much of one is asked for at once. A stub may give less.
const USUAL_PART: u64 = 0x7f0;

/// Gives the stub's answer to a request.
pub type Ask<'a> = dyn FnMut(&str) -> Result<Vec<u8>, Fault> + 'a;

#[derive(Clone, Copy)]
struct Place {
    number: u64,
    /// In the answer to `g`, which has the first of them.
    offset: usize,
    bytes: usize,
}

/// How the stub lays out this machine's registers.
pub struct RegisterLayout {
    pub model: &'static CpuModel,
    places: HashMap<String, Place>,
    /// The registers that `g` leaves out, and the request for each.
    others: Vec<(&'static str, String)>,
}

impl RegisterLayout {
    /// From the stub's target description, since the numbers differ between versions and CPUs.
    pub fn read(ask: &mut Ask<'_>) -> Result<Self, Fault> {
        let (mut name, mut places) = ("unnamed".to_owned(), HashMap::new());
        let (mut number, mut offset) = (0, 0_usize);
        let mut documents = vec!["target.xml".to_owned()];
        for index in 0..MOST_DOCUMENTS {
            let Some(document) = documents.get(index) else { break };
            // QEMU uses this prefix without declaring it.
            let text = read_document(ask, &format!("features:read:{document}"), USUAL_PART)?
                .replace("<xi:", "<");
            let options = roxmltree::ParsingOptions { allow_dtd: true, ..Default::default() };
            let xml = roxmltree::Document::parse_with_options(&text, options)
                .map_err(|_| Fault::nonsense("a list of registers", text.as_bytes()))?;
            for node in xml.descendants() {
                let attribute = |name| node.attribute(name).unwrap_or_default();
                match node.tag_name().name() {
                    "architecture" => name = node.text().unwrap_or_default().to_owned(),
                    "include" => documents.push(attribute("href").to_owned()),
                    "reg" => {
                        number = attribute("regnum").parse().unwrap_or(number);
                        let bytes =
                            attribute("bitsize").parse::<u16>().map_or(0, usize::from).div_ceil(8);
                        // OpenOCD had this one in mixed case.
                        let name = attribute("name").replace("xPSR", "xpsr");
                        places.insert(name, Place { number, offset, bytes });
                        (number, offset) = (number.wrapping_add(1), offset + bytes);
                    }
                    _ => {}
                }
            }
        }
        let models = architecture::ALL.map(|row| row.0);
        // probe-rs names the version too, as in `armv7e-m`.
        let is_it = |model: &&CpuModel| {
            name.starts_with(model.stub_name) && places.contains_key(model.own_register)
        };
        let Some(model) = models.into_iter().find(is_it) else {
            return Err(Fault::Failed(anyhow!(
                "this machine's CPU is `{name}`, and only these can be recorded: {}; choose one \
                 with -cpu, or link the profiler in",
                models.map(|model| model.arch.name).join(", ")
            )));
        };
        let request = |name| Some((name, format!("p{:x}", places.get(name)?.number)));
        let others = model.other_registers.split_whitespace().filter_map(request).collect();
        Ok(Self { model, places, others })
    }

    /// For the CPU that the monitor calls `index`. It must have been chosen with `Hg`.
    pub fn requests(&self, index: usize) -> Vec<String> {
        let others = self.others.iter().map(|(_, request)| request.clone());
        let others = others
            .chain(self.model.needs_monitor.then(|| monitor(&format!("info registers {index}"))));
        ["g".to_owned()].into_iter().chain(others).collect()
    }

    /// Takes the answers to [`Self::requests`], and what the monitor has printed of the CPU for `hidden`.
    pub fn decode(
        &self,
        answers: &[Vec<u8>],
        is_halted: bool,
        (hidden, text): (&mut Hidden, Option<&str>),
    ) -> Result<(Cpu, Paging), Fault> {
        let wants_hidden = Cell::new(false);
        let other = |name: &str| match self.others.iter().position(|(other, _)| *other == name) {
            // A CPU may refuse one that it does not use.
            Some(index) => number(&hex::decode(&answers[1 + index]).ok()?),
            None if let Some(place) = hidden::place(name) => {
                wants_hidden.set(true);
                hidden::value(text?, place)
            }
            None => printed(answers.last().filter(|_| self.model.needs_monitor)?, name),
        };
        let (cpu, paging) = self.decode_with(&answers[0], is_halted, &other)?;
        if wants_hidden.get() {
            hidden.note(&cpu, text.is_some());
        }
        Ok((cpu, paging))
    }

    /// Takes the answer to `g`, and asks for just those other registers that turn out to be needed.
    pub fn decode_asking(
        &self,
        general: &[u8],
        ask: &dyn Fn(&str) -> Option<Vec<u8>>,
    ) -> Result<Cpu, Fault> {
        let other = |name: &str| {
            number(&hex::decode(ask(&format!("p{:x}", self.places.get(name)?.number))?).ok()?)
        };
        Ok(self.decode_with(general, false, &other)?.0)
    }

    fn decode_with(
        &self,
        answer: &[u8],
        is_halted: bool,
        other: &dyn Fn(&str) -> Option<u64>,
    ) -> Result<(Cpu, Paging), Fault> {
        let nonsense = || Fault::nonsense("a CPU's registers", answer);
        // One that the stub cannot read comes as `x`s.
        let known = answer.split(|&digit| digit == b'x').next().unwrap_or_default();
        let general = hex::decode(known).map_err(|_| nonsense())?;
        let in_general = |name: &str| {
            let Place { offset, bytes, .. } = *self.places.get(name)?;
            number(general.get(offset..offset + bytes)?)
        };
        let named = |name: &str| in_general(name).or_else(|| other(name));
        let registers =
            Registers { model: self.model, is_halted, general: &general, named: &named };
        (self.model.read)(&registers).ok_or_else(|| match self.model.needs_monitor {
            true => {
                anyhow!("this QEMU does not show the CPU's control registers; use QEMU 10 or later")
                    .into()
            }
            false => nonsense(),
        })
    }
}

fn number(bytes: &[u8]) -> Option<u64> {
    (0, bytes).word(0, bytes.len() as u64).filter(|_| !bytes.is_empty())
}

/// The number that follows `name` in what the monitor has printed.
pub fn printed(text: &[u8], name: &str) -> Option<u64> {
    let mut words = str::from_utf8(text).ok()?.split_whitespace();
    u64::from_str_radix(words.by_ref().find(|word| *word == name).and(words.next())?, 16).ok()
}

/// The one that `qXfer` calls `name`, in parts of up to `part` bytes.
pub fn read_document(ask: &mut Ask<'_>, name: &str, part: u64) -> Result<String, Fault> {
    let mut text = Vec::new();
    loop {
        let answer = ask(&format!("qXfer:{name}:{:x},{part:x}", text.len()))?;
        let (more, part) = match &answer[..] {
            [b'm', part @ ..] if !part.is_empty() && text.len() < LONGEST_DOCUMENT => (true, part),
            [b'l', part @ ..] => (false, part),
            _ => return Err(Fault::nonsense("a list of registers", &answer)),
        };
        // The protocol's own characters come as `}` and the character with bit 5 turned over.
        let mut bytes = part.iter().copied();
        while let Some(byte) = bytes.next() {
            text.push(if byte == b'}' { bytes.next().unwrap_or_default() ^ 0x20 } else { byte });
        }
        if !more {
            return Ok(String::from_utf8_lossy(&text).into_owned());
        }
    }
}
