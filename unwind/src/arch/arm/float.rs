//! The text of the FPU's instructions, which the decoder lacks. Both sets encode them alike.

const CONDITIONS: [&str; 15] =
    ["eq", "ne", "hs", "lo", "mi", "pl", "vs", "vc", "hi", "ls", "ge", "lt", "gt", "le", ""];
const ARITHMETIC: [&str; 14] = [
    "vmla", "vmls", "vnmls", "vnmla", "vmul", "vnmul", "vadd", "vsub", "vdiv", "", "vfnms",
    "vfnma", "vfma", "vfms",
];

/// Where each operand has four bits of its register's number, and where the fifth.
const D: [u32; 2] = [12, 22];
const N: [u32; 2] = [16, 7];
const M: [u32; 2] = [0, 5];

#[derive(Clone, Copy)]
struct Bits(u32);

impl Bits {
    fn get(self, shift: u32, width: u32) -> u32 {
        self.0 >> shift & !(u32::MAX << width)
    }

    fn has(self, bit: u32) -> bool {
        self.get(bit, 1) == 1
    }

    fn number(self, [four, fifth]: [u32; 2], is_double: bool) -> u32 {
        let (four, fifth): (u32, u32) = (self.get(four, 4), self.get(fifth, 1));
        if is_double { fifth << 4 | four } else { four << 1 | fifth }
    }

    fn register(self, place: [u32; 2], is_double: bool) -> String {
        format!("{}{}", letter(is_double), self.number(place, is_double))
    }

    fn general(self, shift: u32) -> String {
        match self.get(shift, 4) as usize {
            number @ 13.. => ["sp", "lr", "pc"][number - 13].into(),
            number => format!("r{number}"),
        }
    }
}

fn letter(is_double: bool) -> char {
    if is_double { 'd' } else { 's' }
}

pub(super) fn print(bits: u32) -> Option<String> {
    let bits: Bits = Some(Bits(bits)).filter(|bits| bits.get(9, 3) == 5)?;
    let condition: &str = CONDITIONS.get(bits.get(28, 4) as usize)?;
    let text: String = match bits.get(20, 8) {
        0xe0..=0xef if !bits.has(4) => computation(bits)?,
        0xc4 | 0xc5 | 0xe0..=0xef if bits.has(4) => transfer(bits)?,
        0xc8..=0xdf => memory(bits)?,
        _ => return None,
    };
    let (name, rest): (&str, &str) = text.split_at(text.find(['.', ' '])?);
    Some(format!("{name}{condition}{rest}"))
}

fn computation(bits: Bits) -> Option<String> {
    let (is_double, is_second): (bool, bool) = (bits.has(8), bits.has(7));
    let [own, other]: [&str; 2] = if is_double { ["f64", "f32"] } else { ["f32", "f64"] };
    let [d, n, m]: [String; 3] = [D, N, M].map(|place| bits.register(place, is_double));
    let either = |first: &'static str, second: &'static str| if is_second { second } else { first };
    let operation: u32 = bits.get(23, 1) << 3 | bits.get(20, 2) << 1 | bits.get(6, 1);
    Some(match (operation, bits.get(16, 4)) {
        (0..=8 | 10..=13, _) => format!("{}.{own} {d}, {n}, {m}", ARITHMETIC[operation as usize]),
        (14, high) => {
            let size: f32 = (16 + bits.get(0, 4)) as f32 * (1 << (high & 7 ^ 4)) as f32 / 128.0;
            format!("vmov.{own} {d}, #{:?}", if high & 8 == 0 { size } else { -size })
        }
        (15, 0) => format!("{}.{own} {d}, {m}", either("vmov", "vabs")),
        (15, 1) => format!("{}.{own} {d}, {m}", either("vneg", "vsqrt")),
        (15, 2) if !is_double => format!("vcvt{}.f32.f16 {d}, {m}", either("b", "t")),
        (15, 3) if !is_double => format!("vcvt{}.f16.f32 {d}, {m}", either("b", "t")),
        (15, 4) => format!("vcmp{}.{own} {d}, {m}", either("", "e")),
        (15, 5) => format!("vcmp{}.{own} {d}, #0", either("", "e")),
        (15, 7) if is_second => format!("vcvt.{other}.{own} {}, {m}", bits.register(D, !is_double)),
        (15, 8) => format!("vcvt.{own}.{}32 {d}, {}", either("u", "s"), bits.register(M, false)),
        (15, 12) => format!("vcvt{}.u32.{own} {}, {m}", either("r", ""), bits.register(D, false)),
        (15, 13) => format!("vcvt{}.s32.{own} {}, {m}", either("r", ""), bits.register(D, false)),
        (15, 10 | 11 | 14 | 15) => {
            let width: u32 = 16 << bits.get(7, 1);
            let fixed: String = format!("{}{width}", if bits.has(16) { 'u' } else { 's' });
            let [to, from]: [&str; 2] = if bits.has(18) { [&fixed, own] } else { [own, &fixed] };
            format!("vcvt.{to}.{from} {d}, {d}, #{}", width.checked_sub(bits.number(M, false))?)
        }
        _ => return None,
    })
}

