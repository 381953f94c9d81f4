//! NumPy's `.npy` format. The numbers stay where they are; only the header is parsed.

use std::io::{self, Write};

use npyz::{DType, Endianness, NpyHeader, Order, TypeChar};
use polyad::NumberType;

use crate::dataset::Bytes;
use crate::error::{Parsed, fault};
use crate::{Packing, Values};

pub(crate) const MAGIC: &[u8] = b"\x93NUMPY";
/// The header of an array of plain numbers is far shorter than this.
pub(crate) const MOST_HEADER: usize = 4096;

/// NumPy's letter for each type that a fit accepts.
const KINDS: [(char, NumberType); 12] = [
    ('f', NumberType::F32),
    ('f', NumberType::F64),
    ('c', NumberType::C32),
    ('c', NumberType::C64),
    ('i', NumberType::I8),
    ('i', NumberType::I16),
    ('i', NumberType::I32),
    ('i', NumberType::I64),
    ('u', NumberType::U8),
    ('u', NumberType::U16),
    ('u', NumberType::U32),
    ('u', NumberType::U64),
];

impl Packing {
    /// NumPy's name for the type, such as `<f8`.
    pub fn numpy_type(&self) -> String {
        let kind = KINDS
            .iter()
            .find(|(_, known)| *known == self.number_type)
            .map_or('f', |(kind, _)| *kind);
        format!("{}{kind}{}", if self.big_endian { '>' } else { '<' }, self.number_type.size())
    }
}

/// How the numbers are packed, and where they start.
pub(crate) fn header(bytes: &[u8]) -> Parsed<(Packing, usize)> {
    let not_plain = || fault!("the array holds records or objects; save an array of plain numbers");
    let head = &bytes[..bytes.len().min(MOST_HEADER)];
    let (stated, text) = match *head {
        [_, _, _, _, _, _, 1, _, a, b, ref text @ ..] => (u32::from_le_bytes([a, b, 0, 0]), text),
        [_, _, _, _, _, _, _, _, a, b, c, d, ref text @ ..] => {
            (u32::from_le_bytes([a, b, c, d]), text)
        }
        _ => (u32::MAX, head),
    };
    let text =
        text.get(..stated as usize).ok_or_else(|| fault!("the header is cut short or damaged"))?;
    // The parser's time grows exponentially with nesting, and a plain header has two brackets.
    if text.iter().filter(|byte| b"([{".contains(byte)).count() > 2 {
        return Err(not_plain());
    }
    let mut rest = head;
    let header = NpyHeader::from_reader(&mut rest)
        .map_err(|error| fault!("the header is not valid: {error}"))?;
    let DType::Plain(stored) = header.dtype() else { return Err(not_plain()) };
    let kind = if stored.type_char() == TypeChar::Bool { "u" } else { stored.type_char().to_str() };
    let suits = |(letter, known): &&(char, NumberType)| {
        kind.starts_with(*letter) && known.size() as u64 == stored.size_field()
    };
    let Some(&(_, number_type)) = KINDS.iter().find(suits) else {
        return Err(fault!(
            "the array has type {stored}; save it as float32, float64, complex or integers"
        ));
    };
    let packing = Packing {
        number_type,
        big_endian: stored.endianness() == Endianness::Big,
        shape: header
            .shape()
            .iter()
            .map(|&size| usize::try_from(size))
            .collect::<Result<_, _>>()?,
        fortran_order: header.order() == Order::Fortran,
    };
    Ok((packing, head.len() - rest.len()))
}

pub(crate) fn read(bytes: Bytes) -> Parsed<Values> {
    let (packing, start) = header(&bytes)?;
    Values::new(bytes, start, packing)
}

pub(crate) fn write(out: &mut impl Write, values: &Values) -> io::Result<()> {
    let packing = values.packing();
    let shape: String = packing.shape.iter().map(|size| format!("{size}, ")).collect();
    let order = if packing.fortran_order { "True" } else { "False" };
    let text = format!(
        "{{'descr': '{}', 'fortran_order': {order}, 'shape': ({shape}), }}",
        packing.numpy_type()
    );
    // The numbers start on a multiple of 64 bytes.
    let length = (text.len() + 11).next_multiple_of(64) - 10;
    out.write_all(&[MAGIC, &[1, 0], &(length as u16).to_le_bytes()].concat())?;
    writeln!(out, "{text:<0$}", length - 1)?;
    out.write_all(values.bytes())
}
