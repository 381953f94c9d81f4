//! NumPy arrays as borrowed blocks, and back.

use numpy::{
    PyArray, PyArrayDescrMethods, PyReadonlyArrayDyn, PyUntypedArray, PyUntypedArrayMethods,
};
use polyad::ndarray::{Array, Dimension};
use polyad::{Block, MAX_MODES, Tensor, c32, c64};
use pyo3::prelude::*;

use crate::errors::{Outcome, Raised, invalid};

macro_rules! borrowed {
    ($($name:ident($type:ty) = $kind:literal),*) => {
        /// A NumPy array in native byte order, borrowed for reading.
        pub(crate) enum Borrowed<'py> {
            $($name(PyReadonlyArrayDyn<'py, $type>),)*
        }

        impl<'py> FromPyObject<'_, 'py> for Borrowed<'py> {
            type Error = Raised;

            fn extract(object: pyo3::Borrowed<'_, 'py, PyAny>) -> Outcome<Self> {
                let array = object.cast::<PyUntypedArray>().map_err(PyErr::from)?;
                if array.ndim() > MAX_MODES {
                    return Err(invalid(format!("the data has {} modes; the limit is {MAX_MODES}", array.ndim())));
                }
                let dtype = array.dtype();
                $(if dtype.kind() == $kind && dtype.itemsize() == size_of::<$type>() {
                    return Ok(Self::$name(object.extract().map_err(PyErr::from)?));
                })*
                Err(invalid(format!("the array has type {dtype}, but numbers are needed")))
            }
        }

        impl Borrowed<'_> {
            pub fn block(&self) -> Block<'_> {
                match self {
                    $(Self::$name(array) => array.as_array().into(),)*
                }
            }
        }
    };
}
borrowed!(
    F64(f64) = b'f',
    F32(f32) = b'f',
    C64(c64) = b'c',
    C32(c32) = b'c',
    Bool(bool) = b'b',
    I8(i8) = b'i',
    I16(i16) = b'i',
    I32(i32) = b'i',
    I64(i64) = b'i',
    U8(u8) = b'u',
    U16(u16) = b'u',
    U32(u32) = b'u',
    U64(u64) = b'u'
);

/// Values, and perhaps their weights.
pub(crate) type Observed<'py> = (Borrowed<'py>, Option<Borrowed<'py>>);

pub(crate) fn tensor<'a>((values, weights): &'a Observed<'_>) -> Outcome<Tensor<'a>> {
    Ok(Tensor::new(values.block(), weights.as_ref().map(Borrowed::block))?)
}

/// Hands an array to NumPy.
pub(crate) fn to_numpy<T: numpy::Element, D: Dimension>(
    py: Python<'_>,
    array: Array<T, D>,
) -> Bound<'_, PyAny> {
    PyArray::from_owned_array(py, array).into_any()
}
