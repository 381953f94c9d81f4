//! Reads the variables of a MAT file. Numbers stay where they are until they are wanted.

use std::io::Read;
use std::ops::Range;
use std::sync::Arc;

use flate2::bufread::ZlibDecoder;
use polyad::{NumberType, c64};

use super::{COMPLEX, HEADER, NUMBERS, OPAQUE_OBJECT, TAG, class, kind};
use crate::error::{Fault, Parsed, fault};
use crate::formats::sparse::{Entries, narrow};
use crate::formats::toolbox::counts;
use crate::formats::variables::{Fields, Item};
use crate::limits::{self, Budget};
use crate::values::Bytes;
use crate::{Packing, ReadOptions, Values};

/// MATLAB allows 63 letters in a name. A long one would be copied for each struct of an array.
const MOST_NAME: usize = 256;

fn damaged(what: &str) -> Fault {
    fault!("the MAT file is cut short or damaged: {what}")
}

/// A stretch of a file, or of an unpacked variable.
#[derive(Clone)]
struct Span {
    source: Arc<Bytes>,
    range: Range<usize>,
    big_endian: bool,
}

impl Span {
    fn bytes(&self) -> &[u8] {
        &self.source[self.range.clone()]
    }

    fn word(&self, at: usize) -> Parsed<u32> {
        let word = self.bytes().get(at..).and_then(<[u8]>::first_chunk);
        let word = *word.ok_or_else(|| damaged("an element is incomplete"))?;
        Ok(if self.big_endian { u32::from_be_bytes(word) } else { u32::from_le_bytes(word) })
    }

    /// Takes the next element off the front, and returns its type and content.
    fn element(&mut self) -> Parsed<(u32, Span)> {
        let first = self.word(0)?;
        // An element of up to four bytes has its length and type in one word.
        let (kind, start, length) = match first >> 16 {
            0 => (first, TAG, self.word(4)? as usize),
            length => (first & 0xffff, TAG / 2, length as usize),
        };
        if length > self.range.len() - start {
            return Err(damaged(&format!("an element claims {length} bytes, more than follow")));
        }
        let content = self.range.start + start..self.range.start + start + length;
        let padding = if kind == kind::COMPRESSED { 1 } else { TAG };
        self.range.start += (start + length).next_multiple_of(padding).min(self.range.len());
        Ok((kind, Span { range: content, ..self.clone() }))
    }

    /// This content as a vector of the numbers that an element of type `kind` holds.
    fn as_numbers(&self, kind: u32) -> Parsed<Values> {
        let Some(&(number_type, ..)) = NUMBERS.iter().find(|(_, known, _)| *known == kind) else {
            return Err(damaged(&format!("numbers have the unknown type {kind}")));
        };
        let shape = vec![self.range.len() / number_type.size()];
        let packing =
            Packing { number_type, big_endian: self.big_endian, shape, fortran_order: true };
        Values::new(self.source.clone(), self.range.start, packing)
    }

    fn numbers(&mut self) -> Parsed<Values> {
        let (kind, content) = self.element()?;
        content.as_numbers(kind)
    }

    fn counts(&mut self) -> Parsed<Vec<usize>> {
        counts(&self.numbers()?.block().to_vec(), 0).ok_or_else(|| damaged("a length is negative"))
    }

    fn name(&mut self) -> Parsed<String> {
        name(self.element()?.1.bytes())
    }

    fn inflated(&self) -> Parsed<Span> {
        let broken = |error: std::io::Error| damaged(&error.to_string());
        let mut decoder = ZlibDecoder::new(self.bytes());
        let mut bytes = vec![0; TAG];
        decoder.read_exact(&mut bytes).map_err(broken)?;
        let whole = |bytes: Vec<u8>| Span {
            range: 0..bytes.len(),
            source: Bytes::Owned(bytes).into(),
            big_endian: self.big_endian,
        };
        // Reading past the stated end is what verifies the checksum.
        let limit = u64::from(whole(bytes.clone()).word(4)?) + TAG as u64;
        decoder.take(limit).read_to_end(&mut bytes).map_err(broken)?;
        if bytes.len() as u64 == TAG as u64 + limit {
            return Err(damaged("a variable is longer than it claims"));
        }
        Ok(whole(bytes))
    }
}

fn name(bytes: &[u8]) -> Parsed<String> {
    match bytes.split(|&byte| byte == 0).next() {
        Some(name) if name.len() <= MOST_NAME => Ok(String::from_utf8_lossy(name).into()),
        _ => Err(damaged("a name is too long")),
    }
}

/// The variables of a file that has a [`byte_order`](super::byte_order).
pub(crate) fn variables(source: Arc<Bytes>, big_endian: bool) -> Parsed<Fields<'static>> {
    let mut rest = Span { range: HEADER..source.len(), source, big_endian };
    let (mut variables, mut budget) = (Vec::new(), Budget::default());
    while !rest.range.is_empty() {
        let mut next = rest.clone();
        if let (kind::COMPRESSED, packed) = rest.element()? {
            next = packed.inflated()?;
        }
        // MATLAB keeps the workings of its objects in a variable without a name.
        variables
            .extend(Some(array(&mut next, &mut budget, 0)?).filter(|(name, _)| !name.is_empty()));
    }
    Ok(variables)
}

