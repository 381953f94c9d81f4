//! The number types that data may have.

use crate::{Field, c32, c64};

/// How a block stores its numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum NumberType {
    F32,
    F64,
    C32,
    C64,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
}

impl NumberType {
    /// Bytes in one value.
    pub fn size(self) -> usize {
        match self {
            Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 => 2,
            Self::F32 | Self::I32 | Self::U32 => 4,
            Self::F64 | Self::C32 | Self::I64 | Self::U64 => 8,
            Self::C64 => 16,
        }
    }

    /// Whether a value has two parts.
    pub fn is_complex(self) -> bool {
        matches!(self, Self::C32 | Self::C64)
    }

    /// The relative spacing of neighbouring values. Integers count as exact.
    pub fn precision(self) -> f64 {
        if matches!(self, Self::F32 | Self::C32) { f32::EPSILON.into() } else { f64::EPSILON }
    }
}

mod private {
    pub trait Sealed {}
}

/// A number type that data may have.
pub trait Element: private::Sealed + Copy + Send + Sync + 'static {
    /// The field of a model of such data.
    type Field: Field;
    /// The type's name at run time.
    const TYPE: NumberType;
}

macro_rules! elements {
    ($($type:ty => $name:ident in $field:ty),*) => {$(
        impl private::Sealed for $type {}
        impl Element for $type {
            type Field = $field;
            const TYPE: NumberType = NumberType::$name;
        }
    )*};
}
elements!(
    f32 => F32 in f64, f64 => F64 in f64, c32 => C32 in c64, c64 => C64 in c64,
    i8 => I8 in f64, i16 => I16 in f64, i32 => I32 in f64, i64 => I64 in f64,
    u8 => U8 in f64, u16 => U16 in f64, u32 => U32 in f64, u64 => U64 in f64, bool => U8 in f64
);
