//! NumPy's `.npy` format. The numbers stay where they are; only the header is parsed.

use std::io::{self, Write};

use npyz::{DType, Endianness, NpyHeader, Order, TypeChar, TypeStr};
use polyad::NumberType;

use crate::error::{Parsed, fault};
use crate::values::Bytes;
use crate::{Packing, Values, limits};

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

/// The header, the type of an entry, and where the entries start.
fn plain_header(bytes: &[u8]) -> Parsed<(NpyHeader, TypeStr, usize)> {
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
    // The parser multiplies the lengths without a check.
    let shape = text.split(|byte| b"()".contains(byte)).nth(1).unwrap_or_default();
    let lengths = shape.split(|byte| !byte.is_ascii_digit()).filter(|digits| !digits.is_empty());
    let lengths = lengths.map(|digits| str::from_utf8(digits).ok()?.parse().ok());
    limits::entries(&lengths.map(|size| size.unwrap_or(usize::MAX)).collect::<Vec<_>>())?;
    let mut rest = head;
    let header = NpyHeader::from_reader(&mut rest)
        .map_err(|error| fault!("the header is not valid: {error}"))?;
    let DType::Plain(stored) = header.dtype() else { return Err(not_plain()) };
    Ok((header, stored, head.len() - rest.len()))
}

/// How the numbers are packed, and where they start.
pub(crate) fn header(bytes: &[u8]) -> Parsed<(Packing, usize)> {
    let (header, stored, start) = plain_header(bytes)?;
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
    Ok((packing, start))
}

pub(crate) fn read(bytes: Bytes) -> Parsed<Values> {
    let (packing, start) = header(&bytes)?;
    Values::new(bytes, start, packing)
}

/// Bytes in a letter of NumPy's text, which is UTF-32.
const LETTER: usize = 4;

/// Whether a file that starts with `head` holds one text, or a vector of them.
pub(crate) fn is_text(head: &[u8]) -> bool {
    plain_header(head).is_ok_and(|(header, stored, _)| {
        header.shape().len() <= 1
            && stored.type_char() == TypeChar::UnicodeStr
            && stored.endianness() == Endianness::Little
    })
}

/// The content of a file for which [`is_text`] holds.
pub(crate) fn read_text(bytes: &[u8]) -> Parsed<Vec<String>> {
    let (_, stored, start) = plain_header(bytes)?;
    let width = usize::try_from(stored.size_field())?.max(1).saturating_mul(LETTER);
    let text = |entry: &[u8]| {
        let codes = entry.as_chunks().0.iter().map(|&code| u32::from_le_bytes(code));
        codes.take_while(|&code| code != 0).filter_map(char::from_u32).collect()
    };
    Ok(bytes[start..].chunks_exact(width).map(text).collect())
}

fn write_header(
    out: &mut impl Write,
    kind: &str,
    fortran_order: bool,
    shape: &[usize],
) -> io::Result<()> {
    let shape: String = shape.iter().map(|size| format!("{size}, ")).collect();
    let order = if fortran_order { "True" } else { "False" };
    let text = format!("{{'descr': '{kind}', 'fortran_order': {order}, 'shape': ({shape}), }}");
    // The numbers start on a multiple of 64 bytes.
    let length = (text.len() + 11).next_multiple_of(64) - 10;
    out.write_all(&[MAGIC, &[1, 0], &(length as u16).to_le_bytes()].concat())?;
    writeln!(out, "{text:<0$}", length - 1)
}

pub(crate) fn write(out: &mut impl Write, values: &Values) -> io::Result<()> {
    let packing = values.packing();
    write_header(out, &packing.numpy_type(), packing.fortran_order, &packing.shape)?;
    out.write_all(values.bytes())
}

pub(crate) fn write_text(
    out: &mut impl Write,
    texts: &[String],
    shape: &[usize],
) -> io::Result<()> {
    let width = texts.iter().map(|text| text.chars().count()).fold(1, usize::max);
    write_header(out, &format!("<U{width}"), false, shape)?;
    texts.iter().try_for_each(|text| {
        let codes = text.chars().map(u32::from).chain(std::iter::repeat(0)).take(width);
        out.write_all(&codes.flat_map(u32::to_le_bytes).collect::<Vec<_>>())
    })
}
