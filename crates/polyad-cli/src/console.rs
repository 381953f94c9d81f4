//! Printing that does not panic when a pipe closes, and does not pass on a file's control codes.

use std::fmt::Display;
use std::io::{ErrorKind, Write};

use crate::failure::{Failure, Outcome};

fn plain(text: impl Display) -> String {
    text.to_string()
        .replace(|letter: char| letter.is_control() && !"\n\t".contains(letter), "\u{fffd}")
}

/// Prints a line of the result. A reader that has left, as `head` does, is no error.
pub(crate) fn result(text: impl Display) -> Outcome {
    match writeln!(std::io::stdout().lock(), "{}", plain(text)) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(Failure::Output(error)),
        _ => Ok(()),
    }
}

/// Prints a result as one line of JSON.
pub(crate) fn json(value: &impl serde::Serialize) -> Outcome {
    result(serde_json::to_string(value).map_err(|error| Failure::Output(error.into()))?)
}

/// Prints a line that is not part of the result.
pub(crate) fn note(text: impl Display) {
    // There is nowhere to report that standard error is closed.
    let _ = writeln!(std::io::stderr().lock(), "{}", plain(text));
}

/// Prints each warning on a line of its own.
pub(crate) fn warn(warnings: impl IntoIterator<Item: Display>) {
    warnings.into_iter().for_each(|warning| note(format_args!("warning: {warning}")));
}
