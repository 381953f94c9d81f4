//! NumPy's `.npz` format: a zip archive of `.npy` files.

use std::io::{self, Cursor, Read, Seek, Write};

use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::{ReadOptions, npy, pick};
use crate::dataset::Bytes;
use crate::error::{Parsed, fault};
use crate::{Dataset, Values};

pub(crate) const MAGIC: &[u8] = b"PK";

/// An open archive.
pub(crate) struct Archive<'a>(ZipArchive<Cursor<&'a [u8]>>);

impl<'a> Archive<'a> {
    pub fn open(bytes: &'a [u8]) -> Parsed<Self> {
        ZipArchive::new(Cursor::new(bytes))
            .map(Self)
            .map_err(|error| fault!("the archive is cut short or damaged: {error}"))
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.index_for_name(&format!("{name}.npy")).is_some()
    }

    /// At most `limit` bytes of a member.
    fn bytes(&mut self, name: &str, limit: u64) -> Parsed<Vec<u8>> {
        let member = self
            .0
            .by_name(&format!("{name}.npy"))
            .map_err(|_| fault!("the archive has no readable array {name:?}"))?;
        let mut bytes = Vec::new();
        let size = member.size().min(limit);
        bytes
            .try_reserve_exact(usize::try_from(size)?)
            .map_err(|_| fault!("array {name:?} claims {size} bytes, more than memory holds"))?;
        // Reading past the end is what verifies the checksum.
        let read = member.take(size.saturating_add(1).min(limit)).read_to_end(&mut bytes);
        read.map_err(|error| fault!("array {name:?} is damaged: {error}"))?;
        Ok(bytes)
    }

    pub fn array(&mut self, name: &str) -> Parsed<Values> {
        npy::read(Bytes::Owned(self.bytes(name, u64::MAX)?))
    }

    /// The name and shape of each array of numbers.
    fn arrays(&mut self) -> Vec<(String, Vec<usize>)> {
        let names: Vec<String> = self
            .0
            .file_names()
            .filter_map(|name| Some(name.ok()?.strip_suffix(".npy")?.into()))
            .collect();
        let shape = |name: String| {
            let shape =
                npy::header(&self.bytes(&name, npy::MOST_HEADER as u64).ok()?).ok()?.0.shape;
            Some((name, shape))
        };
        names.into_iter().filter_map(shape).collect()
    }
}

pub(crate) fn read(bytes: &[u8], options: &ReadOptions) -> Parsed<Dataset> {
    let mut archive = Archive::open(bytes)?;
    let arrays = archive.arrays();
    let (name, _) = &arrays[pick(&arrays, options.variable.as_deref())?];
    Ok(archive.array(name)?.into())
}

pub(crate) fn write<'a>(
    out: impl Write + Seek,
    arrays: impl IntoIterator<Item = (&'a str, &'a Values)>,
) -> io::Result<()> {
    let mut archive = ZipWriter::new(out);
    for (name, values) in arrays {
        let stored = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
        archive
            .start_file(format!("{name}.npy"), stored.large_file(values.bytes().len() > 1 << 31))?;
        npy::write(&mut archive, values)?;
    }
    archive.finish()?.flush()
}