/// Takes an array and its name off the front of `outer`.
fn array(outer: &mut Span, budget: &mut Budget, depth: usize) -> Parsed<(String, Item<'static>)> {
    budget.spend(1, depth)?;
    let (kind::ARRAY, mut rest) = outer.element()? else {
        return Err(damaged("an array is expected, and something else follows"));
    };
    if rest.range.is_empty() {
        return Ok((String::new(), Item::empty()));
    }
    let flags = rest.element()?.1.word(0)?;
    let (class, complex) = (flags & 0xff, flags & COMPLEX != 0);
    if class == class::OPAQUE {
        return Ok((rest.name()?, Item::Unreadable(OPAQUE_OBJECT.into())));
    }
    let shape = rest.counts()?;
    let (entries, name) = (limits::entries(&shape)?, rest.name()?);
    let item = match class {
        class::CELL => {
            let cells = (0..entries).map(|_| Ok(array(&mut rest, budget, depth + 1)?.1));
            Item::Cells(cells.collect::<Parsed<_>>()?)
        }
        class::STRUCT | class::OBJECT => {
            let class = (class == class::OBJECT).then(|| rest.name()).transpose()?;
            records(rest, class, entries, budget, depth + 1)?
        }
        class::CHAR => {
            let rows = if entries == 0 { 0 } else { shape.first().copied().unwrap_or(1) };
            budget.spend(rows, depth)?;
            text(rest, rows)?
        }
        class::SPARSE if complex => {
            Item::Unreadable("it is sparse and complex; save full(x)".into())
        }
        class::SPARSE => Item::numbers(shape.clone(), move || sparse(rest.clone(), &shape)),
        _ => match NUMBERS.iter().find(|(.., known)| *known == class) {
            Some(&(wanted, ..)) => Item::numbers(shape.clone(), move || {
                dense(rest.clone(), wanted, complex)?.in_columns(&shape)
            }),
            None => Item::Unreadable("it is a function, or of an unknown class".into()),
        },
    };
    Ok((name, item))
}

fn records(
    mut rest: Span,
    class: Option<String>,
    count: usize,
    budget: &mut Budget,
    depth: usize,
) -> Parsed<Item<'static>> {
    let width = rest.counts()?.first().copied().unwrap_or(0).max(1);
    let names = rest.element()?.1;
    budget.spend(count, depth)?;
    if names.range.len() < width {
        return Ok(Item::empty());
    }
    let mut records = Vec::new();
    for _ in 0..count {
        let field = |key: &[u8]| Ok((name(key)?, array(&mut rest, budget, depth)?.1));
        let fields = names.bytes().chunks_exact(width).map(field).collect::<Parsed<_>>()?;
        records.push(Item::Record(class.clone(), fields));
    }
    Ok(if count == 1 { records.remove(0) } else { Item::Cells(records) })
}

fn text(mut rest: Span, rows: usize) -> Parsed<Item<'static>> {
    if rows == 0 {
        return Ok(Item::Text(Vec::new()));
    }
    let codes = |values: Values| values.block().to_vec::<f64>().into_iter().map(|code| code as u32);
    let letters: Vec<u32> = match rest.element()? {
        (kind::UTF8, content) => {
            String::from_utf8_lossy(content.bytes()).chars().map(u32::from).collect()
        }
        (kind::UTF16, content) => codes(content.as_numbers(kind::UINT16)?).collect(),
        (kind::UTF32, content) => codes(content.as_numbers(kind::UINT32)?).collect(),
        (kind, content) => codes(content.as_numbers(kind)?).collect(),
    };
    Ok(Item::letters(&letters, rows, |line| {
        // A code is a whole letter, or half of a UTF-16 pair.
        let units = line.iter().flat_map(|&code| match char::from_u32(code) {
            Some(letter) => letter.encode_utf16(&mut [0; 2]).to_vec(),
            None => vec![code as u16],
        });
        String::from_utf16_lossy(&units.collect::<Vec<_>>())
    }))
}

/// MATLAB stores whole numbers in the smallest type that holds them, whatever their class.
fn dense(mut rest: Span, wanted: NumberType, complex: bool) -> Parsed<Values> {
    let real = rest.numbers()?;
    if !complex && real.packing().number_type == wanted {
        return Ok(real);
    }
    let (shape, real) = (real.shape(), real.block().to_vec::<f64>());
    if !complex {
        return Ok(Values::from_reals(real, shape));
    }
    let imaginary = rest.numbers()?.block().to_vec::<f64>();
    let values: Vec<_> = real.into_iter().zip(imaginary).map(|(re, im)| c64::new(re, im)).collect();
    Ok(Values::from_slice(&values, &[values.len()]))
}

/// A sparse matrix has the row of each entry, the first entry of each column, and the values.
fn sparse(mut rest: Span, shape: &[usize]) -> Parsed<Values> {
    let (rows, starts) = (rest.counts()?, rest.counts()?);
    let count = starts.last().copied().unwrap_or(0);
    // MATLAB writes logical values as bytes under the type of doubles.
    let mut values: Vec<f64> = match rest.element()? {
        (kind, content) if content.range.len() == count && kind != kind::INT8 => {
            content.bytes().iter().map(|&byte| byte.into()).collect()
        }
        (kind, content) => content.as_numbers(kind)?.block().to_vec(),
    };
    if shape.len() != 2
        || starts.first() != Some(&0)
        || !starts.is_sorted()
        || count > rows.len().min(values.len())
    {
        return Err(damaged("the indices of a sparse matrix are out of order"));
    }
    values.truncate(count);
    let columns = starts.windows(2).enumerate();
    let indices = columns.flat_map(|(column, ends)| {
        rows[ends[0]..ends[1]].iter().flat_map(move |&row| [row, column])
    });
    let (shape, indices) = (Some(shape.to_vec()), indices.map(narrow).collect());
    let entries = Entries { shape, modes: 2, indices, values, base: Some(0) };
    let data = entries.read(&ReadOptions::default(), &|entry| format!("entry {}", entry + 1))?;
    Ok(crate::formats::expanded(data)?.values)
}
