//! Why a file could not be read or written.

use std::path::{Path, PathBuf};

/// Why a file could not be read or written. The text names the file.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The system could not read a file.
    #[error("cannot read {}: {}", .0.display(), .1)]
    Read(PathBuf, std::io::Error),
    /// The system could not write a file.
    #[error("cannot write {}: {}", .0.display(), .1)]
    Write(PathBuf, std::io::Error),
    /// A file's content or name is not valid.
    #[error("{}: {}", .0.display(), .1)]
    Invalid(PathBuf, String),
}

/// The result of a call that may fail.
pub type Result<T> = std::result::Result<T, Error>;

/// What is wrong with some content, before it is known which file holds it.
#[derive(Debug)]
pub(crate) struct Fault(pub String);

/// The result of parsing.
pub(crate) type Parsed<T> = std::result::Result<T, Fault>;

impl<E: std::error::Error> From<E> for Fault {
    fn from(error: E) -> Self {
        Self(error.to_string())
    }
}

impl Fault {
    pub fn in_file(self, path: &Path) -> Error {
        Error::Invalid(path.into(), self.0)
    }
}

/// Runs another crate's parser, and reports a panic on a damaged file as a fault.
pub(crate) fn guarded<T>(parse: impl FnOnce() -> Parsed<T>) -> Parsed<T> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(parse))
        .unwrap_or_else(|_| Err(Fault("the file is damaged".into())))
}

/// A [`Fault`] with formatted text.
macro_rules! fault {
    ($($text:tt)+) => { $crate::error::Fault(format!($($text)+)) };
}
pub(crate) use fault;
