//! How a command fails, and with which exit status.

use std::io::ErrorKind;

use crate::console;

/// Why a command failed.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    #[error(transparent)]
    Fit(#[from] polyad::Error),
    #[error(transparent)]
    File(#[from] polyad_io::Error),
    #[error("cannot write to standard output: {0}")]
    Output(std::io::Error),
    #[error("interrupted")]
    Interrupted,
}

pub(crate) type Outcome<T = ()> = Result<T, Failure>;

impl Failure {
    /// Tells the user, and returns the exit status.
    pub fn report(self) -> u8 {
        console::note(format_args!("error: {self}"));
        match self {
            Self::File(polyad_io::Error::Write(_, error))
                if error.kind() != ErrorKind::NotFound =>
            {
                1
            }
            Self::Fit(polyad::Error::Source(_)) | Self::Output(_) | Self::Interrupted => 1,
            Self::Fit(_) | Self::File(_) => 2,
        }
    }
}