/// Between the FPU's registers and the general ones.
fn transfer(bits: Bits) -> Option<String> {
    let (is_double, general): (bool, String) = (bits.has(8), bits.general(12));
    let (name, own, general): (&str, String, String) = match (bits.get(21, 7), is_double) {
        (0x62, _) => {
            let next: String = format!(", s{}", bits.number(M, false) + 1);
            let own: String = bits.register(M, is_double) + if is_double { "" } else { &next };
            ("vmov", own, format!("{general}, {}", bits.general(16)))
        }
        (0x70, false) => ("vmov", bits.register(N, false), general),
        (0x70 | 0x71, true) if bits.get(5, 2) == 0 => {
            ("vmov.32", format!("{}[{}]", bits.register(N, true), bits.get(21, 1)), general)
        }
        (0x77, false) => {
            let names: [&str; 11] = [
                "fpsid", "fpscr", "", "", "", "mvfr2", "mvfr1", "mvfr0", "fpexc", "fpinst",
                "fpinst2",
            ];
            let own: &str = names.get(bits.get(16, 4) as usize).filter(|name| !name.is_empty())?;
            let is_flags: bool = bits.get(12, 9) == 0x11f;
            let name: &str = if bits.has(20) { "vmrs" } else { "vmsr" };
            (name, own.into(), if is_flags { "APSR_nzcv".into() } else { general })
        }
        _ => return None,
    };
    let [to, from]: [String; 2] = if bits.has(20) { [general, own] } else { [own, general] };
    Some(format!("{name} {to}, {from}"))
}

fn memory(bits: Bits) -> Option<String> {
    let (is_double, words, base): (bool, u32, String) =
        (bits.has(8), bits.get(0, 8), bits.general(16));
    let (first, way): (String, &str) =
        (bits.register(D, is_double), if bits.has(20) { "ld" } else { "st" });
    let [is_before, is_up, writes_back]: [bool; 3] = [24, 23, 21].map(|bit| bits.has(bit));
    if is_before && !writes_back {
        let offset: String = match (words, is_up) {
            (0, true) => String::new(),
            _ => format!(", #{}{}", if is_up { "" } else { "-" }, 4 * words),
        };
        return Some(format!("v{way}r {first}, [{base}{offset}]"));
    }
    let more: u32 = (words >> u32::from(is_double)).checked_sub(1)?;
    let last: u32 = bits.number(D, is_double) + more;
    if is_before == is_up || last > 31 || (is_double && (words % 2 == 1 || more > 15)) {
        return None;
    }
    let list: String =
        if more == 0 { first } else { format!("{first}-{}{last}", letter(is_double)) };
    Some(match (way, is_up, writes_back && base == "sp") {
        ("st", false, true) => format!("vpush {{{list}}}"),
        ("ld", true, true) => format!("vpop {{{list}}}"),
        _ => {
            let (order, mark): (&str, &str) =
                (if is_up { "ia" } else { "db" }, if writes_back { "!" } else { "" });
            format!("v{way}m{order} {base}{mark}, {{{list}}}")
        }
    })
}
