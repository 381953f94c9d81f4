//! Checks a command's outputs before its work begins.

use std::path::{Path, PathBuf};

use polyad::require;
use polyad_io::{ModelFile, output};

use crate::failure::Outcome;

fn differ(outputs: &[&Option<PathBuf>]) -> Outcome {
    let outputs: Vec<&PathBuf> = outputs.iter().copied().flatten().collect();
    for (at, path) in outputs.iter().enumerate() {
        let same =
            |other: &&PathBuf| std::path::absolute(other).ok() == std::path::absolute(path).ok();
        require!(!outputs[..at].iter().any(same), "two outputs are both named {}", path.display());
    }
    Ok(())
}

/// Refuses files that cannot be written, that are inputs, or that share a name.
pub(crate) fn check<const COUNT: usize>(
    files: [&Option<PathBuf>; COUNT],
    inputs: &[&Path],
) -> Outcome {
    differ(&files)?;
    Ok(files.into_iter().flatten().try_for_each(|path| output::check_file(path, inputs))?)
}

/// As [`check`], for a model in any of its forms and one other file.
pub(crate) fn check_with_model(
    model: &Option<PathBuf>,
    file: &Option<PathBuf>,
    inputs: &[&Path],
) -> Outcome {
    differ(&[model, file])?;
    model.iter().try_for_each(|path| ModelFile::check_output(path, inputs))?;
    check([file], inputs)
}
