//! Writes files whole or not at all, and never over an input.

use std::fs::File;
use std::io::{self, BufWriter};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::{Error, Result};

/// The file that `path` names, behind any link, and a temporary one beside it.
fn stage(path: &Path) -> io::Result<(PathBuf, NamedTempFile)> {
    let target = path.canonicalize().unwrap_or_else(|_| path.into());
    let mut builder = tempfile::Builder::new();
    match target.metadata() {
        Ok(old) if !old.is_file() => {
            return Err(io::Error::other("it exists and is not a regular file"));
        }
        Ok(old) => _ = builder.permissions(old.permissions()),
        #[cfg(unix)]
        Err(_) => _ = builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666)),
        #[cfg(not(unix))]
        Err(_) => {}
    }
    let folder =
        target.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let file = builder
        .prefix(".polyad-")
        .tempfile_in(folder)
        .map_err(|error| io::Error::from(error.kind()))?;
    Ok((target, file))
}

/// Checks, before a long job, that `output` can be written and is none of the `inputs`.
pub fn check(output: &Path, inputs: &[&Path]) -> Result<()> {
    if inputs.iter().any(|input| same_file::is_same_file(input, output).unwrap_or(false)) {
        return Err(Error::Invalid(
            output.into(),
            "this is an input, which an output never replaces; choose another name".into(),
        ));
    }
    stage(output).map(drop).map_err(|error| Error::Write(output.into(), error))
}

/// Writes a file under a temporary name, then renames it to `path`.
pub fn write(
    path: &Path,
    content: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>,
) -> Result<()> {
    let attempt = || {
        let (target, file) = stage(path)?;
        let mut writer = BufWriter::new(file.as_file());
        content(&mut writer)?;
        writer.into_inner()?.sync_all()?;
        file.persist(target).map(drop).map_err(|error| error.error)
    };
    attempt().map_err(|error| Error::Write(path.into(), error))
}
