//! HDF5 files, and MAT files of version 7.3, which are HDF5 behind a MAT header. MATLAB writes
//! the modes in reverse order, and says in attributes what each item is.

use std::collections::HashMap;
use std::sync::Arc;

use hdf5_pure::{
    AttrValue, DType, Datatype, DatatypeByteOrder, File, FormatError, Group, Object, Source,
};
use polyad::NumberType;

use super::mat::OPAQUE_OBJECT;
use super::variables::{self, Fields, Item};
use crate::error::{Fault, Parsed, fault, guarded};
use crate::limits::{self, Budget};
use crate::values::Bytes;
use crate::{Dataset, Packing, ReadOptions, Values};

type Attributes = HashMap<String, AttrValue>;

pub(crate) use hdf5_pure::is_hdf5_bytes as recognizes;

struct Shared(Arc<Bytes>);

impl Source for Shared {
    fn len(&self) -> u64 {
        self.0.len() as u64
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<(), FormatError> {
        let rest = usize::try_from(offset).ok().and_then(|offset| self.0.get(offset..));
        let Some(bytes) = rest.and_then(|rest| rest.get(..buffer.len())) else {
            let expected = offset.saturating_add(buffer.len() as u64);
            return Err(FormatError::UnexpectedSourceEof { expected, available: self.len() });
        };
        buffer.copy_from_slice(bytes);
        Ok(())
    }
}

fn unreadable(error: hdf5_pure::Error) -> Fault {
    fault!(
        "the HDF5 content is cut short, damaged, or of a kind that polyad does not read ({error}); save it again, in MATLAB with save -v7"
    )
}

pub(crate) fn read(bytes: Arc<Bytes>, options: &ReadOptions) -> Parsed<Dataset> {
    guarded(|| {
        let matlab = bytes.starts_with(b"MATLAB");
        let mut walk = Walk { matlab, file_size: bytes.len(), budget: Budget::default() };
        let file = File::from_source(Shared(bytes)).map_err(unreadable)?;
        variables::dataset(&walk.fields(&file.root(), 0)?, options)
    })
}

fn matlab_class(attributes: &Attributes) -> Option<&str> {
    attributes.get("MATLAB_class")?.as_str()
}

struct Walk {
    matlab: bool,
    file_size: usize,
    budget: Budget,
}

impl Walk {
    fn fields(&mut self, group: &Group, depth: usize) -> Parsed<Fields<'static>> {
        let mut fields = Vec::new();
        for (name, array) in group.iter_datasets().map_err(unreadable)? {
            fields.push((name, self.array(array, depth)?));
        }
        for (name, inner) in group.iter_groups().map_err(unreadable)? {
            // MATLAB keeps the content of cells in `#refs#`, and of objects in `#subsystem#`.
            if !(self.matlab && name.starts_with('#')) {
                fields.push((name, self.group(&inner, depth)?));
            }
        }
        Ok(fields)
    }

    fn group(&mut self, group: &Group, depth: usize) -> Parsed<Item<'static>> {
        self.budget.spend(1, depth)?;
        let attributes = group.attrs().unwrap_or_default();
        if attributes.contains_key("MATLAB_sparse") {
            return Ok(Item::Unreadable("it is sparse; save full(x), or save with -v7".into()));
        }
        Ok(Item::Record(matlab_class(&attributes).map(Into::into), self.fields(group, depth + 1)?))
    }

    fn array(&mut self, array: hdf5_pure::Dataset, depth: usize) -> Parsed<Item<'static>> {
        self.budget.spend(1, depth)?;
        let attributes = array.attrs().unwrap_or_default();
        if attributes.contains_key("MATLAB_empty") {
            return Ok(Item::empty());
        }
        if attributes.contains_key("MATLAB_object_decode") {
            return Ok(Item::Unreadable(OPAQUE_OBJECT.into()));
        }
        let shape = array.shape().map_err(unreadable)?;
        let mut shape = shape.into_iter().map(usize::try_from).collect::<Result<Vec<_>, _>>()?;
        if self.matlab {
            shape.reverse();
        }
        let (entries, file_size) = (limits::entries(&shape)?, self.file_size);
        // Parts that were never written take no room in the file, but would in memory.
        let width = usize::try_from(array.element_size().map_err(unreadable)?)?;
        let words = [entries, width.div_ceil(size_of::<f64>())];
        let fits = limits::expanded(&shape, file_size).and(limits::expanded(&words, file_size));
        let kind = array.dtype().map_err(unreadable)?;
        let stored = number_type(&kind, &array.datatype().map_err(unreadable)?);
        Ok(match (kind, stored, fits) {
            (_, Some(_), Err(Fault(why))) => Item::numbers(shape, move || Err(Fault(why.clone()))),
            (.., Err(Fault(why))) => Item::Unreadable(why),
            _ if matlab_class(&attributes) == Some("char") => {
                let rows = shape.first().copied().unwrap_or(1);
                self.budget.spend(rows, depth)?;
                Item::letters(
                    &array.read_u16().map_err(unreadable)?,
                    rows,
                    String::from_utf16_lossy,
                )
            }
            (DType::String | DType::VariableLengthString, ..) => {
                self.budget.spend(entries, depth)?;
                array
                    .read_string()
                    .map_or_else(|error| Item::Unreadable(error.to_string()), Item::Text)
            }
            (DType::ObjectReference, ..) if self.matlab => {
                self.budget.spend(entries, depth)?;
                let cells =
                    array.dereference().map_err(unreadable)?.into_iter().map(|cell| match cell {
                        Object::Dataset(array) => self.array(*array, depth + 1),
                        Object::Group(group) => self.group(&group, depth + 1),
                        _ => Ok(Item::empty()),
                    });
                Item::Cells(cells.collect::<Parsed<_>>()?)
            }
            (_, Some((number_type, big_endian)), _) => {
                let packing = Packing {
                    number_type,
                    big_endian,
                    shape: shape.clone(),
                    fortran_order: self.matlab,
                };
                Item::numbers(shape, move || {
                    Values::new(
                        Bytes::Owned(array.read_raw().map_err(unreadable)?),
                        0,
                        packing.clone(),
                    )
                })
            }
            (other, ..) => Item::Unreadable(format!(
                "it has type {other}; save it as float32, float64, complex or integers"
            )),
        })
    }
}

/// The number type and whether it is big-endian, for the types that a fit accepts.
fn number_type(kind: &DType, stored: &Datatype) -> Option<(NumberType, bool)> {
    let (part, order) = match stored {
        Datatype::FixedPoint(fixed) => (None, fixed.byte_order()),
        Datatype::FloatingPoint(float) => (None, float.byte_order()),
        Datatype::Complex(complex) => (Some(complex.component()), complex.component().byte_order()),
        // h5py calls the parts `r` and `i`, and MATLAB `real` and `imag`.
        Datatype::Compound { size, members, .. } => match &members[..] {
            [re, im]
                if re.name.starts_with(['r', 'R'])
                    && im.name.starts_with(['i', 'I'])
                    && re.datatype == im.datatype
                    && (re.byte_offset, im.byte_offset) == (0, re.datatype.type_size().into())
                    && u64::from(*size) == 2 * im.byte_offset =>
            {
                let Datatype::FloatingPoint(float) = re.datatype else { return None };
                (Some(float), float.byte_order())
            }
            _ => return None,
        },
        _ => return None,
    };
    let number_type = match (part.map(|part| part.size().get()), kind) {
        (Some(4), _) => NumberType::C32,
        (Some(8), _) => NumberType::C64,
        (_, DType::F32) => NumberType::F32,
        (_, DType::F64) => NumberType::F64,
        (_, DType::I8) => NumberType::I8,
        (_, DType::I16) => NumberType::I16,
        (_, DType::I32) => NumberType::I32,
        (_, DType::I64) => NumberType::I64,
        (_, DType::U8) => NumberType::U8,
        (_, DType::U16) => NumberType::U16,
        (_, DType::U32) => NumberType::U32,
        (_, DType::U64) => NumberType::U64,
        _ => return None,
    };
    Some((number_type, order == DatatypeByteOrder::BigEndian))
}
